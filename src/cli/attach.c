#include "cli/attach.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/dial.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "cli/terminal.h"

#define INPUT_CHUNK_SIZE KIB(32)
/* Less than the server buffers, so that it always reads on and a signal never waits for input. */
#define INPUT_CHUNKS_UNANSWERED_MAX 16
/* Input frames count from 1. Nothing waits for the answer to the others. */
#define CONTROL_SEQ 0
/* The process may ignore them, so this many make us leave regardless. */
#define INSISTENT_SIGNALS 3
#define HEARTBEAT_MS 15000
#define REATTACH_FOR_MS 60000
#define REATTACH_PAUSE_MS 500
#define WAKE_POLL_MS 1000
/* How long to wait for the real exit status once our output is closed. */
#define BROKEN_PIPE_MS 2000
#define STILL_RUNNING (-2)

struct attachment {
    struct client *client;
    const char *sandbox_path;
    struct request request; /* repeating it renews the token */
    struct dial dial;
    bool has_terminal;
    bool has_started;
    bool is_suspended;
    int64_t lost_at; /* 0 while attached */
    int64_t heartbeat_at;
    unsigned signals;

    bool takes_input;
    bool input_has_ended;
    json_int_t input_sent;
    json_int_t input_answered;

    json_int_t output_seen;
    bool has_lost_output;
    /* One chunk at a time, which keeps the two streams in order and holds the process back. */
    struct buffer pending;
    int pending_fd;
    int closed_fd; /* whose reader has gone, or -1 */
    int64_t leave_at;

    int status; /* or STILL_RUNNING */
};

static void send_signal(struct attachment *attachment, int number)
{
    dial_send(&attachment->dial,
              json_pack("{ss si si}", "type", "signal", "seq", CONTROL_SEQ, "signal", number));
}

static void send_size(struct attachment *attachment)
{
    json_t *frame = terminal_size();

    json_object_set_new(frame, "type", json_string("resize"));
    dial_send(&attachment->dial, frame);
}

static void send_end_of_input(struct attachment *attachment)
{
    dial_send(&attachment->dial, json_pack("{ss si}", "type", "close_stdin", "seq", CONTROL_SEQ));
}

static void relay_signals(struct attachment *attachment)
{
    for (int number; (number = interrupt_take()) != 0;) {
        if (number != SIGWINCH)
            send_signal(attachment, number);
        else
            send_size(attachment);
        if ((number == SIGINT || number == SIGTERM) && ++attachment->signals == INSISTENT_SIGNALS)
            attachment->status = EXIT_BY_SIGNAL(number);
    }
}

static int relay_input(struct attachment *attachment, struct error *error)
{
    static uint8_t bytes[INPUT_CHUNK_SIZE];
    AUTO_BUFFER struct buffer text = {0};
    ssize_t count = read(STDIN_FILENO, bytes, sizeof(bytes));

    /* EIO is how a terminal that was hung up ends. */
    if (count < 0 && errno != EIO)
        return errno == EAGAIN || errno == EINTR ? 0
                                                 : FAIL_ERRNO(error, "cannot read standard input");
    if (count <= 0) {
        attachment->takes_input = false;
        attachment->input_has_ended = true;
        send_end_of_input(attachment);
        return 0;
    }
    base64_encode(&text, span_of(bytes, (size_t)count));
    dial_send(&attachment->dial,
              json_pack("{ss sI ss}", "type", "input", "seq", ++attachment->input_sent,
                        "data_base64", buffer_text(&text)));
    return 0;
}

/*
 * The descriptor is shared with other processes, so it is not made non-blocking. A pipe that polls
 * as writable takes PIPE_BUF bytes without blocking.
 */
static int write_pending(struct attachment *attachment, struct error *error)
{
    struct span bytes = buffer_span(&attachment->pending);
    ssize_t count = write(attachment->pending_fd, bytes.data, LESSER(bytes.length, PIPE_BUF));

    if (count >= 0) {
        buffer_consume(&attachment->pending, (size_t)count);
    } else if (errno == EPIPE || errno == EIO) {
        send_signal(attachment, errno == EPIPE ? SIGPIPE : SIGHUP);
        buffer_clear(&attachment->pending);
        attachment->closed_fd = attachment->pending_fd;
        attachment->leave_at = LESSER(attachment->leave_at, clock_monotonic_ms() + BROKEN_PIPE_MS);
    } else if (errno != EAGAIN && errno != EINTR) {
        return FAIL_ERRNO(error, "cannot write the command's output");
    }
    return 0;
}

static int take_output(struct attachment *attachment, const json_t *frame, int fd,
                       struct error *error)
{
    attachment->output_seen = reply_number(frame, "seq");
    attachment->pending_fd = fd;
    if (fd != attachment->closed_fd &&
        !base64_decode(&attachment->pending, span_of_text(reply_text(frame, "data_base64"))))
        return FAIL(error, ERROR_INTERNAL, "the server sent output that is not base64");
    return 0;
}

static bool has_reason(const json_t *frame, const char *reason)
{
    size_t index;
    json_t *detail;

    json_array_foreach (json_object_get(frame, "details"), index, detail) {
        if (text_equal(reply_text(detail, "key"), "reason"))
            return text_equal(reply_text(detail, "value"), reason);
    }
    return false;
}

static int take_error(struct attachment *attachment, const json_t *frame, struct error *error)
{
    bool is_answer = json_object_get(frame, "seq");

    if (is_answer && reply_number(frame, "seq") == CONTROL_SEQ)
        return 0;
    /* The process has closed its input, which is its right. */
    if (is_answer && text_equal(reply_text(frame, "code"), "input_not_supported")) {
        attachment->takes_input = false;
        attachment->input_answered = attachment->input_sent;
        return 0;
    }
    attachment->is_suspended = has_reason(frame, "sandbox_suspended");

    bool may_pass = json_is_true(json_object_get(frame, "retryable")) &&
                    !has_reason(frame, "sandbox_stopped") &&
                    !has_reason(frame, "sandbox_rolled_back");
    return FAIL(error, may_pass ? ERROR_UNAVAILABLE : ERROR_INTERNAL, "%s",
                reply_text(frame, "message"));
}

static int take_exit(struct attachment *attachment, const json_t *frame, struct error *error)
{
    json_int_t code = reply_number(frame, "exit_code");

    terminal_restore();
    if (attachment->has_lost_output)
        return FAIL(error, ERROR_INTERNAL,
                    "the command exited with %d, but output was lost while no client was attached",
                    (int)code);
    if (text_equal(reply_text(frame, "status"), "timed_out"))
        print_complaint("the command timed out");
    /* The guest chose the number, and 256 must not pass for success. */
    attachment->status = code >= 0 && code <= UINT8_MAX ? (int)code : UINT8_MAX;
    return 0;
}

static int take_frame(struct attachment *attachment, const json_t *frame, struct error *error)
{
    const char *type = reply_text(frame, "type");
    const char *reason = reply_text(frame, "reason");

    if (text_equal(type, "stdout"))
        return take_output(attachment, frame, STDOUT_FILENO, error);
    if (text_equal(type, "stderr"))
        return take_output(attachment, frame, STDERR_FILENO, error);
    if (text_equal(type, "error"))
        return take_error(attachment, frame, error);
    if (text_equal(type, "process_exited"))
        return take_exit(attachment, frame, error);
    if (text_equal(type, "closed"))
        return FAIL(error,
                    text_equal(reason, "backend_reconnecting") ? ERROR_UNAVAILABLE : ERROR_INTERNAL,
                    "the server ended the session (%s)", reason);
    if (text_equal(type, "input_accepted"))
        attachment->input_answered =
            GREATER(attachment->input_answered, reply_number(frame, "seq"));
    if (text_equal(type, "resync_required"))
        attachment->has_lost_output = true;
    if (text_equal(type, "process_started"))
        attachment->lost_at = 0;
    return 0;
}

static int take_frames(struct attachment *attachment, struct error *error)
{
    while (attachment->pending.length == 0 && attachment->status == STILL_RUNNING) {
        AUTO_JSON json_t *frame = NULL;
        int result = dial_receive(&attachment->dial, &frame, error);

        if (result <= 0)
            return result;
        if (take_frame(attachment, frame, error) < 0)
            return -1;
        if (clock_monotonic_ms() >= attachment->leave_at)
            break;
    }
    return 0;
}

static int wait_and_relay(struct attachment *attachment, struct error *error)
{
    struct dial *dial = &attachment->dial;
    bool has_pending = attachment->pending.length > 0;
    bool wants_input =
        attachment->takes_input &&
        attachment->input_sent - attachment->input_answered < INPUT_CHUNKS_UNANSWERED_MAX;
    int socket_events = (has_pending ? 0 : POLLIN) | (dial->output.length > 0 ? POLLOUT : 0);
    struct pollfd watched[] = {
        {interrupt_fd(), POLLIN},
        {wants_input ? STDIN_FILENO : -1, POLLIN},
        {has_pending ? attachment->pending_fd : -1, POLLOUT},
        {socket_events ? dial->fd : -1, (short)socket_events},
    };
    int64_t now = clock_monotonic_ms();

    if (now >= attachment->leave_at) {
        attachment->status = EXIT_BY_SIGNAL(SIGPIPE);
        return 0;
    }
    if (now >= attachment->heartbeat_at) {
        dial_send_heartbeat(dial);
        attachment->heartbeat_at = now + HEARTBEAT_MS;
    }
    poll(watched, ARRAY_SIZE(watched),
         (int)(LESSER(attachment->heartbeat_at, attachment->leave_at) - now));
    if (watched[0].revents)
        relay_signals(attachment);
    if ((watched[1].revents && relay_input(attachment, error) < 0) ||
        (watched[2].revents && write_pending(attachment, error) < 0))
        return -1;
    dial_flush(dial);
    return 0;
}

static int connect_to_session(struct attachment *attachment, struct error *error)
{
    AUTO_JSON json_t *command = NULL;

    if (client_send(attachment->client, &attachment->request, &command, error) < 0)
        return -1;
    /* Attaching starts the command, which someone who has pressed Ctrl-C no longer wants. */
    if (!attachment->has_started && interrupt_wait(0))
        return FAIL(error, ERROR_INTERNAL, "interrupted");
    attachment->has_started = true;

    const struct dial_target target = {reply_text(command, "session_id"),
                                       json_object_get(command, "attach"), attachment->output_seen};
    return dial_open(&attachment->dial, attachment->client, &target, error);
}

static int attach_once(struct attachment *attachment, struct error *error)
{
    if (connect_to_session(attachment, error) < 0)
        return -1;
    if (attachment->has_terminal && attachment->takes_input)
        terminal_make_raw();
    if (attachment->has_terminal)
        send_size(attachment);
    if (attachment->input_has_ended)
        send_end_of_input(attachment);
    while (attachment->status == STILL_RUNNING) {
        if (take_frames(attachment, error) < 0 ||
            (attachment->status == STILL_RUNNING && wait_and_relay(attachment, error) < 0))
            return -1;
    }
    return attachment->status;
}

/* Attaching could wake it, against the will of whoever suspended it. */
static bool await_wake(struct attachment *attachment)
{
    struct error error;

    attachment->is_suspended = false;
    print_complaint("the sandbox was suspended; waiting for it to wake");
    while (!interrupt_wait(WAKE_POLL_MS)) {
        AUTO_JSON json_t *sandbox = NULL;

        if (client_send(attachment->client, &(struct request){"GET", attachment->sandbox_path},
                        &sandbox, &error) < 0 &&
            error.code == ERROR_UNAVAILABLE)
            continue;

        const char *state = reply_text(sandbox, "state");
        if (!text_equal(state, "suspending") && !text_equal(state, "suspended"))
            return true;
    }
    return false;
}

static bool may_attach_again(struct attachment *attachment, struct error *error)
{
    if (error->code != ERROR_UNAVAILABLE || !attachment->has_started || interrupt_last() != 0)
        return false;
    if (attachment->input_answered < attachment->input_sent) {
        error_wrap(error, "some input may not have reached the command");
        return false;
    }
    if (attachment->is_suspended) {
        bool has_woken = await_wake(attachment);

        attachment->lost_at = clock_monotonic_ms();
        return has_woken;
    }

    int64_t now = clock_monotonic_ms();
    if (attachment->lost_at == 0)
        attachment->lost_at = now;
    return now - attachment->lost_at < REATTACH_FOR_MS && !interrupt_wait(REATTACH_PAUSE_MS);
}

/* A session that cannot be resumed is a symptom, and the sandbox's fate says more. */
static void explain_loss(struct client *client, const char *path, struct error *error)
{
    AUTO_JSON json_t *sandbox = NULL;
    struct error lookup;

    bool is_gone = client_send(client, &(struct request){"GET", path}, &sandbox, &lookup) < 0 &&
                   lookup.code == ERROR_NOT_FOUND;
    const char *state = reply_text(sandbox, "state");
    if (is_gone || text_equal(state, "deleting"))
        error_set(error, ERROR_NOT_FOUND, "the sandbox was deleted");
    else if (text_equal(state, "failed"))
        error_set(error, ERROR_INTERNAL, "the sandbox's VM has failed");
}

int attach_command(struct client *client, const char *sandbox_id, const json_t *command,
                   struct error *error)
{
    AUTO_FREE char *sandbox_path = xprintf(SANDBOXES_PATH "/%s", sandbox_id);
    AUTO_FREE char *path = xprintf("%s/commands", sandbox_path);
    char key[ID_SIZE];
    struct attachment attachment = {
        .client = client,
        .sandbox_path = sandbox_path,
        .request = {"POST", path, command, .idempotency_key = key},
        .has_terminal = json_object_get(command, "pty"),
        .takes_input = json_is_true(json_object_get(command, "stdin")),
        .closed_fd = -1,
        .leave_at = INT64_MAX,
        .status = STILL_RUNNING,
    };
    int status;

    id_generate(key, "cli_");
    if (attachment.has_terminal)
        interrupt_catch_resizes();
    do {
        status = attach_once(&attachment, error);
        terminal_restore();
        dial_close(&attachment.dial);
    } while (status < 0 && may_attach_again(&attachment, error));
    if (status < 0 && attachment.lost_at != 0 && error->code != ERROR_UNAVAILABLE)
        explain_loss(client, sandbox_path, error);
    buffer_release(&attachment.pending);
    return status;
}
