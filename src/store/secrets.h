/* Records of secrets. Their values arrive here encrypted. */
#pragma once

#include "base/json.h"
#include "store/tenants.h"

#define SECRET_NAME_SIZE 129

/* Owns its JSON and `sealed`. Times are 0 for never. */
struct secret_record {
    char id[ID_SIZE];
    char tenant[TENANT_NAME_SIZE];
    char name[SECRET_NAME_SIZE];
    json_t *hosts;    /* empty if it is unbound */
    json_t *metadata; /* or NULL */
    char *sealed;
    int64_t version;    /* 1, and one more after each rotation */
    int64_t per_minute; /* 0 for no limit */
    int64_t expires_ms;
    int64_t created_ms;
    int64_t updated_ms;
    int64_t deleted_ms;
};

/* Leaves it zeroed. */
void secret_record_release(struct secret_record *record);
#define AUTO_SECRET __attribute__((cleanup(secret_record_release)))

/* Inserts or updates. */
int store_put_secret(struct store *store, const struct secret_record *record, struct error *error);

/* These three return 1 if found, 0 if not. Only by its name is a deleted one not found. */
int store_get_secret(struct store *store, const char *tenant, const char *id,
                     struct secret_record *record, struct error *error);
int store_find_secret(struct store *store, const char *tenant, const char *name,
                      struct secret_record *record, struct error *error);
/* Of whichever tenant. */
int store_get_any_secret(struct store *store, struct secret_record *record, struct error *error);

/* Up to `limit` secrets whose name sorts after `after`. Release all `limit` of the records. */
int store_list_secrets(struct store *store, const char *tenant, const char *after, int limit,
                       struct secret_record *records, struct error *error);
int store_count_secrets(struct store *store, const char *tenant, struct error *error);

/* Forgets the deleted secrets that no sandbox has. Until then, their echoes are scrubbed. */
int store_purge_secrets(struct store *store, struct error *error);
