/*
 * API keys. A key acts for one tenant; an admin key also manages keys and tenants. Requests and
 * keys come straight from clients and are checked here.
 */
#pragma once

#include "core/core.h"
#include "store/tenants.h"

#define KEY_ID_PREFIX "key_"
#define ADMIN_KEY_FILE "admin.key"

/* The prefix is the one that E2B's SDKs insist on. */
#define KEY_PREFIX "e2b_"
#define KEY_RANDOM_BYTES ((size_t)24)
#define KEY_SIZE (sizeof(KEY_PREFIX) + 2 * KEY_RANDOM_BYTES)

/*
 * Makes an admin key and writes it to ADMIN_KEY_FILE, if the database has no admin key or the file
 * is missing. So an operator who lost the key removes the file and restarts. Other keys stay valid.
 */
int keys_bootstrap(struct core *core, struct error *error);

struct key_request {
    const char *tenant; /* made if it is new */
    const char *name;
    bool admin;
};

/* This is the only time that `key` is known. */
int key_create(struct core *core, const struct key_request *request, struct key_record *record,
               char key[KEY_SIZE], struct error *error);
/* Fails with ERROR_UNAUTHORIZED. */
int key_authenticate(struct core *core, const char *key, struct key_record *record,
                     struct error *error);
/* Fails with ERROR_NOT_FOUND, or with ERROR_CONFLICT for the last admin key. */
int key_revoke(struct core *core, const char *id, struct error *error);
