/* Whether the host is in maintenance, and which sandboxes are to come back afterwards. */
#pragma once

#include "store/sandboxes.h"

/* 0 if it is not. */
int store_get_maintenance(struct store *store, int64_t *began_ms, struct error *error);
int store_put_maintenance(struct store *store, int64_t began_ms, struct error *error);

/* One that is there already is left as it is. */
int store_insert_absentee(struct store *store, const char *sandbox_id, enum sandbox_state state,
                          struct error *error);
int store_delete_absentee(struct store *store, const char *sandbox_id, struct error *error);
int store_load_absentees(struct store *store,
                         void (*visit)(void *context, const char *sandbox_id,
                                       enum sandbox_state state),
                         void *context, struct error *error);
