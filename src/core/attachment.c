#include "core/attachment.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"
#include "core/blueprint.h"

/*
 * When the answer to a SPAWN is lost, the next attachment sends it again, and an agent that knows
 * the id starts nothing. Agents forget ended processes, so this is safe only for a while; after
 * that the process is merely looked for.
 */
#define RESPAWN_WINDOW_MS 60000

struct attachment {
    struct list node; /* in core->attachments */
    struct core *core;
    struct session_record session; /* as it was at the start; without one, its id is "" */
    struct guest_stream *stream;
    const struct attachment_handler *handler;
    void *owner;

    bool can_send_input;
    bool is_spawning;
    bool has_started;
    bool has_terminal;
    bool skipped_output;
    uint64_t cursor;
    uint64_t wanted_cursor; /* differs at the start only if the output begins anew */
};

static struct attachment *find(struct core *core, const char *session_id)
{
    LIST_EACH (attachment, &core->attachments, struct attachment, node) {
        if (text_equal(attachment->session.id, session_id))
            return attachment;
    }
    return NULL;
}

bool session_is_attached(struct core *core, const char *session_id)
{
    return find(core, session_id);
}

/* Reads the record afresh, since its token may have been renewed meanwhile. */
static void advance_state(struct attachment *attachment, enum session_state state)
{
    struct store *store = attachment->core->store;
    struct session_record record;
    struct error error;

    if (!*attachment->session.id)
        return;

    int result = store_get_session(store, attachment->session.id, &record, &error);
    if (result > 0 && record.state < state && record.state <= SESSION_OPEN) {
        record.state = state;
        record.updated_ms = clock_wall_ms();
        result = store_update_session(store, &record, &error);
    }
    if (result < 0)
        log_warning("cannot update %s: %s", attachment->session.id, error.message);
}

void attachment_close(struct attachment *attachment)
{
    if (!attachment)
        return;
    guest_stream_close(attachment->stream);
    list_remove(&attachment->node);
    free(attachment);
}

static void finish(struct attachment *attachment, const struct attachment_outcome *outcome)
{
    const struct attachment_handler *handler = attachment->handler;
    void *owner = attachment->owner;

    attachment_close(attachment);
    handler->on_end(owner, outcome);
}

void attachments_end(struct core *core, const char *id, enum attachment_end end)
{
    LIST_EACH (attachment, &core->attachments, struct attachment, node) {
        if (!id || text_equal(attachment->session.id, id) ||
            text_equal(attachment->session.sandbox_id, id))
            finish(attachment, &(struct attachment_outcome){end});
    }
}

static void note_start(struct attachment *attachment, uint32_t pid)
{
    struct error error;

    attachment->has_started = true;
    guest_stream_set_timeout(attachment->stream, 0);
    advance_state(attachment, SESSION_OPEN);
    if (attachment->session.is_rewound &&
        store_settle_session(attachment->core->store, attachment->session.id, &error) < 0)
        log_warning("cannot update %s: %s", attachment->session.id, error.message);
    attachment->handler->on_started(attachment->owner, pid);
    if (attachment->wanted_cursor != attachment->cursor)
        attachment->handler->on_gap(attachment->owner, attachment->cursor);
}

static void note_exit(struct attachment *attachment, const struct message *message)
{
    advance_state(attachment, SESSION_CLOSED);
    finish(attachment, &(struct attachment_outcome){
                           ATTACHMENT_EXITED,
                           .status = message->exited.status,
                           .exit_code = message->exited.code,
                           .skipped_output = attachment->skipped_output,
                       });
}

static void on_message(void *owner, const struct message *message)
{
    struct attachment *attachment = owner;
    bool started = attachment->has_started;
    struct error error;

    if (!started && message->type == MESSAGE_STARTED) {
        attachment->has_terminal = message->started.is_terminal;
        note_start(attachment, message->started.pid);
    } else if (started && message->type == MESSAGE_OUTPUT &&
               message->output.sequence == attachment->cursor + 1) {
        attachment->handler->on_output(attachment->owner, ++attachment->cursor,
                                       message->output.is_stderr, message->output.bytes);
    } else if (started && message->type == MESSAGE_GAP) {
        attachment->cursor = message->gap.after;
        attachment->skipped_output |= message->gap.after > 0;
        if (attachment->handler->on_gap)
            attachment->handler->on_gap(attachment->owner, message->gap.after);
    } else if (started && message->type == MESSAGE_EXITED) {
        note_exit(attachment, message);
    } else {
        guest_blame(&error);
        finish(attachment, &(struct attachment_outcome){ATTACHMENT_BROKEN, &error});
    }
}

static bool is_being_deleted(const struct attachment *attachment)
{
    const struct session_record *session = &attachment->session;
    struct error missing;

    const struct sandbox *sandbox =
        sandbox_find(attachment->core, session->tenant, session->sandbox_id, &missing);
    return !sandbox || sandbox->record.state == SANDBOX_DELETING;
}

static void on_failure(void *owner, const struct error *error)
{
    struct attachment *attachment = owner;
    bool may_pass = error->code == ERROR_UNAVAILABLE || error->code == ERROR_BUSY ||
                    error_has_reason(error, "sandbox_not_running");
    bool was_refused = !attachment->has_started && !may_pass;

    attachment->stream = NULL;
    /* The VM ends, and the stream with it, before the deletion is complete. */
    if (is_being_deleted(attachment)) {
        finish(attachment, &(struct attachment_outcome){ATTACHMENT_SANDBOX_DELETED});
        return;
    }
    if (was_refused)
        advance_state(attachment, SESSION_FAILED);
    finish(attachment,
           &(struct attachment_outcome){
               was_refused && attachment->is_spawning ? ATTACHMENT_NOT_STARTED : ATTACHMENT_BROKEN,
               error,
           });
}

static const struct guest_handler guest_handler = {.on_message = on_message,
                                                   .on_failure = on_failure};

/* The arguments, the command's own variables, and then those of the others that it lacks. */
static void pack_strings(struct buffer *strings, const struct direct_command *direct,
                         json_t *sandbox_env)
{
    AUTO_JSON json_t *env = json_object();
    const char *name;
    json_t *value;
    size_t index;

    json_array_foreach (direct->command.arguments, index, value)
        strings_add(strings, "%s", json_string_value(value));
    json_object_update_missing(env, direct->command.env);
    json_object_update_missing(env, sandbox_env);
    json_object_update_missing(env, direct->defaults);
    json_object_foreach (env, name, value)
        strings_add(strings, "%s=%s", name, json_string_value(value));
}

static struct message spawn_request(const struct sandbox *sandbox, const char *id,
                                    const struct command *command)
{
    bool has_cwd = command->cwd && *command->cwd;

    return (struct message){
        MESSAGE_SPAWN,
        .spawn.id = id,
        .spawn.user = command->user,
        .spawn.cwd = has_cwd ? command->cwd : blueprint_config(sandbox->record.blueprint).workdir,
        .spawn.argument_count = (uint32_t)json_array_size(command->arguments),
        .spawn.open_stdin = command->open_stdin,
        .spawn.columns = command->columns,
        .spawn.rows = command->rows,
        .spawn.timeout_ns = command->timeout_ns,
    };
}

static int send_spawn(struct attachment *attachment, struct sandbox *sandbox,
                      const struct message *request, const struct direct_command *direct,
                      struct error *error)
{
    AUTO_BUFFER struct buffer strings = {0};

    attachment->stream = sandbox_open_stream(sandbox, request, &guest_handler, attachment, error);
    if (!attachment->stream)
        return -1;
    pack_strings(&strings, direct, sandbox->record.env);
    guest_stream_send_data(attachment->stream, buffer_span(&strings));
    guest_stream_send(attachment->stream, &(struct message){MESSAGE_END});
    return 0;
}

static int spawn(struct attachment *attachment, struct sandbox *sandbox, struct error *error)
{
    const char *id = attachment->session.id;
    AUTO_COMMAND struct command command = {0};

    int found = store_get_command(sandbox->core->store, sandbox->record.id, id, &command, error);
    if (found <= 0)
        return found < 0 ? -1 : FAIL(error, ERROR_INTERNAL, "the record of %s is damaged", id);
    command.open_stdin &= attachment->can_send_input;

    struct message request = spawn_request(sandbox, id, &command);
    return send_spawn(attachment, sandbox, &request, &(struct direct_command){command}, error);
}

static int connect_to_process(struct attachment *attachment, struct sandbox *sandbox,
                              struct error *error)
{
    const struct session_record *session = &attachment->session;
    /* On a full disk the start may have gone unrecorded, but a client that has output saw it. */
    bool is_resuming = session->attach_count > 1 && attachment->wanted_cursor > 0;

    attachment->is_spawning = session->state == SESSION_ATTACHING && !is_resuming &&
                              session->updated_ms - session->first_attached_ms < RESPAWN_WINDOW_MS;
    if (attachment->is_spawning)
        return spawn(attachment, sandbox, error);

    attachment->cursor = session->is_rewound ? 0 : attachment->wanted_cursor;
    struct message request = {MESSAGE_ATTACH, .attach = {{session->id}, attachment->cursor}};
    attachment->stream = sandbox_open_stream(sandbox, &request, &guest_handler, attachment, error);
    return attachment->stream ? 0 : -1;
}

static int take_over(struct core *core, const struct session_record *session, struct error *error)
{
    struct attachment *earlier = find(core, session->id);

    if (earlier && text_equal(earlier->session.token_hash, session->token_hash)) {
        error_set(error, ERROR_CONFLICT, "another client is attached to this session");
        error_add_detail(error, "reason", "already_attached");
        return -1;
    }
    if (earlier)
        finish(earlier, &(struct attachment_outcome){ATTACHMENT_REPLACED});
    return 0;
}

static size_t streams_of(const struct session_record *session)
{
    return *session->id ? STREAMS_PER_SESSION : 1;
}

static int make_room(struct core *core, const struct session_record *session, struct error *error)
{
    size_t on_server = 0;
    size_t of_tenant = 0;
    size_t in_sandbox = 0;
    size_t streams = streams_of(session);

    LIST_EACH (attachment, &core->attachments, struct attachment, node) {
        on_server++;
        of_tenant += text_equal(attachment->session.tenant, session->tenant);
        if (text_equal(attachment->session.sandbox_id, session->sandbox_id)) {
            in_sandbox++;
            streams += streams_of(&attachment->session);
        }
    }
    if (streams > ATTACHED_STREAMS_MAX)
        return FAIL(error, ERROR_BUSY, "%zu clients are attached to this sandbox already",
                    in_sandbox);
    if (on_server >= ATTACHMENTS_MAX - (of_tenant < ATTACHMENTS_FEW ? 0 : ATTACHMENTS_RESERVED))
        return FAIL(error, ERROR_BUSY, "this server has no room for another attached client");
    return 0;
}

/* The store hears of a start before the guest does. */
static int record_attach(struct store *store, struct session_record *session, struct error *error)
{
    session->attach_count++;
    session->updated_ms = clock_wall_ms();
    if (session->state == SESSION_PENDING) {
        session->state = SESSION_ATTACHING;
        session->first_attached_ms = session->updated_ms;
    }
    return store_update_session(store, session, error);
}

struct attachment *attachment_open(struct core *core, const struct attachment_request *request,
                                   const struct attachment_handler *handler, void *owner,
                                   struct error *error)
{
    const struct session_record *session = request->session;

    struct sandbox *sandbox = sandbox_find(core, session->tenant, session->sandbox_id, error);
    if (!sandbox || sandbox_use(sandbox, ACTIVITY_COMMAND, error) < 0 ||
        take_over(core, session, error) < 0 || make_room(core, session, error) < 0)
        return NULL;

    AUTO_FREE struct attachment *attachment = NEW(struct attachment);
    *attachment = (struct attachment){
        .core = core,
        .session = *session,
        .handler = handler,
        .owner = owner,
        .can_send_input = request->can_send_input,
        .wanted_cursor = request->after,
    };
    if (record_attach(core->store, &attachment->session, error) < 0 ||
        connect_to_process(attachment, sandbox, error) < 0)
        return NULL;
    list_append(&core->attachments, &attachment->node);
    return TAKE(attachment);
}

static struct attachment *new_without_session(struct sandbox *sandbox,
                                              const struct attachment_handler *handler, void *owner,
                                              struct error *error)
{
    AUTO_FREE struct attachment *attachment = NEW(struct attachment);
    struct session_record *session = &attachment->session;

    *attachment = (struct attachment){.core = sandbox->core, .handler = handler, .owner = owner};
    text_copy(session->tenant, sizeof(session->tenant), sandbox->record.tenant);
    text_copy(session->sandbox_id, sizeof(session->sandbox_id), sandbox->record.id);
    return make_room(sandbox->core, session, error) < 0 ? NULL : TAKE(attachment);
}

struct attachment *attachment_spawn(struct sandbox *sandbox, const struct direct_command *direct,
                                    const struct attachment_handler *handler, void *owner,
                                    struct error *error)
{
    AUTO_FREE struct attachment *attachment = new_without_session(sandbox, handler, owner, error);
    char id[ID_SIZE];

    if (!attachment)
        return NULL;
    id_generate(id, direct->command.columns ? TERMINAL_ID_PREFIX : PROCESS_ID_PREFIX);

    struct message request = spawn_request(sandbox, id, &direct->command);
    request.spawn.user = direct->command.user ? direct->command.user : sandbox->record.user;
    request.spawn.tag = direct->tag;
    request.spawn.listed_variable_count = (uint32_t)json_object_size(direct->command.env);
    attachment->is_spawning = true;
    if (send_spawn(attachment, sandbox, &request, direct, error) < 0)
        return NULL;
    list_append(&sandbox->core->attachments, &attachment->node);
    return TAKE(attachment);
}

struct attachment *attachment_join(struct sandbox *sandbox, struct process_selector process,
                                   const struct attachment_handler *handler, void *owner,
                                   struct error *error)
{
    AUTO_FREE struct attachment *attachment = new_without_session(sandbox, handler, owner, error);
    struct message request = {MESSAGE_ATTACH, .attach = {process, ATTACH_FROM_NOW}};

    if (!attachment)
        return NULL;
    attachment->stream = sandbox_open_stream(sandbox, &request, &guest_handler, attachment, error);
    if (!attachment->stream)
        return NULL;
    list_append(&sandbox->core->attachments, &attachment->node);
    return TAKE(attachment);
}

bool attachment_has_terminal(const struct attachment *attachment)
{
    return attachment->has_terminal;
}

void attachment_pause(struct attachment *attachment)
{
    guest_stream_pause(attachment->stream);
}

void attachment_resume(struct attachment *attachment)
{
    guest_stream_resume(attachment->stream);
}
