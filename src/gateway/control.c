#include "gateway/control.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "gateway/audit.h"
#include "gateway/gateway.h"

#define COUNTERS_INTERVAL_MS 1000
/* Events wait a moment, so that the server is not woken in the middle of each request. */
#define AUDIT_DELAY_MS 5
#define AUDIT_PAUSE_MS 100

static struct {
    uv_poll_t listener;
    int fd;
    uv_poll_t *poll; /* NULL while the server is away */
    int events;
    /* A GREETING or CONFIGURED that has not left. Nothing is read until it has. */
    struct buffer reply;

    struct egress_counters counters;
    bool owes_counters;
    uv_timer_t counters_timer;

    uv_timer_t audit_timer;
    uint64_t audit_allowance;
    uint64_t audit_refilled_ms;
    bool is_finishing;
} control = {.fd = -1, .audit_allowance = CONTROL_AUDIT_BURST};

static void on_ready(uv_poll_t *poll, int status, int events);

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void hang_up(void)
{
    if (control.poll)
        uv_close((uv_handle_t *)TAKE(control.poll), free_handle);
    fd_close(&control.fd);
    buffer_release(&control.reply);
    control.events = 0;
}

static bool send_counters(void)
{
    const struct egress_message message = {.type = EGRESS_COUNTERS, .counters = control.counters};
    AUTO_BUFFER struct buffer bytes = {0};

    egress_encode(&message, &bytes);
    control.owes_counters = unix_send(control.fd, buffer_span(&bytes), NULL, 0) < 0;
    return !control.owes_counters;
}

static void on_audit_timer(UNUSED uv_timer_t *timer)
{
    control_flush();
}

static bool send_audit(void)
{
    uint64_t now = uv_now(gateway.loop);
    uint64_t earned = (now - control.audit_refilled_ms) * CONTROL_AUDIT_PER_SECOND / 1000;
    struct span message;

    if (control.is_finishing) {
        control.audit_allowance = UINT64_MAX;
    } else if (earned > 0) {
        control.audit_allowance = LESSER(control.audit_allowance + earned, CONTROL_AUDIT_BURST);
        control.audit_refilled_ms = now;
    }
    for (; audit_peek(&message); audit_pop()) {
        if (control.audit_allowance == 0) {
            uv_timer_start(&control.audit_timer, on_audit_timer, AUDIT_PAUSE_MS, 0);
            break;
        }
        if (unix_send(control.fd, message, NULL, 0) < 0)
            return false;
        control.audit_allowance--;
    }
    return true;
}

/* Fails with errno set. */
static bool send_all(void)
{
    if (control.reply.length > 0 && unix_send(control.fd, buffer_span(&control.reply), NULL, 0) < 0)
        return false;
    buffer_release(&control.reply);
    return (!control.owes_counters || send_counters()) && send_audit();
}

void control_flush(void)
{
    if (!control.poll)
        return;

    bool is_done = send_all();
    if (!is_done && errno != EAGAIN) {
        hang_up();
        return;
    }
    if (is_done && control.is_finishing)
        _exit(0);

    int events = (control.reply.length > 0 ? 0 : UV_READABLE) | (is_done ? 0 : UV_WRITABLE);
    if (events != control.events)
        uv_poll_start(control.poll, events, on_ready);
    control.events = events;
}

void control_note_audit(void)
{
    if (control.poll && !uv_is_active((uv_handle_t *)&control.audit_timer))
        uv_timer_start(&control.audit_timer, on_audit_timer, AUDIT_DELAY_MS, 0);
}

static void on_counters_timer(UNUSED uv_timer_t *timer)
{
    control.owes_counters = true;
    control_flush();
}

struct egress_counters *control_counters(void)
{
    if (!uv_is_active((uv_handle_t *)&control.counters_timer))
        uv_timer_start(&control.counters_timer, on_counters_timer, COUNTERS_INTERVAL_MS, 0);
    return &control.counters;
}

/* The text is read once into memory that is wiped, and no part of it is quoted in an error. */
static json_t *read_configuration(int file)
{
    struct stat status;

    if (fstat(file, &status) < 0 || (size_t)status.st_size > EGRESS_CONFIGURATION_MAX)
        return NULL;

    size_t size = (size_t)status.st_size;
    AUTO_WIPE char *text = xzalloc(size);
    return fd_read_at(file, text, size, 0) < 0 ? NULL : json_loadb(text, size, 0, NULL);
}

static void configure(uint32_t serial, int file)
{
    AUTO_JSON json_t *configuration = read_configuration(file);
    struct egress_message reply = {.type = EGRESS_CONFIGURED, .serial = serial};
    struct error error;

    reply.configured.problem = gateway_configure(configuration, &error) < 0 ? error.message : "";
    egress_encode(&reply, &control.reply);
}

static void receive(void)
{
    uint8_t bytes[EGRESS_MESSAGE_MAX];
    int fds[PASSED_FDS_MAX];
    struct egress_message message;
    long size = unix_receive(control.fd, bytes, sizeof(bytes), fds);

    /* A later server may send types that we do not know. */
    bool is_known = size > 0 && egress_decode(span_of(bytes, (size_t)size), &message);
    if (is_known && message.type == EGRESS_CONFIGURE)
        configure(message.serial, fds[0]);
    else if (is_known && message.type == EGRESS_FINISH)
        control.is_finishing = true;
    else if (size == 0 || (size < 0 && errno != EAGAIN))
        hang_up();
    passed_fds_close(fds);
}

static void on_ready(UNUSED uv_poll_t *poll, int status, int events)
{
    if (status < 0)
        hang_up();
    else if (events & UV_READABLE)
        receive();
    control_flush();
}

static void on_connection(UNUSED uv_poll_t *listener, UNUSED int status, UNUSED int events)
{
    const struct egress_message greeting = {.type = EGRESS_GREETING,
                                            .greeting.version = EGRESS_PROTOCOL_VERSION};
    int fd = accept4(EGRESS_FD_LISTENER, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return;
    hang_up();
    control.fd = fd;
    control.poll = NEW(uv_poll_t);
    gateway_poll_init(control.poll, fd, NULL);
    egress_encode(&greeting, &control.reply);
    /* A new server has not heard of what happened before it. */
    control.owes_counters = !span_is_zero(span_of(&control.counters, sizeof(control.counters)));
    control_flush();
}

void control_start(void)
{
    gateway_timer_init(&control.counters_timer, NULL);
    gateway_timer_init(&control.audit_timer, NULL);
    gateway_poll_init(&control.listener, EGRESS_FD_LISTENER, NULL);
    uv_poll_start(&control.listener, UV_READABLE, on_connection);
}
