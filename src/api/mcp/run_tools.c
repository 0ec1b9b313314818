/* The tools that run something. Code runs as a command too: that of cell.py. */
#include <inttypes.h>
#include <signal.h>

#include "api/common/fields.h"
#include "api/common/gathered.h"
#include "api/mcp/cell_program.h"
#include "api/mcp/content.h"
#include "api/mcp/tools.h"
#include "base/clock.h"
#include "base/memory.h"
#include "core/attachment.h"
#include "core/query.h"

/* Linux takes no argument of 128 KiB. */
#define SOURCE_MAX KIB(120)
/* Many hosts give up on a call after a minute. */
#define TIMEOUT_USUAL_S 50
#define TIMEOUT_MAX_S 3600
/* For a sandbox to wake, and to report the end. */
#define TIMEOUT_GRACE_S 120
#define IMAGES_MAX 8

#define PREFERRING_BASH "command -v bash >/dev/null && exec bash -c \"$0\"; exec sh -c \"$0\""

struct run_work {
    struct task *task;
    struct attachment *attachment;
    char tag[ID_SIZE];
    struct excerpt output;
    struct excerpt errors;

    /* A cell's standard error carries its images, each a line of base64. */
    bool is_cell;
    struct gathered image_lines;
    bool lacks_images;
};

static void on_started(UNUSED void *owner, UNUSED uint32_t pid)
{
}

static void on_output(void *owner, UNUSED uint64_t sequence, bool is_stderr, struct span bytes)
{
    struct run_work *work = owner;
    struct error error;

    if (!is_stderr || !work->is_cell)
        excerpt_add(is_stderr ? &work->errors : &work->output, bytes);
    else if (!work->lacks_images)
        work->lacks_images =
            gathered_add(&work->image_lines, work->task->call->tenant, bytes, &error) < 0;
}

/* What is not base64 is a complaint, as when the template has no Python. */
static json_t *take_images(struct run_work *work)
{
    struct span lines = buffer_span(&work->image_lines.bytes);
    json_t *images = json_array();
    struct span line;

    while (span_take_until(&lines, '\n', &line)) {
        AUTO_BUFFER struct buffer bytes = {0};

        if (!base64_decode(&bytes, line) || !content_image_type(buffer_span(&bytes)))
            excerpt_add(&work->errors, span_of(line.data, line.length + 1));
        else if (bytes.length > IMAGE_MAX || json_array_size(images) == IMAGES_MAX)
            work->lacks_images = true;
        else
            json_array_append_new(images, content_image(buffer_span(&bytes)));
    }
    return images;
}

static void write_ending(const struct run_work *work, const struct attachment_outcome *outcome,
                         struct buffer *to)
{
    if (outcome->skipped_output)
        buffer_printf(to, "[some output was lost]\n");
    if (work->lacks_images)
        buffer_printf(to, "[images were left out: a result holds %d, of up to %zu bytes each]\n",
                      IMAGES_MAX, IMAGE_MAX);
    if (outcome->end != ATTACHMENT_EXITED)
        buffer_printf(to, "[%s]",
                      outcome->error                               ? outcome->error->message
                      : outcome->end == ATTACHMENT_SANDBOX_DELETED ? "the sandbox was deleted"
                                                                   : "the server is stopping");
    else if (outcome->status == EXIT_STATUS_TIMED_OUT)
        buffer_printf(to, "[stopped after %" PRId64 " s; see timeout_seconds]",
                      task_integer(work->task, "timeout_seconds"));
    else if (!work->is_cell)
        buffer_printf(to, "[exit code %u]", outcome->exit_code);
    else if (to->length == 0)
        buffer_printf(to, outcome->exit_code ? "[failed, with no output]" : "[no output]");
}

static void on_end(void *owner, const struct attachment_outcome *outcome)
{
    struct run_work *work = owner;
    AUTO_BUFFER struct buffer text = {0};
    json_t *content = take_images(work);

    work->attachment = NULL;
    excerpt_write(&work->output, &text);
    if (work->errors.head.length > 0)
        buffer_printf(&text, "[stderr]\n");
    excerpt_write(&work->errors, &text);
    write_ending(work, outcome, &text);
    json_array_insert_new(content, 0, content_text(buffer_span(&text)));
    task_reply(work->task, content, outcome->end != ATTACHMENT_EXITED || outcome->exit_code != 0);
}

static void on_killed(UNUSED void *owner, UNUSED const struct error *error)
{
}

/* If this fails, the command's timeout still ends it. */
static void kill_abandoned(const struct run_work *work)
{
    static const struct query_handler handler = {.on_done = on_killed};
    const struct message request = {MESSAGE_SIGNAL, .signal = {{.tag = work->tag}, SIGKILL, true}};
    struct error error;

    struct sandbox *sandbox = task_sandbox(work->task, &error);
    if (sandbox && !sandbox->core->stopping)
        query_start(sandbox, &request, &handler, NULL, &error);
}

static void release_run(void *context)
{
    struct run_work *work = context;

    if (work->attachment)
        kill_abandoned(work);
    attachment_close(work->attachment);
    excerpt_release(&work->output);
    excerpt_release(&work->errors);
    gathered_release(&work->image_lines);
    free(work);
}

static int run(struct task *task, json_t *arguments, bool is_cell, struct error *error)
{
    static const struct attachment_handler handler = {on_started, on_output, .on_end = on_end};
    int64_t timeout_s = task_integer(task, "timeout_seconds");

    struct sandbox *sandbox = task_sandbox(task, error);
    if (!sandbox)
        return -1;

    struct run_work *work = NEW(struct run_work);
    *work = (struct run_work){task, .is_cell = is_cell};
    id_generate(work->tag, "mcp_");
    task->work = work;
    task->release_work = release_run;

    const char *cwd = task_text(task, "cwd", NULL);
    const struct direct_command direct = {
        .command = {arguments, .cwd = cwd ? path_without_tilde(cwd) : NULL,
                    .timeout_ns = (uint64_t)(timeout_s * NS_PER_SECOND)},
        .tag = work->tag,
    };
    task_set_deadline(task, timeout_s + TIMEOUT_GRACE_S);
    work->attachment = attachment_spawn(sandbox, &direct, &handler, work, error);
    return work->attachment ? 0 : -1;
}

static int run_command(struct task *task, struct error *error)
{
    AUTO_JSON json_t *arguments =
        json_pack("[ssss]", "/bin/sh", "-c", PREFERRING_BASH, task_text(task, "command", ""));

    return run(task, arguments, false, error);
}

static int run_code(struct task *task, struct error *error)
{
    AUTO_JSON json_t *arguments =
        json_pack("[ssssss]", "python3", "-IS", "-c", CELL_PROGRAM,
                  task_text(task, "language", "python"), task_text(task, "code", ""));

    return run(task, arguments, true, error);
}

// clang-format off
#define TIMEOUT_PARAMETER \
    {"timeout_seconds", "It is stopped after this long.", PARAMETER_INTEGER, \
     .min = 1, TIMEOUT_MAX_S, TIMEOUT_USUAL_S}
// clang-format on

const struct tool run_tools[] = {
    {
        "run_command",
        "Run a shell command",
        run_command,
        "Run a command line in a new shell, with no input, and get its output and exit code. Of "
        "long output you get the beginning and the end, so send it to a file if you need all. "
        "Start a server or a long job in the background, as in `make >log 2>&1 &`.",
        {SANDBOX_PARAMETER,
         {"command", "For bash. It may have several lines.", PARAMETER_TEXT, true, 1, SOURCE_MAX},
         {"cwd", "The directory to run in: absolute, or from the home directory.", PARAMETER_TEXT,
          .max = GUEST_PATH_MAX - 1},
         TIMEOUT_PARAMETER},
        .effect = TOOL_RUNS,
    },
    {
        "run_code",
        "Run code",
        run_code,
        "Run code, and get what it prints. Where the template has the code interpreter, as "
        "code-interpreter-v1 does, this is a notebook's cell: variables last from call to call, "
        "the "
        "last expression is shown, and matplotlib's charts come back as images. Elsewhere the code "
        "runs as a script, and the result says so.",
        {SANDBOX_PARAMETER,
         {"code", "The source.", PARAMETER_TEXT, true, 1, SOURCE_MAX},
         {"language", "By default python.", PARAMETER_TEXT,
          .choices = (const char *const[]){"python", "javascript", "bash", NULL}},
         TIMEOUT_PARAMETER},
        .effect = TOOL_RUNS,
    },
    {0},
};
