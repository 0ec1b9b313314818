/* The server's connection to one gateway or dialer. What arrives on it is checked for its form. */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "base/json.h"
#include "proto/egress.h"

struct egress_link;

struct egress_link_handler {
    void (*on_message)(void *owner, struct egress_link *link, const struct egress_message *message);
    /* It has ended or broken the protocol. The owner must close the link. */
    void (*on_loss)(void *owner, struct egress_link *link);
};

struct egress_link *egress_link_open(uv_loop_t *loop, const char *socket_path,
                                     const struct egress_link_handler *handler, void *owner,
                                     struct error *error);
int egress_link_configure(struct egress_link *link, uint32_t serial, const json_t *configuration,
                          struct error *error);
/* Asks a gateway for its last audit events. on_loss follows them. */
void egress_link_finish(struct egress_link *link);
/* Passes on the audit events that have arrived, and nothing else. Allowed anywhere, and for NULL.
 */
void egress_link_close(struct egress_link *link);
