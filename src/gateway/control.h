/* The gateway's connection from the server, which may be away for any length of time. */
#pragma once

#include "proto/egress.h"

/* The pace of audit events, which keeps one guest from drowning the server. */
#define CONTROL_AUDIT_BURST 2000
#define CONTROL_AUDIT_PER_SECOND 500

void control_start(void);
/* For changing a counter. The server hears of it within a second. */
struct egress_counters *control_counters(void);
/* The audit queue has something to send. */
void control_note_audit(void);
/* Sends what the socket takes now, as before an exit. */
void control_flush(void);
