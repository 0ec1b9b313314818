/* The requests that start, follow and steer processes. */
#pragma once

#include "guest/exchange.h"

request_handler handle_spawn;
request_handler handle_attach;
request_handler handle_stdin;
request_handler handle_input;
request_handler handle_signal;
request_handler handle_resize;
