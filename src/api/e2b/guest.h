/*
 * The way into one sandbox: envd's routes, and guest ports.
 *
 * A route of envd is served by its `access`:
 *   ACCESS_KEY      X-Access-Token is right, and the sandbox runs or is waking. call_sandbox works.
 *   ACCESS_PUBLIC   The sandbox exists, in any state, and nothing has woken it. call_sandbox works.
 *   ACCESS_SESSION  With X-Access-Token, as ACCESS_KEY. Without it `call->tenant` is NULL, and the
 *                   handler checks a signature and then calls e2b_admit. `call->sandbox_id` is ""
 *                   if the request names no sandbox, as a signed URL does not.
 *
 * Errors go to e2b_refuse_for_guest until a handler sets `call->refuse`. Every reply already
 * carries the fields that keep a browser from running it.
 */
#pragma once

#include "api/e2b/e2b.h"
#include "api/e2b/id.h"

#define ENVD_PORT 49983
#define ENVD_VERSION "0.6.4"
#define ENVD_USER_SIZE 257

/* Each file of handlers has a table, which is listed in guest.c. */
extern const struct route envd_routes[];
extern const struct route envd_process_routes[];
extern const struct route envd_file_routes[];
extern const struct route envd_filesystem_routes[];

/* Forks get their own tokens, and all survive pauses and restarts. Compare with token_equal. */
void envd_token(const struct api *api, const char *native_id, char token[TOKEN_SIZE]);
void e2b_traffic_token(const struct api *api, const char *native_id, char token[TOKEN_SIZE]);

/* For a call that has shown its authority: call_address, and fails unless it runs or now wakes. */
int e2b_admit(struct call *call, struct sandbox *sandbox, struct error *error);
/* Whether the error says that the call's sandbox is gone, is going, or does not run. */
bool e2b_sandbox_is_away(const struct call *call, const struct error *error);
/* Sets such an error, and returns -1. */
int e2b_fail_as_away(struct error *error);

/* `name`, or for "" the sandbox's default. Whether the guest has that user is for the agent to say.
 */
int envd_user_named(const struct call *call, const char *name, char user[ENVD_USER_SIZE],
                    struct error *error);
/* The same, for the name in "Authorization: Basic". */
int envd_user(const struct call *call, char user[ENVD_USER_SIZE], struct error *error);

/*
 * Checks a request's authority for a guest port, and passes it on. `has_own_origin` is false if it
 * came by the routing headers, and so on the origin of the API. Returns as a route's handler does.
 */
int e2b_serve_port(struct call *call, struct sandbox *sandbox, uint16_t port, bool has_own_origin,
                   struct error *error);
