/*
 * The installation's certificate authority. Guests trust its root, whose key never leaves the
 * server. A gateway gets an intermediate that expires soon.
 */
#pragma once

#include "core/core.h"

#define AUTHORITY_DIRECTORY "authority"
#define AUTHORITY_ROOT_FILE AUTHORITY_DIRECTORY "/root.pem"
#define AUTHORITY_INTERMEDIATE_LIFETIME_MS (INT64_C(24) * 60 * 60 * 1000)

/* Reads the root into `core->authority`, after making it if there is none. */
int authority_open(struct core *core, struct error *error);
/* Harmless if it was never opened. */
void authority_release(struct core *core);

/* The root's certificate, without its key. */
const char *authority_root_pem(const struct core *core);

/* Makes an intermediate that can sign only leaves. The caller frees both; see free_wiped. */
int authority_issue(struct core *core, const char *sandbox_id, char **certificate, char **key,
                    struct error *error);
