/* What the calls of every front share. */
#pragma once

#include "base/crypto.h"
#include "core/core.h"

#define TOKENS_KEY_FILE "tokens.key"
#define TOKENS_KEY_BYTES 32
#define TOKEN_SIZE SHA256_HEX_SIZE
#define STATUS_CLASS_COUNT 6

struct api {
    struct core *core;
    const char *domain;  /* the operator's, for the hosts of guest ports; or NULL */
    json_t *mcp_profile; /* the operator's, for clients of /mcp; borrowed */
    bool has_public_metrics;
    struct list calls;
    json_t *announced_builds;                 /* E2B's that wait for their steps, by tenant */
    uint64_t ended_calls[STATUS_CLASS_COUNT]; /* by the first digit; 0 if there was no reply */
    uint8_t tokens_key[TOKENS_KEY_BYTES];
};

/* Reads TOKENS_KEY_FILE, or makes it. `domain` is not copied. */
struct api *api_new(struct core *core, const char *domain, struct error *error);
/* Only once the HTTP server has stopped and the loop has run on. Harmless on NULL. */
void api_free(struct api *api);

/* A token that only this installation can compute, so it needs no storing. Hex digits. */
void api_derive_token(const struct api *api, const char *purpose, const char *subject,
                      char token[TOKEN_SIZE]);
/* In constant time. `offered` may be NULL. */
bool token_equal(const char *offered, const char *expected);
