/* The tools that read, write and list files, as the sandbox's user. */
#include <inttypes.h>
#include <sys/stat.h>

#include "api/common/fields.h"
#include "api/common/gathered.h"
#include "api/mcp/content.h"
#include "api/mcp/tools.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/query.h"

#define PAGE_MAX KIB(32)
#define WRITE_MAX MIB(4)
#define LISTED_ENTRIES_MAX 10000
#define DEPTH_MAX 10
#define TIMEOUT_S 180

struct file_work {
    struct task *task;
    struct query *query;
    uint64_t size;
    struct gathered content;
    struct excerpt listing;
};

static void release_file_work(void *context)
{
    struct file_work *work = context;

    query_cancel(work->query);
    gathered_release(&work->content);
    excerpt_release(&work->listing);
    free(work);
}

static struct query *ask(struct task *task, struct message request,
                         const struct query_handler *handler, struct error *error)
{
    struct sandbox *sandbox = task_sandbox(task, error);
    if (!sandbox)
        return NULL;

    request.file.path = path_without_tilde(task_text(task, "path", ""));
    request.file.user = sandbox->record.user;

    struct file_work *work = NEW(struct file_work);
    work->task = task;
    task->work = work;
    task->release_work = release_file_work;
    task_set_deadline(task, TIMEOUT_S);
    return work->query = query_start(sandbox, &request, handler, work, error);
}

/* Forgets the query, and fails the task if there is an error. */
static bool has_succeeded(struct file_work *work, const struct error *error)
{
    work->query = NULL;
    if (error)
        task_fail(work->task, error);
    return !error;
}

/* Reading. */

static bool is_image(const struct file_work *work)
{
    return task_integer(work->task, "offset") == 0 &&
           content_image_type(buffer_span(&work->content.bytes));
}

/* Notices have a block of their own, so that the first holds nothing but the file's text. */
static json_t *page_to_content(const struct file_work *work, struct span bytes)
{
    struct span page =
        bytes.length > PAGE_MAX ? content_whole_characters(span_of(bytes.data, PAGE_MAX)) : bytes;
    uint64_t next = (uint64_t)task_integer(work->task, "offset") + page.length;
    AUTO_BUFFER struct buffer notices = {0};
    json_t *content = json_array();

    if (page.length > 0)
        json_array_append_new(content, content_text(page));
    else
        buffer_printf(&notices, "[nothing to read: the file has %" PRIu64 " bytes]", work->size);
    if (!text_is_utf8(page))
        buffer_printf(&notices, "[bytes that are not UTF-8 are shown as ?]");
    if (page.length < bytes.length)
        buffer_printf(&notices,
                      "[cut: the file has %" PRIu64 " bytes; go on at offset %" PRIu64 "]",
                      work->size, next);
    if (notices.length > 0)
        json_array_append_new(content, content_text(buffer_span(&notices)));
    return content;
}

static int reply_with_file(const struct file_work *work, struct error *error)
{
    struct span bytes = buffer_span(&work->content.bytes);

    if (is_image(work) && bytes.length > IMAGE_MAX)
        return FAIL(error, ERROR_INVALID, "the image has more than %zu bytes; scale it down",
                    IMAGE_MAX);
    if (!is_image(work) && bytes.length > 0 && memchr(bytes.data, '\0', bytes.length))
        return FAIL(error, ERROR_INVALID,
                    "these %" PRIu64 " bytes are neither text nor an image; use run_command",
                    work->size);
    task_reply(work->task,
               is_image(work) ? json_pack("[o]", content_image(bytes))
                              : page_to_content(work, bytes),
               false);
    return 0;
}

static void on_read(void *owner, const struct error *error)
{
    struct file_work *work = owner;
    struct error unfit;

    if (has_succeeded(work, error) && reply_with_file(work, &unfit) < 0)
        task_fail(work->task, &unfit);
}

static void on_content(void *owner, const struct message *reply)
{
    struct file_work *work = owner;
    struct error error;

    if (reply->type == MESSAGE_ENTRY) {
        work->size = reply->entry.size;
        return;
    }

    bool has_failed =
        gathered_add(&work->content, work->task->call->tenant, reply->data, &error) < 0;
    if (has_failed || (!is_image(work) && work->content.bytes.length > PAGE_MAX)) {
        query_cancel(work->query);
        on_read(work, has_failed ? &error : NULL);
    }
}

static int read_file(struct task *task, struct error *error)
{
    static const struct query_handler handler = {on_content, .on_done = on_read};
    const struct message request = {
        MESSAGE_FILE_READ,
        .file = {.offset = (uint64_t)task_integer(task, "offset"), .length = IMAGE_MAX + 1},
    };

    return ask(task, request, &handler, error) ? 0 : -1;
}

/* Writing. */

static void on_written(void *owner, const struct error *error)
{
    struct file_work *work = owner;

    if (has_succeeded(work, error))
        task_reply_text(work->task, "Wrote %zu bytes.",
                        strlen(task_text(work->task, "content", "")));
}

static int write_file(struct task *task, struct error *error)
{
    static const struct query_handler handler = {.on_done = on_written};
    const struct message request = {MESSAGE_FILE_WRITE,
                                    .file = {.mode = FILE_MODE_DEFAULT, .parents = true}};

    struct query *query = ask(task, request, &handler, error);
    if (!query)
        return -1;
    query_write(query, span_of_text(task_text(task, "content", "")));
    query_write_end(query);
    return 0;
}

/* Listing. */

static char *describe_entry(const struct file_entry *entry)
{
    if (S_ISDIR(entry->mode))
        return xprintf("%s/", entry->path);
    if (S_ISLNK(entry->mode))
        return xprintf("%s -> %s", entry->path, entry->target);
    return xprintf("%s (%" PRIu64 " bytes)", entry->path, entry->size);
}

static void on_entry(void *owner, const struct message *reply)
{
    struct file_work *work = owner;
    AUTO_FREE char *line = describe_entry(&reply->entry);

    text_make_printable(line);
    excerpt_add(&work->listing, span_of_text(line));
    excerpt_add(&work->listing, span_of_text("\n"));
}

static void on_listed(void *owner, const struct error *error)
{
    struct file_work *work = owner;
    AUTO_BUFFER struct buffer text = {0};

    if (!has_succeeded(work, error))
        return;
    excerpt_write(&work->listing, &text);
    if (text.length == 0)
        buffer_printf(&text, "[the directory is empty]");
    task_reply(work->task, json_pack("[o]", content_text(buffer_span(&text))), false);
}

static int list_files(struct task *task, struct error *error)
{
    static const struct query_handler handler = {on_entry, .on_done = on_listed};
    const struct message request = {
        MESSAGE_FILE_LIST,
        .file = {.depth = (uint32_t)task_integer(task, "depth"), .entries_max = LISTED_ENTRIES_MAX},
    };

    return ask(task, request, &handler, error) ? 0 : -1;
}

// clang-format off
#define PATH_PARAMETER \
    {"path", "Absolute, or from the home directory.", PARAMETER_TEXT, true, 1, GUEST_PATH_MAX - 1}
// clang-format on

const struct tool file_tools[] = {
    {
        "read_file",
        "Read a file",
        read_file,
        "Read a text file in a sandbox, or look at a PNG, JPEG, GIF or WebP image. Long text comes "
        "in pages, with a notice that gives the next offset.",
        {SANDBOX_PARAMETER,
         PATH_PARAMETER,
         /* The largest integer that JavaScript keeps exactly. */
         {"offset", "The byte to start at.", PARAMETER_INTEGER, .max = (INT64_C(1) << 53) - 1}},
        .effect = TOOL_READS,
    },
    {
        "write_file",
        "Write a file",
        write_file,
        "Create or replace a text file in a sandbox. Missing directories are made.",
        {SANDBOX_PARAMETER,
         PATH_PARAMETER,
         {"content", "The whole text of the file.", PARAMETER_TEXT, true, 0, WRITE_MAX}},
        .effect = TOOL_DESTROYS,
    },
    {
        "list_files",
        "List a directory",
        list_files,
        "List a directory in a sandbox, with the size of each file. Directories end in a slash.",
        {SANDBOX_PARAMETER,
         {"path", "Absolute, or from the home directory, which is the default.", PARAMETER_TEXT,
          .max = GUEST_PATH_MAX - 1},
         {"depth", "How many levels to go down.", PARAMETER_INTEGER, .min = 1, DEPTH_MAX, 1}},
        .effect = TOOL_READS,
    },
    {0},
};
