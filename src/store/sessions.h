/* Records of sessions, and of the commands that they run. A token is kept only as its hash. */
#pragma once

#include "base/crypto.h"
#include "base/json.h"
#include "store/exposures.h"
#include "store/tenants.h"

/* Both are stored by name. */
enum session_kind {
    SESSION_PROCESS,
    SESSION_TERMINAL,
    SESSION_PORT,
    SESSION_KIND_COUNT,
};

enum session_state {
    SESSION_PENDING,   /* the guest has not heard of it */
    SESSION_ATTACHING, /* the guest was asked to start the command, and may have */
    SESSION_OPEN,      /* the command has started, or the port has been used */
    SESSION_CLOSED,    /* a client has been told of its exit */
    SESSION_REVOKED,
    SESSION_FAILED, /* the command could not start, or the guest has forgotten it */
    SESSION_STATE_COUNT,
};

const char *session_kind_name(enum session_kind kind);
const char *session_state_name(enum session_state state);

struct session_record {
    char id[ID_SIZE];
    char tenant[TENANT_NAME_SIZE];
    char sandbox_id[ID_SIZE];
    int64_t ordinal;
    enum session_kind kind;
    enum session_state state;
    bool takes_input;
    bool has_terminal;
    uint16_t target_port; /* 0 unless it is a port session */
    enum port_protocol target_protocol;
    char token_hash[SHA256_HEX_SIZE];
    int64_t token_expires_ms;
    /* Its sandbox was rolled back, so a client's cursor may count output that never happened. */
    bool is_rewound;
    int64_t attach_count;
    int64_t first_attached_ms; /* 0 until then */
    int64_t created_ms;
    int64_t updated_ms;
    int64_t expires_ms;
};

/* One that comes from the store owns its members; others borrow them. */
struct command {
    json_t *arguments;
    json_t *env;      /* or NULL; the sandbox's variables lie beneath these */
    const char *cwd;  /* or NULL for the user's home */
    const char *user; /* NULL, in a request, for the sandbox's */
    bool open_stdin;
    uint32_t columns; /* 0 for pipes, otherwise the size of a terminal */
    uint32_t rows;
    uint64_t timeout_ns; /* 0 for none */
};

void command_release(struct command *command);
#define AUTO_COMMAND __attribute__((cleanup(command_release)))

/* `command` is NULL for a kind that runs none. */
int store_insert_session(struct store *store, const struct session_record *record,
                         const struct command *command, struct error *error);
/* Writes what can change. Once the command has started, its variables are erased. */
int store_update_session(struct store *store, const struct session_record *record,
                         struct error *error);

/* These three return 1 if found, 0 if not. */
int store_get_session(struct store *store, const char *id, struct session_record *record,
                      struct error *error);
int store_get_session_by_token(struct store *store, const char *token_hash,
                               struct session_record *record, struct error *error);
int store_get_command(struct store *store, const char *sandbox_id, const char *session_id,
                      struct command *command, struct error *error);

/* Up to `limit` below an ordinal, newest first, of one `kind` unless NULL. Returns how many. */
int store_list_sessions(struct store *store, const char *sandbox_id, const char *kind,
                        int64_t before, int limit, struct session_record *records,
                        struct error *error);
/* Also adds up the bytes that their commands came with. */
int store_count_sessions(struct store *store, const char *sandbox_id, uint64_t *commands_size,
                         struct error *error);

/*
 * Of those whose command has `size_min` bytes or more, deletes the oldest that has ended, expired,
 * or lost its token and runs nothing. 0 if none has.
 */
int store_evict_session(struct store *store, const char *sandbox_id, uint64_t size_min,
                        struct error *error);
/* Spares those whose process may still run, perhaps with a client attached. */
int store_delete_expired_sessions(struct store *store, struct error *error);
/* Sets `is_rewound` for all of a sandbox's, and clears it for one. */
int store_rewind_sessions(struct store *store, const char *sandbox_id, struct error *error);
int store_settle_session(struct store *store, const char *id, struct error *error);
int store_delete_sessions_of(struct store *store, const char *sandbox_id, struct error *error);
