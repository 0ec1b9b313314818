/*
 * QUIESCE. A thread flushes the disk, so that the loop never waits for it. A child would do as
 * well, but a snapshot follows at once, and every clone would have to finish that child's exit.
 */
#pragma once

#include "guest/exchange.h"

int flush_init(struct error *error);

request_handler handle_quiesce;
