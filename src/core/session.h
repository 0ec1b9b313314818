/*
 * Sessions. A session names one command (attachment.h) or one port (port.h) in one sandbox, and has
 * a short-lived token with which a client gets there. All of it is in the store, so it outlives the
 * server.
 */
#pragma once

#include "core/port.h"
#include "core/sandbox.h"
#include "store/sessions.h"

#define PROCESS_ID_PREFIX "proc_"
#define TERMINAL_ID_PREFIX "term_"
#define PORT_ID_PREFIX "port_"
#define SESSION_TOKEN_PREFIX "dpt_"
#define SESSION_TOKEN_BYTES ((size_t)32)
#define SESSION_TOKEN_SIZE (sizeof(SESSION_TOKEN_PREFIX) + 2 * SESSION_TOKEN_BYTES)

#define SESSION_LIFETIME_MS (INT64_C(24) * 60 * 60 * 1000)
#define SESSION_TOKEN_LIFETIME_MS (INT64_C(5) * 60 * 1000)
/* At either limit the oldest ended session makes room; if none has ended, a new one is refused. */
#define SESSIONS_PER_SANDBOX_MAX 4096
#define SESSION_COMMANDS_SIZE_MAX MIB(64)

void sessions_init(struct core *core);
void sessions_expire(struct core *core);
void sessions_forget_sandbox(struct core *core, const char *sandbox_id);
void sessions_release(struct core *core);

/* A session with its token, which can be shown only this once. */
struct session_grant {
    struct session_record record;
    char token[SESSION_TOKEN_SIZE];
};

bool session_id_is_valid(const char *id);
bool session_token_is_valid(const char *token);

/* Runs nothing yet. The front has checked `command`; `idempotency` (or NULL) leads to the id. */
int session_create(struct sandbox *sandbox, enum session_kind kind, const struct command *command,
                   const struct idempotency *idempotency, struct session_grant *grant,
                   struct error *error);
/* Connects nothing yet, so the sandbox need not run. */
int session_create_for_port(struct sandbox *sandbox, uint16_t port, enum port_protocol protocol,
                            const struct idempotency *idempotency, struct session_grant *grant,
                            struct error *error);
/* Whether it is for a port that speaks HTTP. */
bool session_is_proxied(const struct session_record *session);
/* Notes that a port session is in use. Returns its sandbox, with the request for port_connect. */
struct sandbox *session_use_port(struct core *core, const struct session_record *session,
                                 struct port_request *request, struct error *error);
/* Replaces the token. A revoked, expired or unknown session is ERROR_CONFLICT. */
int session_renew(struct core *core, const char *tenant, const char *id,
                  struct session_grant *grant, struct error *error);
/* Ends the token, and any attachment or connection. A process is left alone. */
int session_revoke(struct core *core, struct session_record *record, struct error *error);

/* Fails with ERROR_NOT_FOUND. */
int session_get(const struct sandbox *sandbox, const char *id, struct session_record *record,
                struct error *error);
/* Fails with ERROR_NOT_FOUND, ERROR_UNAUTHORIZED, or ERROR_FORBIDDEN for another session's token.
 */
int session_authenticate(struct core *core, const char *id, const char *token,
                         struct session_record *record, struct error *error);
