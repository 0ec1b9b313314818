#include "proto/message.h"

#include <signal.h>

#define FIELD(member) WIRE_FIELD(struct message, member)
#define ACTOR_FIELDS FIELD(file.user), FIELD(file.privileged), FIELD(file.detailed)
#define FILE_FIELDS ACTOR_FIELDS, FIELD(file.path)
#define WATCH_FIELDS FILE_FIELDS, FIELD(file.recursive), FIELD(file.allows_remote)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SELECTOR_FIELDS(member) FIELD(member.id), FIELD(member.tag), FIELD(member.pid)
#define ENTRY_FIELDS(entry)                                                                        \
    FIELD(entry.path), FIELD(entry.target), FIELD(entry.mode), FIELD(entry.uid), FIELD(entry.gid), \
        FIELD(entry.links), FIELD(entry.size), FIELD(entry.modified_ms), FIELD(entry.owner),       \
        FIELD(entry.group), FIELD(entry.final_path), FIELD(entry.final_mode),                      \
        FIELD(entry.metadata)
// NOLINTEND(bugprone-macro-parentheses)

#define FIRST_GUEST_REQUEST MESSAGE_PING
#define FIRST_KEEPER_REQUEST MESSAGE_WATCH
#define PERMISSION_BITS 07777

static const struct wire_layout layouts[UINT8_MAX + 1] = {
    [MESSAGE_DATA] = {true, {FIELD(data)}},
    [MESSAGE_END] = {.defined = true},

    [MESSAGE_OK] = {.defined = true},
    [MESSAGE_ERROR] = {true, {FIELD(error.code), FIELD(error.text)}},
    [MESSAGE_STARTED] = {true, {FIELD(started.pid), FIELD(started.is_terminal)}},
    [MESSAGE_OUTPUT] = {true,
                        {FIELD(output.sequence), FIELD(output.is_stderr), FIELD(output.bytes)}},
    [MESSAGE_GAP] = {true, {FIELD(gap.after)}},
    [MESSAGE_EXITED] = {true, {FIELD(exited.status), FIELD(exited.code)}},
    [MESSAGE_PROCESS] = {true,
                         {FIELD(process.id), FIELD(process.pid), FIELD(process.status),
                          FIELD(process.code), FIELD(process.signal), FIELD(process.ended_ms),
                          FIELD(process.user), FIELD(process.cwd), FIELD(process.tag),
                          FIELD(process.argument_count), FIELD(process.strings_size)}},
    [MESSAGE_ENTRY] = {true, {ENTRY_FIELDS(entry)}},
    [MESSAGE_CHANGE] = {true, {FIELD(change.kind), FIELD(change.name), ENTRY_FIELDS(change.entry)}},
    [MESSAGE_USAGE] = {true,
                       {FIELD(usage.memory_total), FIELD(usage.memory_used), FIELD(usage.pids_max),
                        FIELD(usage.pids_used), FIELD(usage.cpu_us), FIELD(usage.network_sent),
                        FIELD(usage.network_received), FIELD(usage.memory_cached),
                        FIELD(usage.disk_total), FIELD(usage.disk_used)}},

    [MESSAGE_PING] = {.defined = true},
    [MESSAGE_QUIESCE] = {.defined = true},
    [MESSAGE_IDENTIFY] = {true,
                          {FIELD(identify.wall_ns), FIELD(identify.hostname),
                           FIELD(identify.machine_id), FIELD(identify.seed)}},
    [MESSAGE_SET_CLOCK] = {true, {FIELD(set_clock.wall_ns), FIELD(set_clock.seed)}},
    [MESSAGE_GET_USAGE] = {.defined = true},
    [MESSAGE_SPAWN] = {true,
                       {FIELD(spawn.id), FIELD(spawn.user), FIELD(spawn.cwd),
                        FIELD(spawn.argument_count), FIELD(spawn.open_stdin), FIELD(spawn.columns),
                        FIELD(spawn.rows), FIELD(spawn.timeout_ns), FIELD(spawn.tag),
                        FIELD(spawn.listed_variable_count)}},
    [MESSAGE_ATTACH] = {true, {SELECTOR_FIELDS(attach.process), FIELD(attach.after)}},
    [MESSAGE_STDIN] = {true, {SELECTOR_FIELDS(target)}},
    [MESSAGE_SIGNAL] = {true,
                        {SELECTOR_FIELDS(signal.process), FIELD(signal.number),
                         FIELD(signal.whole_tree), FIELD(signal.awaits_exit)}},
    [MESSAGE_RESIZE] = {true,
                        {SELECTOR_FIELDS(resize.process), FIELD(resize.columns),
                         FIELD(resize.rows)}},
    [MESSAGE_GET_PROCESS] = {true, {SELECTOR_FIELDS(target)}},
    [MESSAGE_PROCESSES] = {.defined = true},
    [MESSAGE_CONNECT] = {true, {FIELD(connect.port)}},
    [MESSAGE_FILE_STAT] = {true, {FILE_FIELDS}},
    [MESSAGE_FILE_LIST] = {true, {FILE_FIELDS, FIELD(file.depth), FIELD(file.entries_max)}},
    [MESSAGE_FILE_READ] = {true,
                           {FILE_FIELDS, FIELD(file.offset), FIELD(file.length),
                            FIELD(file.from_end)}},
    [MESSAGE_FILE_WRITE] = {true,
                            {FILE_FIELDS, FIELD(file.mode), FIELD(file.append), FIELD(file.parents),
                             FIELD(file.in_place), FIELD(file.metadata)}},
    [MESSAGE_FILE_MKDIR] = {true,
                            {FILE_FIELDS, FIELD(file.mode), FIELD(file.parents),
                             FIELD(file.exclusive)}},
    [MESSAGE_FILE_REMOVE] = {true, {FILE_FIELDS, FIELD(file.recursive)}},
    [MESSAGE_FILE_RENAME] = {true, {FILE_FIELDS, FIELD(file.other), FIELD(file.parents)}},
    [MESSAGE_FILE_SYMLINK] = {true, {FILE_FIELDS, FIELD(file.other), FIELD(file.parents)}},
    [MESSAGE_FILE_BATCH] = {true, {ACTOR_FIELDS}},
    [MESSAGE_FILE_SET_TIME] = {true, {FILE_FIELDS, FIELD(file.modified_ms)}},
    [MESSAGE_INPUT] = {true,
                       {SELECTOR_FIELDS(input.process), FIELD(input.is_for_terminal),
                        FIELD(input.closes)}},
    [MESSAGE_FILE_WATCH] = {true, {WATCH_FIELDS}},
    [MESSAGE_WATCHER_CREATE] = {true, {WATCH_FIELDS, FIELD(file.watcher)}},
    [MESSAGE_WATCHER_POLL] = {true, {FIELD(file.watcher)}},
    [MESSAGE_WATCHER_REMOVE] = {true, {FIELD(file.watcher)}},

    [MESSAGE_WATCH] = {.defined = true},
    [MESSAGE_PAUSE] = {.defined = true},
    [MESSAGE_RESUME] = {.defined = true},
    [MESSAGE_SAVE] = {.defined = true},
    [MESSAGE_RESET_CHANNEL] = {.defined = true},

    [MESSAGE_READY] = {true, {FIELD(ready.keeper_version), FIELD(ready.agent_version)}},
};

void message_encode(const struct message *message, struct buffer *to)
{
    buffer_append_u8(to, (uint8_t)message->type);
    wire_encode(&layouts[(uint8_t)message->type], message, to);
}

static bool is_exit(uint32_t status, uint32_t code)
{
    return status >= EXIT_STATUS_EXITED && status <= EXIT_STATUS_TIMED_OUT && code <= UINT8_MAX;
}

/* Sequence numbers become JSON numbers and SSE ids, which must be exact in a double. */
static bool is_sequence(uint64_t sequence)
{
    return sequence < UINT64_C(1) << 53;
}

static bool is_metadata(struct span metadata)
{
    const char *key;
    const char *value;

    if (metadata.length > FILE_METADATA_MAX)
        return false;
    while (metadata.length > 0) {
        if (!span_take_text(&metadata, &key) || !span_take_text(&metadata, &value))
            return false;
    }
    return true;
}

static bool is_entry(const struct file_entry *entry)
{
    return entry->path[0] == '/' && strlen(entry->path) < GUEST_PATH_MAX &&
           strlen(entry->target) < GUEST_PATH_MAX && strlen(entry->final_path) < GUEST_PATH_MAX &&
           strlen(entry->owner) < OWNER_NAME_SIZE && strlen(entry->group) < OWNER_NAME_SIZE &&
           entry->size <= INT64_MAX && is_metadata(entry->metadata);
}

static bool is_mode(uint32_t mode)
{
    return mode <= PERMISSION_BITS || mode == FILE_MODE_DEFAULT;
}

static bool is_in_range(const struct message *message)
{
    switch (message->type) {
    case MESSAGE_DATA:
        return message->data.length <= MESSAGE_DATA_MAX;
    case MESSAGE_ERROR:
        return message->error.code >= ERROR_INTERNAL && message->error.code < ERROR_CODE_END;
    case MESSAGE_OUTPUT:
        return is_sequence(message->output.sequence) &&
               message->output.bytes.length <= MESSAGE_DATA_MAX;
    case MESSAGE_GAP:
        return is_sequence(message->gap.after);
    case MESSAGE_EXITED:
        return is_exit(message->exited.status, message->exited.code);
    case MESSAGE_PROCESS:
        return strlen(message->process.id) <= PROCESS_ID_MAX && message->process.signal < NSIG &&
               message->process.strings_size <= SPAWN_STRINGS_MAX &&
               (message->process.status == 0 ||
                is_exit(message->process.status, message->process.code));
    case MESSAGE_ENTRY:
        return is_entry(&message->entry);
    case MESSAGE_CHANGE:
        return message->change.kind >= CHANGE_CREATED &&
               message->change.kind <= CHANGE_ATTRIBUTES &&
               strlen(message->change.name) < GUEST_PATH_MAX && is_entry(&message->change.entry);
    case MESSAGE_CONNECT:
        return message->connect.port > 0 && message->connect.port <= UINT16_MAX;
    case MESSAGE_IDENTIFY:
        return message->identify.seed.length == GUEST_SEED_SIZE;
    case MESSAGE_SET_CLOCK:
        return message->set_clock.seed.length == 0 ||
               message->set_clock.seed.length == GUEST_SEED_SIZE;
    case MESSAGE_FILE_WRITE:
        return is_mode(message->file.mode) && is_metadata(message->file.metadata);
    case MESSAGE_FILE_MKDIR:
        return is_mode(message->file.mode);
    case MESSAGE_FILE_SET_TIME:
        return message->file.modified_ms >= 0;
    case MESSAGE_WATCHER_CREATE:
        return message->file.watcher[0] && strlen(message->file.watcher) < WATCHER_ID_SIZE;
    default:
        return true;
    }
}

bool message_decode(struct span from, struct message *message)
{
    uint8_t type;

    if (from.length > MESSAGE_SIZE_MAX || !span_take_u8(&from, &type))
        return false;
    memset(message, 0, sizeof(*message));
    message->type = type;
    return wire_decode(&layouts[type], from, message) && is_in_range(message);
}

bool message_may_come_from_guest(enum message_type type)
{
    return type < FIRST_GUEST_REQUEST;
}

bool message_is_guest_request(enum message_type type)
{
    return type >= FIRST_GUEST_REQUEST && type < FIRST_KEEPER_REQUEST;
}

struct message message_from_error(const struct error *error)
{
    return (struct message){MESSAGE_ERROR, .error = {error->code, error->message}};
}

void message_to_error(const struct message *message, struct error *error)
{
    CHECK(message->type == MESSAGE_ERROR);
    error_set(error, message->error.code, "%s", message->error.text);
}
