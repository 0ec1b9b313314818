/* What the handlers of the control plane share. Every route there needs an API key. */
#pragma once

#include "api/common/cursor.h"
#include "api/e2b/e2b.h"
#include "api/e2b/id.h"
#include "core/operation.h"

/* Each file of handlers has a table, which is listed in control.c. */
extern const struct route e2b_build_file_routes[];
extern const struct route e2b_build_routes[];
extern const struct route e2b_list_routes[];
extern const struct route e2b_log_routes[];
extern const struct route e2b_metric_routes[];
extern const struct route e2b_network_routes[];
extern const struct route e2b_pause_routes[];
extern const struct route e2b_sandbox_routes[];
extern const struct route e2b_secret_routes[];
extern const struct route e2b_snapshot_routes[];
extern const struct route e2b_tag_routes[];
extern const struct route e2b_template_routes[];
extern const struct route e2b_timeout_routes[];

/* The caller's sandbox with this E2B id. One that is being deleted is ERROR_NOT_FOUND. */
struct sandbox *e2b_sandbox_named(const struct call *call, const char *id, struct error *error);
/* The one that {sandbox_id} names. One that has failed is ERROR_NOT_FOUND too. */
struct sandbox *e2b_sandbox(const struct call *call, struct error *error);
/* The one that an operation of the caller's is about, in any state. */
struct sandbox *e2b_sandbox_of(const struct call *call, const struct operation_record *operation,
                               struct error *error);

/* In seconds. It differs between the generations of routes. */
int64_t e2b_default_timeout(const struct call *call);

/* Lets it run this long, from now or from its wake. It never shortens, and never adds a timeout. */
int e2b_extend(const struct sandbox *sandbox, int64_t length_ms, struct error *error);

/* A new string that holds the value's JSON. */
json_t *e2b_json_as_text(const json_t *value);
/* A copy of an object, with every value a string, as E2B's maps have them. `map` may be NULL. */
json_t *e2b_strings(json_t *map);

/* Replies, or goes on to another e2b_await. Returns as a route's handler does. */
typedef int e2b_continuation(struct call *call, const struct operation_record *operation,
                             struct error *error);

/*
 * Logs the operation as the caller's, and runs `then` once it has succeeded, which may be at once.
 * Its failure becomes the reply. Returns as a route's handler does.
 */
int e2b_await(struct call *call, const struct operation_record *operation, e2b_continuation *then,
              struct error *error);
/* Replies 204. */
e2b_continuation e2b_reply_done;

#define E2B_PAGE_LIMIT_MAX 100

struct e2b_page {
    int limit;
    /* Where the previous page ended, or "". A client can forge it. */
    char after[CURSOR_POSITION_SIZE];
};

/* Reads `limit` and `nextToken`. */
int e2b_page_read(const struct call *call, struct e2b_page *page, struct error *error);
/* Takes over the array `items`. `position` is that of its last item, or NULL if no more follow. */
int e2b_page_reply(struct call *call, json_t *items, const char *position);

/* For lists whose positions are ordinals. On the first page *ordinal stays as it was. */
int e2b_page_ordinal(const struct e2b_page *page, int64_t *ordinal, struct error *error);
int e2b_page_reply_at(struct call *call, json_t *items, int64_t ordinal);
