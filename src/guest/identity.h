/* What makes a clone a machine of its own: its time, names and random numbers. */
#pragma once

#include "guest/exchange.h"

/* Does at boot all that it can, since IDENTIFY is on the path of every create. */
int identity_init(struct error *error);

request_handler handle_identify;
request_handler handle_set_clock;
