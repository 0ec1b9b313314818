/*
 * The one port: gives each request to a front. These are the callbacks of http_server_options, with
 * a struct api as their context.
 */
#pragma once

#include "api/common/api.h"
#include "http/server.h"

void front_on_request(struct http_exchange *exchange, void *api);
void front_on_refusal(struct http_exchange *exchange, int status, const char *message, void *api);
bool front_is_for_port(const struct http_exchange *exchange);
