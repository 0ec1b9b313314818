/*
 * POST /files. The files of a body go to the guest as one batch, no faster than it takes them. Each
 * appears once it is whole. After a failure those before it stay, and no other has been touched.
 */
#include "api/common/gathered.h"
#include "api/e2b/file_entry.h"
#include "api/e2b/file_fields.h"
#include "api/e2b/files.h"
#include "api/e2b/upload_body.h"
#include "base/memory.h"
#include "core/query.h"

#define UPLOAD_FILES_MAX 10000

struct upload {
    struct call *call;
    const char *path; /* of the query, or "" */
    struct buffer metadata;
    struct upload_body body;
    json_t *paths_seen; /* a set of their digests */

    struct query *query;
    bool is_in_file;
    bool has_sent_all;
    size_t files_sent;
    size_t files_written;
    struct gathered written;
    /* The body's fault, if its code is not 0. It is told once the files before it are written. */
    struct error fault;
};

static int note_path(struct upload *upload, const char *path, struct error *error)
{
    char digest[SHA256_HEX_SIZE];

    if (upload->files_sent == UPLOAD_FILES_MAX)
        return FAIL(error, ERROR_INVALID, "one upload holds at most %d files", UPLOAD_FILES_MAX);
    sha256_hex(digest, span_of_text(path));
    if (json_object_get(upload->paths_seen, digest))
        return FAIL(error, ERROR_INVALID, "the upload has more than one file for the path %s",
                    path);
    json_object_set_new(upload->paths_seen, digest, json_true());
    return 0;
}

/* These return 1 while the guest has room for more, and 0 once it has none. */

static int begin_file(struct upload *upload, struct error *error)
{
    const char *given = *upload->path ? upload->path : upload->body.form.filename;
    struct message request = {MESSAGE_FILE_WRITE,
                              .file = {.detailed = true,
                                       .mode = FILE_MODE_DEFAULT,
                                       .in_place = true,
                                       .metadata = buffer_span(&upload->metadata),
                                       .parents = true}};

    if (!given || !*given)
        return FAIL(error, ERROR_INVALID,
                    "give the file's path in the query's `path`, or as its part's filename");
    if (e2b_path_parse(given, &request.file.path, error) < 0 ||
        note_path(upload, request.file.path, error) < 0)
        return -1;
    upload->is_in_file = true;
    return query_write_message(upload->query, &request);
}

static int end_file(struct upload *upload)
{
    upload->is_in_file = false;
    upload->files_sent++;
    return query_write_message(upload->query, &(struct message){MESSAGE_END});
}

static int end_batch(struct upload *upload)
{
    /* Anything but END makes the agent drop the file. */
    if (upload->is_in_file)
        query_write_message(upload->query, &(struct message){MESSAGE_OK});
    query_write_end(upload->query);
    upload->has_sent_all = true;
    return 0;
}

static int pass_on(struct upload *upload, enum upload_event event, struct span content,
                   struct error *error)
{
    switch (event) {
    case UPLOAD_FILE_BEGINS:
        return begin_file(upload, error);
    case UPLOAD_CONTENT:
        return query_write(upload->query, content);
    case UPLOAD_FILE_ENDS:
        return end_file(upload);
    case UPLOAD_DONE:
        return end_batch(upload);
    default:
        return -1;
    }
}

static void advance(void *context)
{
    struct upload *upload = context;
    struct span content = {0};
    struct error error;
    int result = upload->query && !upload->has_sent_all;

    while (result > 0) {
        enum upload_event event = upload_body_next(&upload->body, &content, &error);

        if (event == UPLOAD_NEEDS_INPUT) {
            http_body_resume(upload->call->exchange);
            return;
        }
        result = pass_on(upload, event, content, &error);
    }
    http_body_pause(upload->call->exchange);
    if (result < 0) {
        upload->fault = error;
        end_batch(upload);
    }
}

static void on_body(void *context, struct span content)
{
    struct upload *upload = context;

    upload_body_add(&upload->body, content);
    advance(upload);
}

static void on_body_end(void *context)
{
    struct upload *upload = context;

    upload_body_end(&upload->body);
    advance(upload);
}

static void on_written(void *owner, const struct message *reply)
{
    struct upload *upload = owner;
    struct error error;

    upload->files_written++;
    if (gathered_add_item(&upload->written, upload->call->tenant,
                          e2b_written_to_json(&reply->entry), &error) < 0) {
        query_cancel(TAKE(upload->query));
        call_fail(upload->call, &error);
    }
}

static void reply_with_files(struct upload *upload)
{
    AUTO_FREE char *text = xprintf("[%s]", buffer_text(&upload->written.bytes));

    http_reply(upload->call->exchange, 200, "application/json", span_of_text(text));
}

static void on_done(void *owner, const struct error *error)
{
    struct upload *upload = owner;
    bool has_written_all = upload->files_written >= upload->files_sent;
    struct error blame;

    upload->query = NULL;
    if (upload->fault.code && has_written_all) {
        call_fail(upload->call, &upload->fault);
    } else if (error) {
        call_fail(upload->call, error);
    } else if (!has_written_all) {
        guest_blame(&blame);
        call_fail(upload->call, &blame);
    } else {
        reply_with_files(upload);
    }
}

static void on_close(void *context)
{
    struct upload *upload = context;

    query_cancel(upload->query);
    buffer_release(&upload->metadata);
    upload_body_release(&upload->body);
    json_decref(upload->paths_seen);
    gathered_release(&upload->written);
    free(upload);
}

int e2b_upload(struct call *call, const char *user, const char *path, struct error *error)
{
    static const struct query_handler handler = {on_written, advance, on_done};
    static const struct call_watcher watcher = {
        .on_body = on_body,
        .on_body_end = on_body_end,
        .on_close = on_close,
    };
    const struct message request = {MESSAGE_FILE_BATCH,
                                    .file = {user, .privileged = true, .detailed = true}};

    struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox)
        return -1;

    struct upload *upload = NEW(struct upload);
    upload->call = call;
    upload->path = path;
    upload->paths_seen = json_object();
    call_watch(call, &watcher, upload);
    if (e2b_metadata_parse(http_request_head(call->exchange), &upload->metadata, error) < 0 ||
        upload_body_init(&upload->body, call_header(call, "Content-Type"),
                         call_header(call, "Content-Encoding"), error) < 0)
        return -1;
    upload->query = query_start(sandbox, &request, &handler, upload, error);
    if (!upload->query)
        return -1;
    advance(upload);
    return 0;
}
