/* Connections to the servers that run in this guest, each carried by a stream. */
#pragma once

#include "guest/exchange.h"

request_handler handle_connect;
