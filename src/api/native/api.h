/*
 * The native API: a front that translates HTTP to the core and back. It trusts no client. Its two
 * callbacks are those of http_server_options, with the API as their context.
 */
#pragma once

#include "core/core.h"
#include "http/server.h"

struct api;

struct api *api_new(struct core *core);
/* Only once the HTTP server has stopped and the loop has run on. Harmless on NULL. */
void api_free(struct api *api);

void api_on_request(struct http_exchange *exchange, void *api);
void api_on_refusal(struct http_exchange *exchange, int status, const char *message, void *api);
