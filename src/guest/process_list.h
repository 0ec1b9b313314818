/* Describing processes, no faster than the stream takes it, since their arguments can be long. */
#pragma once

#include "guest/exchange.h"

request_handler handle_get_process;
request_handler handle_processes;
