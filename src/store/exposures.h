/* Records of what was decided about single ports of a sandbox. They are deleted with it. */
#pragma once

#include "store/store.h"

/* Stored by name. */
enum port_protocol {
    PORT_PROTOCOL_HTTP,
    PORT_PROTOCOL_TCP,
    PORT_PROTOCOL_COUNT,
};

/* Ends with NULL. */
extern const char *const port_protocol_names[PORT_PROTOCOL_COUNT + 1];

struct exposure_record {
    uint16_t port;
    enum port_protocol protocol;
    bool is_open;
    bool is_public;
    int64_t created_ms;
    int64_t updated_ms;
};

int store_put_exposure(struct store *store, const char *sandbox_id,
                       const struct exposure_record *record, struct error *error);
/* 1 if found, 0 if not. */
int store_get_exposure(struct store *store, const char *sandbox_id, uint16_t port,
                       struct exposure_record *record, struct error *error);
/* Up to `limit`, by rising port. Returns how many. */
int store_list_exposures(struct store *store, const char *sandbox_id, int limit,
                         struct exposure_record *records, struct error *error);
/* How many are open, or how many are closed. */
int store_count_exposures(struct store *store, const char *sandbox_id, bool is_open,
                          struct error *error);
/* Gives `to_id` the closed ports of `from_id` and, if asked, its open ones that are not public. */
int store_copy_restrictions(struct store *store, const char *from_id, const char *to_id,
                            bool with_open_ports, struct error *error);
