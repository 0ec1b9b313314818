/* Records of tenants and of their keys. A key itself is never stored, only its hash. */
#pragma once

#include "base/id.h"
#include "store/store.h"

#define TENANT_NAME_SIZE 65
#define KEY_NAME_SIZE 129
#define KEY_HINT_SIZE sizeof("e2b_0123")

/* Stored as these numbers. Any other limit is positive. */
#define LIMIT_DEFAULT (-1)
#define LIMIT_NONE 0

struct tenant_limits {
    int64_t sandboxes;
    int64_t vcpu;
    int64_t memory_mib;
    int64_t disk_mib;
};

#define TENANT_LIMITS_DEFAULT                                                                      \
    ((struct tenant_limits){LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT})

struct tenant_record {
    char name[TENANT_NAME_SIZE];
    struct tenant_limits limits;
    int64_t created_ms;
};

struct key_record {
    char id[ID_SIZE];
    char tenant[TENANT_NAME_SIZE];
    char name[KEY_NAME_SIZE];
    char hint[KEY_HINT_SIZE]; /* how the key begins, to tell keys apart */
    bool admin;
    int64_t created_ms;
};

/* Makes the tenant, with default limits, unless it exists. */
int store_ensure_tenant(struct store *store, const char *name, struct error *error);
int store_set_tenant_limits(struct store *store, const char *name,
                            const struct tenant_limits *limits, struct error *error);
/* 1 if found, 0 if not. */
int store_get_tenant(struct store *store, const char *name, struct tenant_record *record,
                     struct error *error);
/* Up to `limit` tenants whose name sorts after `after`. Returns how many. */
int store_list_tenants(struct store *store, const char *after, int limit,
                       struct tenant_record *records, struct error *error);

int store_insert_key(struct store *store, const struct key_record *record, const char *hash,
                     struct error *error);
/* 1 if found, 0 if not. */
int store_find_key(struct store *store, const char *hash, struct key_record *record,
                   struct error *error);
/* Up to `limit` keys whose id sorts after `after`, of one tenant or with NULL of all. */
int store_list_keys(struct store *store, const char *tenant, const char *after, int limit,
                    struct key_record *records, struct error *error);
/* 1 if there was such a key, 0 if not. */
int store_delete_key(struct store *store, const char *id, struct error *error);
/* 1 if there is any, 0 if not. */
int store_has_admin_key(struct store *store, struct error *error);
