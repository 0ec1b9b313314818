/*
 * Endpoints sit in an edge-triggered epoll set of their own, inside libuv's. Pausing one then costs
 * no system call, a reset is noticed even while it is paused, and it can be freed at once.
 */
#include "gateway/endpoint.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/memory.h"
#include "gateway/control.h"
#include "gateway/gateway.h"

/* What one endpoint reads before the next has its turn. */
#define READ_SIZE KIB(64)
#define LARGE_WRITE KIB(16)
/* Turns between two looks at the sockets. */
#define TURNS_MAX 64

struct endpoint {
    int fd;
    endpoint_callback *callback;
    void *context;
    struct list due;

    SSL *tls;
    struct buffer early; /* the start of the handshake, read before there was `tls` */
    struct buffer input;
    struct buffer unsealed; /* small writes that will share a TLS record */
    struct buffer output;   /* as it goes on the wire */
    size_t accounted;

    bool can_read;
    bool can_write;
    bool is_metered;
    bool is_shaking_hands;
    bool is_finishing;
    bool has_finished;
    bool has_ended;
    bool was_cut;
    bool has_news;
    /* Once set, output is dropped. The owner learns of it after the input that came before. */
    const char *failure;
};

static struct {
    int epoll;
    uv_poll_t poll;
    uv_idle_t idle;
    struct list due;
    size_t buffered;
} endpoints;

static void on_idle(uv_idle_t *idle);

static void schedule(struct endpoint *endpoint)
{
    if (!list_is_empty(&endpoint->due))
        return;
    list_append(&endpoints.due, &endpoint->due);
    uv_idle_start(&endpoints.idle, on_idle);
}

void endpoint_wake(struct endpoint *endpoint)
{
    endpoint->has_news = true;
    schedule(endpoint);
}

static bool is_memory_tight(void)
{
    return endpoints.buffered > GATEWAY_BUFFERED_EASY;
}

static void stop_writing(struct endpoint *endpoint, const char *cause)
{
    if (!endpoint->failure)
        endpoint->failure = cause;
    buffer_release(&endpoint->unsealed);
    buffer_release(&endpoint->output);
    endpoint->can_read = true;
    endpoint_wake(endpoint);
}

static void end_input(struct endpoint *endpoint, bool is_cut)
{
    if (!endpoint->has_ended)
        endpoint->was_cut |= is_cut;
    endpoint->has_ended = true;
    endpoint->has_news = true;
}

static void fail(struct endpoint *endpoint, const char *cause)
{
    stop_writing(endpoint, cause);
    end_input(endpoint, true);
    endpoint->is_shaking_hands = false;
}

static void account(struct endpoint *endpoint)
{
    size_t held = endpoint->input.length + endpoint->unsealed.length + endpoint->output.length;
    bool has_grown = held > endpoint->accounted;

    endpoints.buffered += held - endpoint->accounted;
    endpoint->accounted = held;
    if (has_grown && endpoints.buffered > GATEWAY_BUFFERED_MAX)
        fail(endpoint, "the sandbox's connections hold too much unread data");
}

static void meter(const struct endpoint *endpoint, size_t size)
{
    if (endpoint->is_metered)
        control_counters()->bytes_forwarded += size;
}

/* Returns how much the socket took. */
static size_t transmit(struct endpoint *endpoint, struct span bytes)
{
    if (!endpoint->can_write || bytes.length == 0)
        return 0;

    ssize_t sent = send(endpoint->fd, bytes.data, bytes.length, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) {
        /* EPIPE means that the peer had ended its direction in good order. */
        endpoint->was_cut |= errno != EPIPE && !endpoint->has_ended;
        stop_writing(endpoint, strerrordesc_np(errno));
        return 0;
    }
    size_t size = sent < 0 ? 0 : (size_t)sent;
    endpoint->can_write = size == bytes.length;
    meter(endpoint, size);
    return size;
}

/* Returns how much came: 0 at the end or, with `can_read` cleared, for now. */
static size_t receive(struct endpoint *endpoint, void *to, size_t size)
{
    ssize_t received = recv(endpoint->fd, to, size, MSG_DONTWAIT);

    if (received < 0 && errno == EAGAIN)
        endpoint->can_read = false;
    else if (received < 0)
        fail(endpoint, strerrordesc_np(errno));
    if (received <= 0)
        return 0;
    meter(endpoint, (size_t)received);
    return (size_t)received;
}

static int wire_read(BIO *wire, char *to, size_t size, size_t *taken)
{
    struct endpoint *endpoint = BIO_get_data(wire);

    BIO_clear_retry_flags(wire);
    if (endpoint->early.length > 0) {
        *taken = LESSER(size, endpoint->early.length);
        memcpy(to, buffer_span(&endpoint->early).data, *taken);
        buffer_consume(&endpoint->early, *taken);
        return 1;
    }
    *taken = receive(endpoint, to, size);
    if (!endpoint->can_read)
        BIO_set_retry_read(wire);
    return *taken > 0;
}

static int wire_write(BIO *wire, const char *bytes, size_t size, size_t *taken)
{
    struct endpoint *endpoint = BIO_get_data(wire);

    if (!endpoint->failure && !endpoint->has_finished)
        buffer_append(&endpoint->output, bytes, size);
    *taken = size;
    return 1;
}

static long wire_control(UNUSED BIO *wire, int command, UNUSED long number, UNUSED void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL's way to the socket. Writing to it never blocks, and many records leave in one call. */
static BIO *wire_new(struct endpoint *endpoint)
{
    static BIO_METHOD *method;

    if (!method) {
        method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "endpoint");
        CHECK(method && BIO_meth_set_read_ex(method, wire_read) &&
              BIO_meth_set_write_ex(method, wire_write) && BIO_meth_set_ctrl(method, wire_control));
    }
    BIO *wire = BIO_new(method);
    CHECK(wire);
    BIO_set_data(wire, endpoint);
    return wire;
}

static void send_output(struct endpoint *endpoint)
{
    size_t sent = transmit(endpoint, buffer_span(&endpoint->output));

    buffer_consume(&endpoint->output, sent);
}

static void fail_tls(struct endpoint *endpoint)
{
    long verification = SSL_get_verify_result(endpoint->tls);
    const char *cause = verification != X509_V_OK ? X509_verify_cert_error_string(verification)
                                                  : ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    /* The alert tells the peer why. */
    send_output(endpoint);
    fail(endpoint, cause ? cause : "the connection was closed");
}

static void seal(struct endpoint *endpoint, struct span bytes)
{
    size_t written;

    if (bytes.length > 0 && !endpoint->failure &&
        !SSL_write_ex(endpoint->tls, bytes.data, bytes.length, &written))
        fail_tls(endpoint);
}

static void seal_small_writes(struct endpoint *endpoint)
{
    struct buffer plain = endpoint->unsealed;

    endpoint->unsealed = (struct buffer){0};
    seal(endpoint, buffer_span(&plain));
    /* A request's head may hold a secret. */
    if (plain.length > 0)
        explicit_bzero(plain.storage, plain.length);
    buffer_release(&plain);
}

static void flush(struct endpoint *endpoint)
{
    seal_small_writes(endpoint);
    send_output(endpoint);
    if (endpoint->is_finishing && !endpoint->has_finished && endpoint->output.length == 0) {
        shutdown(endpoint->fd, SHUT_WR);
        endpoint->has_finished = true;
        endpoint_wake(endpoint);
    }
}

static void shake_hands(struct endpoint *endpoint)
{
    int result = SSL_do_handshake(endpoint->tls);

    if (result == 1) {
        endpoint->is_shaking_hands = false;
        endpoint->can_read = true;
        endpoint->has_news = true;
    } else if (SSL_get_error(endpoint->tls, result) != SSL_ERROR_WANT_READ) {
        fail_tls(endpoint);
    }
}

static size_t read_plain(struct endpoint *endpoint, uint8_t *to, size_t size)
{
    size_t received = receive(endpoint, to, size);

    if (received == 0 && endpoint->can_read)
        end_input(endpoint, false);
    return received;
}

static size_t read_tls(struct endpoint *endpoint, uint8_t *to, size_t size)
{
    size_t received;

    if (SSL_read_ex(endpoint->tls, to, size, &received))
        return received;
    switch (SSL_get_error(endpoint->tls, 0)) {
    case SSL_ERROR_WANT_READ:
        break;
    case SSL_ERROR_ZERO_RETURN:
        endpoint->was_cut = false;
        end_input(endpoint, false);
        break;
    case SSL_ERROR_SYSCALL:
        ERR_clear_error();
        end_input(endpoint, true);
        break;
    default:
        fail_tls(endpoint);
    }
    return 0;
}

static size_t room_to_read(const struct endpoint *endpoint)
{
    size_t limit = is_memory_tight() ? ENDPOINT_INPUT_ASSURED : ENDPOINT_INPUT_MAX;

    if (!endpoint->can_read || endpoint->has_ended || endpoint->is_shaking_hands)
        return 0;
    /* The kernel holds all that will ever come, and the failure waits behind it. */
    if (endpoint->failure)
        return READ_SIZE;
    return endpoint->input.length < limit ? LESSER(limit - endpoint->input.length, READ_SIZE) : 0;
}

static void fill(struct endpoint *endpoint)
{
    size_t room = room_to_read(endpoint);

    while (room > 0 && endpoint->can_read && !endpoint->has_ended) {
        uint8_t *to = buffer_reserve(&endpoint->input, room);
        size_t size = endpoint->tls ? read_tls(endpoint, to, room) : read_plain(endpoint, to, room);

        if (size == 0)
            break;
        buffer_commit(&endpoint->input, size);
        endpoint->has_news = true;
        room -= size;
    }
}

static void release_if_empty(struct buffer *buffer)
{
    if (buffer->length == 0)
        buffer_release(buffer);
}

static void take_turn(struct endpoint *endpoint)
{
    size_t waiting = endpoint->unsealed.length + endpoint->output.length;
    bool was_backed_up = endpoint->output.length > 0 || is_memory_tight();

    if (endpoint->is_shaking_hands && endpoint->can_read)
        shake_hands(endpoint);
    flush(endpoint);
    if (was_backed_up && endpoint->output.length < waiting)
        endpoint->has_news = true;
    fill(endpoint);

    release_if_empty(&endpoint->early);
    release_if_empty(&endpoint->input);
    release_if_empty(&endpoint->output);
    account(endpoint);
    if (room_to_read(endpoint) > 0)
        schedule(endpoint);
    if (endpoint->has_news) {
        endpoint->has_news = false;
        endpoint->callback(endpoint->context);
    }
}

static void on_idle(uv_idle_t *idle)
{
    for (int turn = 0; turn < TURNS_MAX && !list_is_empty(&endpoints.due); turn++) {
        struct endpoint *endpoint = LIST_FIRST(&endpoints.due, struct endpoint, due);

        list_remove(&endpoint->due);
        take_turn(endpoint);
    }
    if (list_is_empty(&endpoints.due))
        uv_idle_stop(idle);
}

static void on_events(UNUSED uv_poll_t *poll, UNUSED int status, UNUSED int ready)
{
    struct epoll_event events[TURNS_MAX];
    int count = epoll_wait(endpoints.epoll, events, ARRAY_SIZE(events), 0);

    for (int i = 0; i < count; i++) {
        struct endpoint *endpoint = events[i].data.ptr;

        endpoint->can_read |= (events[i].events & (EPOLLIN | EPOLLHUP)) != 0;
        endpoint->can_write |= (events[i].events & (EPOLLOUT | EPOLLHUP)) != 0;
        if (events[i].events & EPOLLERR)
            stop_writing(endpoint, "the connection was reset");
        schedule(endpoint);
    }
}

int endpoints_start(struct error *error)
{
    endpoints.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (endpoints.epoll < 0)
        return FAIL_ERRNO(error, "cannot make an epoll set");
    list_init(&endpoints.due);
    uv_idle_init(gateway.loop, &endpoints.idle);
    gateway_poll_init(&endpoints.poll, endpoints.epoll, NULL);
    uv_poll_start(&endpoints.poll, UV_READABLE, on_events);
    return 0;
}

struct endpoint *endpoint_open(int fd, endpoint_callback *callback, void *context)
{
    struct endpoint *endpoint = NEW(struct endpoint);
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = endpoint};

    *endpoint = (struct endpoint){
        .fd = fd, .callback = callback, .context = context, .can_read = true, .can_write = true};
    list_init(&endpoint->due);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (epoll_ctl(endpoints.epoll, EPOLL_CTL_ADD, fd, &event) < 0)
        fail(endpoint, strerrordesc_np(errno));
    endpoint_wake(endpoint);
    return endpoint;
}

void endpoint_meter(struct endpoint *endpoint)
{
    endpoint->is_metered = true;
}

void endpoint_start_tls(struct endpoint *endpoint, SSL *tls)
{
    BIO *wire = wire_new(endpoint);

    SSL_set_bio(tls, wire, wire);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, READ_SIZE);
    endpoint->tls = tls;
    endpoint->early = endpoint->input;
    endpoint->input = (struct buffer){0};
    endpoint->is_shaking_hands = true;
    endpoint->can_read = true;
    if (endpoint->has_ended)
        fail(endpoint, "the connection was closed");
    schedule(endpoint);
}

SSL *endpoint_tls(const struct endpoint *endpoint)
{
    return endpoint->tls;
}

bool endpoint_is_shaking_hands(const struct endpoint *endpoint)
{
    return endpoint->is_shaking_hands;
}

struct span endpoint_input(const struct endpoint *endpoint)
{
    return buffer_span(&endpoint->input);
}

void endpoint_consume(struct endpoint *endpoint, size_t size)
{
    if (size == 0)
        return;
    buffer_consume(&endpoint->input, size);
    account(endpoint);
    schedule(endpoint);
}

bool endpoint_has_ended(const struct endpoint *endpoint)
{
    return endpoint->has_ended;
}

bool endpoint_was_cut(const struct endpoint *endpoint)
{
    return endpoint->has_ended && endpoint->was_cut;
}

const char *endpoint_failure(const struct endpoint *endpoint)
{
    return endpoint->has_ended ? endpoint->failure : NULL;
}

void endpoint_write(struct endpoint *endpoint, struct span bytes)
{
    if (endpoint->failure || endpoint->is_finishing || bytes.length == 0)
        return;
    CHECK(!endpoint->is_shaking_hands);

    if (bytes.length < LARGE_WRITE) {
        buffer_append_span(endpoint->tls ? &endpoint->unsealed : &endpoint->output, bytes);
    } else if (endpoint->tls) {
        seal_small_writes(endpoint);
        /* With room for the records' overhead, so that the buffer grows only once. */
        buffer_reserve(&endpoint->output, bytes.length + bytes.length / 128);
        seal(endpoint, bytes);
        send_output(endpoint);
    } else {
        send_output(endpoint);
        size_t sent = endpoint->output.length == 0 ? transmit(endpoint, bytes) : 0;
        if (!endpoint->failure)
            buffer_append(&endpoint->output, bytes.data + sent, bytes.length - sent);
    }
    account(endpoint);
    /* Whoever sees congestion waits for news, even if this endpoint's next turn clears it. */
    endpoint->has_news |= endpoint_is_congested(endpoint);
    schedule(endpoint);
}

bool endpoint_is_congested(const struct endpoint *endpoint)
{
    size_t waiting = endpoint->unsealed.length + endpoint->output.length;

    return is_memory_tight() ? waiting > 0 : waiting >= ENDPOINT_OUTPUT_MAX;
}

void endpoint_finish_abruptly(struct endpoint *endpoint)
{
    if (endpoint->is_finishing)
        return;
    endpoint->is_finishing = true;
    schedule(endpoint);
}

void endpoint_finish(struct endpoint *endpoint)
{
    if (endpoint->tls && !endpoint->is_finishing && !endpoint->is_shaking_hands) {
        seal_small_writes(endpoint);
        if (!endpoint->failure && SSL_shutdown(endpoint->tls) < 0)
            ERR_clear_error();
    }
    endpoint_finish_abruptly(endpoint);
}

bool endpoint_is_drained(const struct endpoint *endpoint)
{
    return endpoint->has_finished || endpoint->failure;
}

void endpoint_close(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    if (!endpoint_is_drained(endpoint)) {
        /* What came before an upstream's failure often explains it. */
        seal_small_writes(endpoint);
        send_output(endpoint);
        setsockopt(endpoint->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    }
    /* The dialer may not have closed its copy yet, which would keep the socket in the set. */
    epoll_ctl(endpoints.epoll, EPOLL_CTL_DEL, endpoint->fd, NULL);
    close(endpoint->fd);
    SSL_free(endpoint->tls);
    endpoints.buffered -= endpoint->accounted;
    list_remove(&endpoint->due);
    buffer_release(&endpoint->early);
    buffer_release(&endpoint->input);
    buffer_release(&endpoint->unsealed);
    buffer_release(&endpoint->output);
    free(endpoint);
}
