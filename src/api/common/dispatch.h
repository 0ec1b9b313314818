/* The steps that take a request to its handler. Each front puts them in its own order. */
#pragma once

#include "api/common/call.h"

/* The call frees itself when its exchange closes. */
struct call *call_open(struct api *api, struct http_exchange *exchange, call_refuser *refuse);
/* The call that was opened for this exchange, or NULL. */
struct call *call_of_exchange(struct api *api, const struct http_exchange *exchange);
/* Words a refusal of the HTTP server's own, after giving the call's watcher its last chance. */
void call_interrupt(struct call *call, int status, const char *message);
/* call_log.c: logs and counts a call that is about to be freed. */
void call_log(const struct call *call);

/*
 * Sets the call's route if one serves `path` and the request's method. Returns a route with that
 * path, whatever its method, or NULL. `tables` ends with NULL.
 */
const struct route *call_route(struct call *call, const struct route *const *tables,
                               const char *path);
/* For a call that got no route: fails with 404, or with 405 and the methods that would do. */
int call_refuse_unrouted(struct call *call, const struct route *const *tables, const char *path,
                         struct error *error);

/* Checks the API key, and sets `tenant`. */
int call_authenticate(struct call *call, struct error *error);
/* Reads the body as the call's route asks, and runs its handler. Returns as a handler does. */
int call_handle(struct call *call, struct error *error);
/* Counts `size` bytes, in place of any earlier figure, against what a tenant may have in flight. */
int call_reserve_body(struct call *call, size_t size, struct error *error);
