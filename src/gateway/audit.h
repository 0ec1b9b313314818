/* The gateway's account of its decisions, queued for the server. Recording never blocks or fails.
 */
#pragma once

#include "proto/egress.h"

/* Any text may be NULL, long or unprintable. It is copied, and must hold no secret. */
struct audit_event {
    enum audit_decision decision;
    const char *protocol;
    const char *host;
    uint16_t port;
    const char *method;
    const char *path; /* its query is left out for you */
    const char *rule;
    const char *secret; /* its name */
    const char *reason;
};

void audit_record(const struct audit_event *event);

/* The rest is for the control connection. */

/* For each decision, so that a flood of one kind pushes out no other. */
#define AUDIT_QUEUE_MAX KIB(512)

/* The oldest event as an encoded message, or else a report of those lost. False if neither. */
MUST_CHECK bool audit_peek(struct span *message);
void audit_pop(void);
