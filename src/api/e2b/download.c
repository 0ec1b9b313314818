/*
 * GET /files. The reply promises the size that the file had when it was opened. Files in /proc and
 * /sys lie about theirs, so the first bytes are held back until they can be compared with it.
 */
#include <inttypes.h>

#include "api/common/inquiry.h"
#include "api/e2b/file_fields.h"
#include "api/e2b/files.h"
#include "base/memory.h"
#include "http/range.h"

#define HELD_BACK_MAX MESSAGE_DATA_MAX

/* We send no validator, so none in If-Range can match. */
static bool find_range(const struct call *call, struct http_range *range)
{
    const char *value = call_header(call, "Range");

    return value && !call_header(call, "If-Range") && http_range_parse(value, range);
}

static void name_the_file(struct call *call, const char *path)
{
    AUTO_BUFFER struct buffer value = {0};

    buffer_printf(&value, "attachment; filename*=UTF-8''");
    http_percent_encode(&value, strrchr(path, '/') + 1);
    http_reply_field(call->exchange, "Content-Disposition", buffer_text(&value));
}

static void start_range(struct inquiry *inquiry, struct http_range range, uint64_t size)
{
    bool fits = http_range_fit(&range, size);
    AUTO_FREE char *value = fits ? xprintf("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                                           range.offset + range.length - 1, size)
                                 : xprintf("bytes */%" PRIu64, size);
    struct error error;

    http_reply_field(inquiry->call->exchange, "Content-Range", value);
    if (fits) {
        inquiry_stream_start(inquiry, 206, (int64_t)range.length);
        return;
    }
    error_set(&error, ERROR_INVALID, "the range lies beyond the file's %" PRIu64 " bytes", size);
    call_fail_with_status(inquiry->call, 416, &error);
}

static void take_entry(struct inquiry *inquiry, const struct file_entry *entry)
{
    struct http_range range;

    inquiry->file_size = entry->size;
    http_reply_field(inquiry->call->exchange, "Accept-Ranges", "bytes");
    name_the_file(inquiry->call, entry->path);
    if (find_range(inquiry->call, &range))
        start_range(inquiry, range, entry->size);
}

static void send_held_back(struct inquiry *inquiry, int64_t length)
{
    inquiry_stream_start(inquiry, 200, length);
    inquiry_stream(inquiry, buffer_span(&inquiry->gathered.bytes));
    gathered_release(&inquiry->gathered);
}

static int take_reply(struct inquiry *inquiry, const struct message *reply, struct error *error)
{
    if (reply->type == MESSAGE_ENTRY) {
        take_entry(inquiry, &reply->entry);
        return 0;
    }
    if (inquiry->is_streaming) {
        inquiry_stream(inquiry, reply->data);
        return 0;
    }
    if (gathered_add(&inquiry->gathered, inquiry->call->tenant, reply->data, error) < 0)
        return -1;

    size_t held = inquiry->gathered.bytes.length;
    if (held > HELD_BACK_MAX)
        send_held_back(inquiry, inquiry->file_size >= held ? (int64_t)inquiry->file_size
                                                           : HTTP_LENGTH_UNKNOWN);
    return 0;
}

static void end_content(struct inquiry *inquiry)
{
    if (!inquiry->is_streaming)
        send_held_back(inquiry, (int64_t)inquiry->gathered.bytes.length);
    http_stream_end(inquiry->call->exchange);
}

int e2b_download(struct call *call, const char *user, const char *path, struct error *error)
{
    static const struct inquiry_handler handler = {take_reply, end_content};
    struct http_range range;

    if (!find_range(call, &range))
        range = (struct http_range){.length = UINT64_MAX};

    struct message request = {MESSAGE_FILE_READ,
                              .file = {user, .privileged = true, .offset = range.offset,
                                       .length = range.length, .from_end = range.from_end}};
    if (e2b_path_parse(path, &request.file.path, error) < 0)
        return -1;
    return inquiry_start(call, &request, &handler, error);
}
