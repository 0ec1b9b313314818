/* Records of the audit log. An event's ordinal is the microsecond in which it arrived, or later. */
#pragma once

#include "base/json.h"
#include "store/store.h"

#define AUDIT_SOURCE_GATEWAY "gateway"
#define AUDIT_SOURCE_API "api"

/* Borrows all that it points to. */
struct audit_record {
    int64_t ordinal;
    const char *tenant;
    const char *source;
    const char *action;
    const char *sandbox_id; /* or NULL */
    int64_t time_ms;
    json_t *details; /* an object */
};

int store_insert_audit(struct store *store, const struct audit_record *record, struct error *error);
/* 0 if there is no event. */
int store_last_audit_ordinal(struct store *store, int64_t *ordinal, struct error *error);

struct audit_query {
    const char *tenant;
    const char *sandbox_id; /* NULL for all */
    int64_t before;         /* an ordinal */
    int limit;
    int64_t after;
    bool is_oldest_first;
    const char *source; /* NULL for all */
    const char *action; /* NULL for all */
};

typedef void audit_visitor(void *context, const struct audit_record *record);

/* Newest first, unless the query says otherwise. */
int store_list_audit(struct store *store, const struct audit_query *query, audit_visitor *visit,
                     void *context, struct error *error);

int store_delete_audit_before(struct store *store, int64_t ordinal, struct error *error);
/* These keep the newest `kept`: of one sandbox and action, or of one source for each tenant. */
int store_trim_sandbox_audit(struct store *store, const char *sandbox_id, const char *action,
                             int kept, struct error *error);
int store_trim_tenants_audit(struct store *store, const char *source, int kept,
                             struct error *error);
