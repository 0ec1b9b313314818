/* Waiting for a descriptor, without libuv's two-step close: after watch_stop nothing is called. */
#pragma once

#include <uv.h>

struct watch;

/* `events` are libuv's. An error on the descriptor arrives as all events that were asked for. */
typedef void watch_callback(void *owner, int fd, int events);

/* The descriptor stays the caller's, who stops the watch before closing it. */
struct watch *watch_start(int fd, int events, watch_callback *callback, void *owner);
void watch_change(struct watch *watch, int events);
/* Both accept NULL and leave it. The second closes the descriptor too. */
void watch_stop(struct watch **watch);
void watch_close(struct watch **watch);
int watch_fd(const struct watch *watch);
