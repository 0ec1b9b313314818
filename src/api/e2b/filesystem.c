/*
 * The service filesystem.Filesystem. Each call is one query to the guest. As on E2B, it acts with
 * root's permissions: the user only chooses the home directory, and who owns what is made.
 */
#include "api/common/fields.h"
#include "api/common/gathered.h"
#include "api/e2b/connect.h"
#include "api/e2b/file_entry.h"
#include "api/e2b/file_fields.h"
#include "base/memory.h"
#include "core/query.h"

#define LISTED_ENTRIES_MAX 100000
#define WATCHER_ID_PREFIX "wch_"

_Static_assert(ID_SIZE <= WATCHER_ID_SIZE, "a message must hold a watcher's id");

struct errand {
    struct rpc *rpc;
    struct query *query;
    /* The guest's replies, which become the value of `member`: an array, or the only one. */
    struct gathered replies;
    const char *member;
    enum message_type type;
    char watcher[ID_SIZE]; /* the one that it creates */
};

/* The guest's answer. */

static void pass_on_change(struct errand *errand, const struct message *reply)
{
    json_t *event = reply->type == MESSAGE_CHANGE
                        ? json_pack("{so}", "filesystem", e2b_change_to_json(reply))
                        : json_pack("{s{}}", "start");

    if (!rpc_send(errand->rpc, event))
        query_pause(errand->query);
}

static json_t *reply_to_json(const struct errand *errand, const struct message *reply)
{
    if (errand->type == MESSAGE_WATCHER_CREATE)
        return json_string(errand->watcher);
    return reply->type == MESSAGE_CHANGE ? e2b_change_to_json(reply)
                                         : e2b_entry_to_json(&reply->entry);
}

static void on_reply(void *owner, const struct message *reply)
{
    struct errand *errand = owner;
    struct error error;

    if (errand->type == MESSAGE_FILE_WATCH) {
        pass_on_change(errand, reply);
    } else if (gathered_add_item(&errand->replies, errand->rpc->call->tenant,
                                 reply_to_json(errand, reply), &error) < 0) {
        query_cancel(TAKE(errand->query));
        rpc_fail(errand->rpc, &error);
    }
}

static void reply_with_member(struct errand *errand)
{
    bool is_array = errand->type == MESSAGE_FILE_LIST || errand->type == MESSAGE_WATCHER_POLL;
    AUTO_FREE char *text = xprintf(is_array ? "{\"%s\":[%s]}" : "{\"%s\":%s}", errand->member,
                                   buffer_text(&errand->replies.bytes));

    rpc_reply_text(errand->rpc, span_of_text(text));
}

static void on_done(void *owner, const struct error *error)
{
    struct errand *errand = owner;

    errand->query = NULL;
    if (error && !(errand->type == MESSAGE_FILE_REMOVE && error->code == ERROR_NOT_FOUND))
        rpc_fail(errand->rpc, error);
    else if (errand->member)
        reply_with_member(errand);
    else
        rpc_reply(errand->rpc, NULL);
}

static void on_client_drain(void *context)
{
    struct errand *errand = context;

    if (errand->query)
        query_resume(errand->query);
}

static void on_close(void *context)
{
    struct errand *errand = context;

    query_cancel(errand->query);
    gathered_release(&errand->replies);
    free(errand);
}

/* `member` is NULL for a reply that has none. */
static int ask(struct rpc *rpc, struct message request, const char *member, struct error *error)
{
    static const struct query_handler handler = {.on_reply = on_reply, .on_done = on_done};
    static const struct rpc_watcher watcher = {on_client_drain, on_close};

    struct sandbox *sandbox = rpc_sandbox(rpc, error);
    if (!sandbox)
        return -1;

    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){.rpc = rpc, .member = member, .type = request.type};
    rpc_watch(rpc, &watcher, errand);
    if (request.type == MESSAGE_WATCHER_CREATE) {
        id_generate(errand->watcher, WATCHER_ID_PREFIX);
        request.file.watcher = errand->watcher;
    }
    request.file.user = rpc->user;
    request.file.privileged = true;
    errand->query = query_start(sandbox, &request, &handler, errand, error);
    return errand->query ? 0 : -1;
}

/* The methods. */

static int read_path(struct rpc *rpc, const char *field, const char **path, struct error *error)
{
    const char *given = "";

    if (field_text(rpc->request, field, 0, SIZE_MAX, &given, error) < 0)
        return -1;
    return e2b_path_parse(given, path, error);
}

/* An empty path means the home directory, which nobody wants to lose to an unset variable. */
static int require_path(struct rpc *rpc, const char *field, const char **path, struct error *error)
{
    if (json_string_length(field_get(rpc->request, field)) == 0)
        return FAIL_FIELD(error, ERROR_INVALID, field, "must be a path that is not empty");
    return read_path(rpc, field, path, error);
}

static int stat_file(struct rpc *rpc, struct error *error)
{
    struct message request = {MESSAGE_FILE_STAT, .file.detailed = true};

    if (read_path(rpc, "path", &request.file.path, error) < 0)
        return -1;
    return ask(rpc, request, "entry", error);
}

static int make_directory(struct rpc *rpc, struct error *error)
{
    struct message request = {
        MESSAGE_FILE_MKDIR,
        .file = {.detailed = true, .mode = FILE_MODE_DEFAULT, .parents = true, .exclusive = true}};

    if (read_path(rpc, "path", &request.file.path, error) < 0)
        return -1;
    return ask(rpc, request, "entry", error);
}

static int move_file(struct rpc *rpc, struct error *error)
{
    struct message request = {MESSAGE_FILE_RENAME, .file = {.detailed = true, .parents = true}};

    if (require_path(rpc, "source", &request.file.path, error) < 0 ||
        require_path(rpc, "destination", &request.file.other, error) < 0)
        return -1;
    return ask(rpc, request, "entry", error);
}

static int list_directory(struct rpc *rpc, struct error *error)
{
    struct message request = {MESSAGE_FILE_LIST,
                              .file = {.detailed = true, .entries_max = LISTED_ENTRIES_MAX}};
    int64_t depth = 0;

    if (read_path(rpc, "path", &request.file.path, error) < 0 ||
        field_integer(rpc->request, "depth", 0, UINT32_MAX, &depth, error) < 0)
        return -1;
    request.file.depth = (uint32_t)GREATER(depth, 1);
    return ask(rpc, request, "entries", error);
}

static int remove_file(struct rpc *rpc, struct error *error)
{
    struct message request = {MESSAGE_FILE_REMOVE, .file.recursive = true};

    if (require_path(rpc, "path", &request.file.path, error) < 0)
        return -1;
    return ask(rpc, request, NULL, error);
}

static int watch(struct rpc *rpc, enum message_type type, const char *member, struct error *error)
{
    struct message request = {type};

    if (read_path(rpc, "path", &request.file.path, error) < 0 ||
        field_boolean(rpc->request, "recursive", &request.file.recursive, error) < 0 ||
        field_boolean(rpc->request, "includeEntry", &request.file.detailed, error) < 0 ||
        field_boolean(rpc->request, "allowNetworkMounts", &request.file.allows_remote, error) < 0)
        return -1;
    return ask(rpc, request, member, error);
}

static int watch_directory(struct rpc *rpc, struct error *error)
{
    return watch(rpc, MESSAGE_FILE_WATCH, NULL, error);
}

static int create_watcher(struct rpc *rpc, struct error *error)
{
    return watch(rpc, MESSAGE_WATCHER_CREATE, "watcherId", error);
}

static int ask_watcher(struct rpc *rpc, enum message_type type, const char *member,
                       struct error *error)
{
    struct message request = {type};

    if (field_require(rpc->request, "watcherId", error) < 0 ||
        field_text(rpc->request, "watcherId", 1, WATCHER_ID_SIZE - 1, &request.file.watcher,
                   error) < 0)
        return -1;
    return ask(rpc, request, member, error);
}

static int poll_watcher(struct rpc *rpc, struct error *error)
{
    return ask_watcher(rpc, MESSAGE_WATCHER_POLL, "events", error);
}

static int remove_watcher(struct rpc *rpc, struct error *error)
{
    return ask_watcher(rpc, MESSAGE_WATCHER_REMOVE, NULL, error);
}

static int serve(struct call *call, struct error *error)
{
    static const struct rpc_method methods[] = {
        {"Stat", stat_file},
        {"MakeDir", make_directory},
        {"Move", move_file},
        {"ListDir", list_directory},
        {"Remove", remove_file},
        {"WatchDir", watch_directory, "{\"keepalive\":{}}"},
        {"CreateWatcher", create_watcher},
        {"GetWatcherEvents", poll_watcher},
        {"RemoveWatcher", remove_watcher},
        {0},
    };

    return rpc_dispatch(call, methods, error);
}

const struct route envd_filesystem_routes[] = {
    {"POST", "/filesystem.Filesystem/{method}", serve, BODY_BYTES},
    {0},
};
