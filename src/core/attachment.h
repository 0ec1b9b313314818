/*
 * A client's view of a process. A session's first attachment starts its command; later ones find
 * the same process and go on from a cursor. The guest is hostile: what reaches the owner has been
 * checked to be a start, output in sequence and an exit, in that order.
 */
#pragma once

#include "core/session.h"

#define ATTACHMENTS_MAX 768
/* The last places are kept for tenants that hold few, so that no tenant locks the others out. */
#define ATTACHMENTS_RESERVED 128
#define ATTACHMENTS_FEW 16
/* Of a guest's channel. An attachment takes one, and a session's input up to two more. */
#define ATTACHED_STREAMS_MAX 240
#define STREAMS_PER_SESSION 3

struct attachment;

enum attachment_end {
    ATTACHMENT_EXITED,
    ATTACHMENT_NOT_STARTED, /* has an error */
    ATTACHMENT_BROKEN,      /* has an error; if that is ERROR_UNAVAILABLE, attach again */
    ATTACHMENT_REVOKED,
    ATTACHMENT_REPLACED, /* by a client with a newer token */
    ATTACHMENT_SANDBOX_DELETED,
    ATTACHMENT_SERVER_STOPPING,
};

struct attachment_outcome {
    enum attachment_end end;
    const struct error *error;
    /* For ATTACHMENT_EXITED. */
    enum exit_status status;
    uint32_t exit_code;
    bool skipped_output;
};

/* Callbacks must not call attachment_close. */
struct attachment_handler {
    void (*on_started)(void *owner, uint32_t pid);
    void (*on_output)(void *owner, uint64_t sequence, bool is_stderr, struct span bytes);
    /* Optional. The cursor could not be honoured: output goes on with the chunk after `after`. */
    void (*on_gap)(void *owner, uint64_t after);
    /* Comes last. The attachment is gone by then. */
    void (*on_end)(void *owner, const struct attachment_outcome *outcome);
};

struct attachment_request {
    const struct session_record *session;
    uint64_t after; /* the sequence number of the last output seen, or 0 */
    /* A command that is started by a client with no way to send input finds its stdin ended. */
    bool can_send_input;
};

/*
 * A session has one attachment at a time. A second with the same token is ERROR_CONFLICT, with the
 * detail `reason` = `already_attached`; one with a newer token takes over.
 */
struct attachment *attachment_open(struct core *core, const struct attachment_request *request,
                                   const struct attachment_handler *handler, void *owner,
                                   struct error *error);

/* A command without a session: nothing is stored, and only the guest knows of it. */
struct direct_command {
    struct command command; /* its `env` is reported to whoever lists the process */
    const char *tag;        /* or NULL */
    json_t *defaults;       /* variables that lie beneath the sandbox's, or NULL */
};

struct attachment *attachment_spawn(struct sandbox *sandbox, const struct direct_command *direct,
                                    const struct attachment_handler *handler, void *owner,
                                    struct error *error);
/* Follows any process from now on, beside its other clients. */
struct attachment *attachment_join(struct sandbox *sandbox, struct process_selector process,
                                   const struct attachment_handler *handler, void *owner,
                                   struct error *error);

/* Known from on_started. */
bool attachment_has_terminal(const struct attachment *attachment);

/* The process runs on. No callback follows. Harmless on NULL. */
void attachment_close(struct attachment *attachment);

/* Holds back output, and in the end the process. */
void attachment_pause(struct attachment *attachment);
void attachment_resume(struct attachment *attachment);

bool session_is_attached(struct core *core, const char *session_id);

/* Ends the attachments of a session or of a sandbox, whichever `id` names; with NULL, all. */
void attachments_end(struct core *core, const char *id, enum attachment_end end);
