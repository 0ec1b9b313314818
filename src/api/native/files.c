/* Looking at a guest's files, and moving their content as raw bytes. */
#include <sys/stat.h>

#include "api/common/fields.h"
#include "api/common/inquiry.h"
#include "api/native/file_fields.h"
#include "api/native/routes.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define READ_LENGTH_MAX MIB(16)
#define LISTED_ENTRIES_MAX 10000

static const char *type_name(uint32_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "other";
}

static json_t *entry_to_json(const struct message *reply)
{
    const char *path = reply->entry.path;
    const char *name = strrchr(path, '/') + 1;
    uint32_t mode = reply->entry.mode;
    char modified_at[TIMESTAMP_SIZE];

    clock_format(modified_at, reply->entry.modified_ms);
    return json_pack("{so so ss so si ss so so so so}", "path", json_text(path), "name",
                     json_text(name[0] ? name : "/"), "file_type", type_name(mode), "size_bytes",
                     json_unsigned(reply->entry.size), "mode", (int)(mode & ALLPERMS),
                     "modified_at", modified_at, "owner_uid", json_unsigned(reply->entry.uid),
                     "owner_gid", json_unsigned(reply->entry.gid), "symlink_target",
                     json_text(S_ISLNK(mode) ? reply->entry.target : NULL), "link_count",
                     json_unsigned(reply->entry.links));
}

static int reply_with_entry(struct inquiry *inquiry, const struct message *reply,
                            UNUSED struct error *error)
{
    return call_reply(inquiry->call, 200, json_pack("{so}", "entry", entry_to_json(reply)));
}

static int stat_file(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {reply_with_entry};
    struct message request = {MESSAGE_FILE_STAT};

    if (file_request_read(call, "path", &request, error) < 0)
        return -1;
    return inquiry_start(call, &request, &handler, error);
}

static int gather_entry(struct inquiry *inquiry, const struct message *reply, struct error *error)
{
    return gathered_add_item(&inquiry->gathered, inquiry->call->tenant, entry_to_json(reply),
                             error);
}

static void reply_with_entries(struct inquiry *inquiry)
{
    AUTO_FREE char *text = xprintf("{\"entries\":[%s]}", buffer_text(&inquiry->gathered.bytes));

    http_reply(inquiry->call->exchange, 200, "application/json", span_of_text(text));
}

static int list_files(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {gather_entry, reply_with_entries};
    struct message request = {MESSAGE_FILE_LIST, .file.entries_max = LISTED_ENTRIES_MAX};
    int64_t depth = 1;

    if (file_request_read(call, "path", &request, error) < 0 ||
        field_integer(call->body, "depth", 1, UINT32_MAX, &depth, error) < 0)
        return -1;
    request.file.depth = (uint32_t)depth;
    return inquiry_start(call, &request, &handler, error);
}

/* The reply starts with the first bytes, so that a file that cannot be read still gets a status. */
static int stream_content(struct inquiry *inquiry, const struct message *reply,
                          UNUSED struct error *error)
{
    if (reply->type == MESSAGE_DATA)
        inquiry_stream(inquiry, reply->data);
    return 0;
}

static void end_content(struct inquiry *inquiry)
{
    inquiry_stream(inquiry, span_of("", 0));
    http_stream_end(inquiry->call->exchange);
}

static const struct inquiry_handler content_handler = {stream_content, end_content};

static int read_file(struct call *call, struct error *error)
{
    struct message request = {MESSAGE_FILE_READ};
    int64_t offset = 0;
    int64_t length = 0;

    if (file_request_read(call, "path", &request, error) < 0 ||
        field_require(call->body, "length", error) < 0 ||
        field_integer(call->body, "length", 0, READ_LENGTH_MAX, &length, error) < 0 ||
        field_integer(call->body, "offset", 0, INT64_MAX, &offset, error) < 0)
        return -1;
    request.file.offset = (uint64_t)offset;
    request.file.length = (uint64_t)length;
    return inquiry_start(call, &request, &content_handler, error);
}

static int download(struct call *call, struct error *error)
{
    bool is_head = text_equal(http_request_head(call->exchange)->method, "HEAD");
    struct message request = {MESSAGE_FILE_READ, .file.length = is_head ? 0 : UINT64_MAX};

    if (file_request_read_query(call, &request, error) < 0)
        return -1;
    return inquiry_start(call, &request, &content_handler, error);
}

static void reply_with_size(struct inquiry *inquiry)
{
    call_reply(inquiry->call, 200,
               json_pack("{so}", "bytes_written", json_unsigned(inquiry->body_bytes)));
}

static int upload(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {.on_success = reply_with_size,
                                                   .sends_body = true};
    const char *encoding = call_header(call, "Content-Encoding");
    struct message request = {MESSAGE_FILE_WRITE};

    if (encoding && strcasecmp(encoding, "identity") != 0)
        return FAIL(error, ERROR_MEDIA_TYPE, "send the file's own bytes, with no Content-Encoding");
    if (file_request_read_query(call, &request, error) < 0)
        return -1;
    return inquiry_start(call, &request, &handler, error);
}

const struct route file_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/files", download},
    {"PUT", "/v1/sandboxes/{sandbox_id}/files", upload},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:stat", stat_file, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:list", list_files, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:read", read_file, BODY_JSON},
    {0},
};
