/*
 * The dialer: the one process of a sandbox that can reach the outside. It trusts the server. The
 * gateway may have been taken over and DNS answers may be an attacker's, so it judges each name,
 * port and address itself, and dials exactly the address that it judged.
 */
#pragma once

#include <uv.h>

#include "proto/egress.h"
#include "proto/policy.h"

/* Past each of these, a request is answered with DIAL_BUSY. */
#define DIALER_REQUESTS_MAX 512
#define DIALER_LOOKUPS_MAX 128 /* different names being resolved */
#define DIALER_UDP_FLOWS_MAX 256

#define DIALER_LOOKUP_DEADLINE_MS 10000
#define DIALER_CONNECT_DEADLINE_MS 15000

/* What the gateway asked for. */
struct target {
    char host[HOST_SIZE];
    uint16_t port; /* 0 if it only wants a name resolved */
    bool is_udp;
};

/* The guest may get to read `reason`, so it never holds an address. */
struct outcome {
    enum dial_outcome code;
    char reason[128];
};

/* main.c */
_Noreturn void dialer_fail(const struct error *error);

/* filter.c */
int dialer_confine(struct error *error);

/* control.c: the server's connection. */
void control_start(void);

/* peer.c: the gateway's. */
void peer_start(void);
/* Takes `fd`, which may be -1. `address` may be NULL. */
void peer_answer(uint32_t serial, struct outcome outcome, const struct address *address, int fd);

/* rules.c: the configuration in force. */
int rules_start(struct error *error);
/* After a failure, and with a NULL configuration, nothing is allowed. */
int rules_configure(const json_t *configuration, struct error *error);
struct outcome rules_judge_target(const struct target *target);
struct outcome rules_judge_address(const struct target *target, const struct address *address);
/* A TCP socket to this address is leaving our hands. */
void rules_note_connection(const struct address *address);
struct outcome outcome_of(enum dial_outcome code, const char *format, ...) PRINTF(2);

/* request.c: one RESOLVE or DIAL, until its answer. */
void request_start(uint32_t serial, const struct target *target);
void requests_review(void);

/* udp.c */
bool udp_has_room(void);
/* Takes a connected socket. Returns the gateway's end of the relay, or -1 with errno set. */
int udp_relay(int socket, const struct target *target, const struct address *address);
void udp_review(void);
