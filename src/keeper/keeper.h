/*
 * The keeper is the first process of a jail. It drives the VMM, and is the first to parse what the
 * guest sends, so it trusts neither. It carries each connection from the server to a stream of the
 * guest channel. Whatever breaks the rules ends the keeper, and with it this one VM.
 */
#pragma once

#include "proto/channel.h"
#include "runtime/runtime.h"

struct keeper {
    const struct runtime *runtime;
    struct vmm vmm;
    bool paused;
    bool was_saved; /* in this pause */
    int epoll;

    struct channel channel;
    bool agent_has_answered;
    /* The connection to the agent, through the VMM. */
    int transport; /* or -1 */
    bool transport_is_full;
    int64_t reconnect_at_ms;
    int64_t reconnect_delay_ms;
    int64_t give_up_at_ms; /* 0 while the agent is in touch */

    int listener;
    struct list clients;
};

/* Leaves the cause, then the VMM's last output, in the log for the server. */
_Noreturn void keeper_fail(struct keeper *keeper, const struct error *error);
/* Events for `fd` will carry `source`. */
void keeper_watch(struct keeper *keeper, int operation, int fd, uint32_t events, void *source);

/* transport.c */

/* Drops the connection, if any. The agent has `timeout_ms` to answer on a new one. */
void transport_restart(struct keeper *keeper, int64_t timeout_ms);
void transport_read(struct keeper *keeper);
/* Connects and writes as needed. Returns how long it can be left alone, as epoll_wait takes it. */
int transport_advance(struct keeper *keeper);

/* client.c */

struct client;

void client_accept(struct keeper *keeper);
void client_on_event(struct keeper *keeper, struct client *client, uint32_t events);
/* Passes on the channel's news. */
void clients_advance(struct keeper *keeper);

/* control.c: requests that the keeper performs itself. They block. */

int control_start(struct keeper *keeper, struct error *error);
int control_perform(struct keeper *keeper, enum message_type request, struct error *error);

/* filter.c */

int keeper_confine(struct error *error);
