/* Records of operations. They outlive their sandboxes. */
#pragma once

#include "store/sandboxes.h"
#include "store/tenants.h"

#define OPERATION_REASON_SIZE 64
#define SNAPSHOT_NAME_SIZE 257

/* Both are stored by name. */
enum operation_kind {
    OPERATION_CREATE,
    OPERATION_UPDATE,
    OPERATION_DELETE,
    OPERATION_PAUSE,
    OPERATION_RESUME,
    OPERATION_SUSPEND,
    OPERATION_RESTORE,
    OPERATION_WAKE,
    OPERATION_STOP,
    OPERATION_KILL,
    OPERATION_START,
    OPERATION_CHECKPOINT,
    OPERATION_ROLLBACK,
    OPERATION_FORK,
    OPERATION_ENABLE_SNAPSHOTS,
    OPERATION_DISABLE_SNAPSHOTS,
    OPERATION_KIND_COUNT,
};

enum operation_state {
    OPERATION_QUEUED,
    OPERATION_RUNNING,
    OPERATION_SUCCEEDED,
    OPERATION_FAILED,
    OPERATION_CANCELED,
    OPERATION_EXPIRED,
    OPERATION_STATE_COUNT,
};

/* The verb, such as "create" or "enable_snapshots". */
const char *operation_kind_name(enum operation_kind kind);
const char *operation_state_name(enum operation_state state);

/* What a request adds to its kind. */
struct operation_arguments {
    /* Checkpoint: its name, or "". Rollback: a checkpoint's name or id. */
    char snapshot[SNAPSHOT_NAME_SIZE];
    uint32_t count;    /* fork */
    bool restarts;     /* rollback: go on to run, instead of staying suspended */
    bool is_automatic; /* no client asked for it; such a checkpoint is a rolling one */
    bool is_lasting;   /* checkpoint: it outlives the sandbox */
};

struct operation_record {
    char id[ID_SIZE];
    char tenant[TENANT_NAME_SIZE];
    char sandbox_id[ID_SIZE];
    enum operation_kind kind;
    struct operation_arguments arguments;
    enum operation_state state;
    bool was_needless;                /* it succeeded since the sandbox was in that state already */
    enum sandbox_state sandbox_state; /* once it has succeeded: where it left the sandbox */
    enum error_code error_code;       /* 0 unless it failed or was canceled */
    char error_message[ERROR_MESSAGE_MAX];
    char error_reason[OPERATION_REASON_SIZE]; /* machine-readable, or "" */
    int64_t created_ms;
    int64_t started_ms;   /* 0 until then */
    int64_t completed_ms; /* 0 until then */
};

/* Inserts or replaces. */
int store_put_operation(struct store *store, const struct operation_record *record,
                        struct error *error);
/* 1 if found, 0 if not. */
int store_get_operation(struct store *store, const char *tenant, const char *id,
                        struct operation_record *record, struct error *error);
/* Those that have not completed, in order of creation. */
int store_load_unfinished_operations(struct store *store,
                                     void (*visit)(void *context,
                                                   const struct operation_record *record),
                                     void *context, struct error *error);
int store_delete_operations_before(struct store *store, int64_t completed_ms, struct error *error);
/* Of each tenant's completed ones, keeps the newest `kept`. */
int store_trim_tenants_operations(struct store *store, int kept, struct error *error);
