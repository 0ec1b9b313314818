/* The agent's event loop. It wakes only for descriptors, so an idle guest runs none of our code. */
#pragma once

#include <sys/epoll.h>

#include "base/error.h"

/* A descriptor, which the watch owns, and what to call when it is ready. */
struct watch {
    int fd;
    uint32_t events;
    void (*on_ready)(struct watch *watch);
};

int loop_init(struct error *error);
/* Sleeps until something is ready, and calls it. A callback may close any watch. */
void loop_run_once(void);

/* With no events the watch is silent, even about a hang-up. Both accept a closed watch. */
void watch_set(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch);
