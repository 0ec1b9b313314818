/* The FILE_ requests. Each is a job in a worker (worker.h), with the permissions of its user. */
#pragma once

#include "guest/exchange.h"

request_handler handle_file;
