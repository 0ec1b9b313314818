/*
 * Watchers of directories. Each is a child (file_watch.h) whose messages the agent relays. That of
 * a FILE_WATCH ends with its stream. That of a WATCHER_CREATE stays until it is removed, whatever
 * happens to the server, and is part of any snapshot.
 */
#pragma once

#include "guest/exchange.h"

request_handler handle_watch;
request_handler handle_watcher_poll;
request_handler handle_watcher_remove;
