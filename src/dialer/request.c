/*
 * A request is judged, resolved, judged again for each address, and dialled. TCP attempts overlap,
 * as in RFC 8305: the next starts when one fails or is slow, and the first to connect wins.
 */
#include <errno.h>
#include <netinet/tcp.h>

#include "base/file.h"
#include "base/memory.h"
#include "dialer/lookup.h"
#include "dialer/watch.h"

#define ATTEMPTS_MAX 6
#define ATTEMPT_DELAY_MS 250

struct attempt {
    struct request *request;
    struct address address;
    struct watch *watch; /* while it connects */
};

struct request {
    struct list node;
    uint32_t serial;
    struct target target;
    uv_timer_t timer;
    struct lookup_waiter waiter;

    struct attempt attempts[ATTEMPTS_MAX];
    size_t attempt_count;
    size_t started_count;
    const struct attempt *failed; /* the one to report, with its errno */
    int failure;
};

static struct list requests = {&requests, &requests};

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct request, timer));
}

static void discard(struct request *request)
{
    for (size_t i = 0; i < request->attempt_count; i++)
        watch_close(&request->attempts[i].watch);
    list_remove(&request->waiter.node);
    list_remove(&request->node);
    uv_close((uv_handle_t *)&request->timer, on_closed);
}

static void refuse(struct request *request, struct outcome outcome, const struct address *address)
{
    peer_answer(request->serial, outcome, address, -1);
    discard(request);
}

static void succeed(const struct attempt *attempt, int fd)
{
    peer_answer(attempt->request->serial, (struct outcome){DIAL_DONE}, &attempt->address, fd);
    discard(attempt->request);
}

/* A family that the host lacks says least about the destination, so any other failure beats it. */
static void note_failure(const struct attempt *attempt, int number)
{
    struct request *request = attempt->request;

    if (!request->failed || request->failure == ENETUNREACH || request->failure == EAFNOSUPPORT ||
        request->failure == EADDRNOTAVAIL) {
        request->failed = attempt;
        request->failure = number;
    }
}

static void give_up(struct request *request)
{
    refuse(request, outcome_of(DIAL_FAILED, "cannot connect: %s", strerror(request->failure)),
           &request->failed->address);
}

static const struct attempt *find_connecting(const struct request *request)
{
    for (size_t i = 0; i < request->started_count; i++) {
        if (request->attempts[i].watch)
            return &request->attempts[i];
    }
    return NULL;
}

/* Returns a socket that is connected or connecting, or -1 with errno set. */
static int open_socket(const struct target *target, const struct address *address)
{
    const uint8_t *bytes = address_ipv4(address);
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(target->port)};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(target->port)};
    int type = (target->is_udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC | SOCK_NONBLOCK;
    AUTO_CLOSE int fd = socket(bytes ? AF_INET : AF_INET6, type, 0);

    if (fd < 0 ||
        (!target->is_udp && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0))
        return -1;
    if (bytes)
        memcpy(&ipv4.sin_addr, bytes, sizeof(ipv4.sin_addr));
    else
        memcpy(&ipv6.sin6_addr, address->bytes, sizeof(ipv6.sin6_addr));

    int result = bytes ? connect(fd, (struct sockaddr *)&ipv4, sizeof(ipv4))
                       : connect(fd, (struct sockaddr *)&ipv6, sizeof(ipv6));
    return result == 0 || errno == EINPROGRESS ? fd_take(&fd) : -1;
}

static void dial_udp(struct request *request)
{
    if (!udp_has_room()) {
        refuse(request, outcome_of(DIAL_BUSY, "too many UDP flows are open"), NULL);
        return;
    }
    for (size_t i = 0; i < request->attempt_count; i++) {
        const struct attempt *attempt = &request->attempts[i];
        int fd = open_socket(&request->target, &attempt->address);

        if (fd >= 0)
            fd = udp_relay(fd, &request->target, &attempt->address);
        if (fd >= 0) {
            succeed(attempt, fd);
            return;
        }
        note_failure(attempt, errno);
    }
    give_up(request);
}

static void dial_next(struct request *request);

static void on_connected(void *owner, int fd, UNUSED int events)
{
    struct attempt *attempt = owner;
    int number;

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof(number)}) < 0)
        number = errno;
    if (number != 0) {
        watch_close(&attempt->watch);
        note_failure(attempt, number);
        dial_next(attempt->request);
        return;
    }
    watch_stop(&attempt->watch);
    rules_note_connection(&attempt->address);
    succeed(attempt, fd);
}

static void on_slow_attempt(uv_timer_t *timer)
{
    dial_next(CONTAINER_OF(timer, struct request, timer));
}

static void on_connect_deadline(uv_timer_t *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, timer);

    note_failure(find_connecting(request), ETIMEDOUT);
    give_up(request);
}

static void dial_next(struct request *request)
{
    bool was_last = request->started_count == request->attempt_count;

    while (request->started_count < request->attempt_count) {
        struct attempt *attempt = &request->attempts[request->started_count++];
        int fd = open_socket(&request->target, &attempt->address);

        if (fd >= 0) {
            attempt->watch = watch_start(fd, UV_WRITABLE, on_connected, attempt);
            break;
        }
        note_failure(attempt, errno);
    }
    if (!find_connecting(request))
        give_up(request);
    else if (request->started_count < request->attempt_count)
        uv_timer_start(&request->timer, on_slow_attempt, ATTEMPT_DELAY_MS, 0);
    else if (!was_last)
        uv_timer_start(&request->timer, on_connect_deadline, DIALER_CONNECT_DEADLINE_MS, 0);
}

static void on_resolved(struct lookup_waiter *waiter, const struct lookup_result *result)
{
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);

    if (result->outcome.code != DIAL_DONE) {
        refuse(request, result->outcome, NULL);
        return;
    }

    struct outcome first = {DIAL_NO_SUCH_NAME};
    for (size_t i = 0; i < result->count && request->attempt_count < ATTEMPTS_MAX; i++) {
        const struct address *address = &result->addresses[i];
        struct outcome outcome = rules_judge_address(&request->target, address);

        if (i == 0)
            first = outcome;
        if (outcome.code == DIAL_DONE)
            request->attempts[request->attempt_count++] = (struct attempt){request, *address};
    }
    if (request->attempt_count == 0)
        refuse(request, first, &result->addresses[0]);
    else if (request->target.port == 0)
        succeed(&request->attempts[0], -1);
    else if (request->target.is_udp)
        dial_udp(request);
    else
        dial_next(request);
}

static void on_lookup_deadline(uv_timer_t *timer)
{
    refuse(CONTAINER_OF(timer, struct request, timer),
           outcome_of(DIAL_FAILED, "the host's resolver did not answer"), NULL);
}

void request_start(uint32_t serial, const struct target *target)
{
    struct outcome outcome = rules_judge_target(target);
    struct lookup_result literal = {.count = 1};

    if (outcome.code == DIAL_DONE && list_count(&requests) == DIALER_REQUESTS_MAX)
        outcome = outcome_of(DIAL_BUSY, "too many connections are being made");
    if (outcome.code != DIAL_DONE) {
        peer_answer(serial, outcome, NULL, -1);
        return;
    }

    struct request *request = NEW(struct request);
    *request = (struct request){.serial = serial, .target = *target, .waiter.done = on_resolved};
    list_init(&request->waiter.node);
    list_append(&requests, &request->node);
    uv_timer_init(uv_default_loop(), &request->timer);
    uv_timer_start(&request->timer, on_lookup_deadline, DIALER_LOOKUP_DEADLINE_MS, 0);
    if (address_parse(target->host, &literal.addresses[0]))
        on_resolved(&request->waiter, &literal);
    else
        lookup_name(target->host, &request->waiter);
}

static bool is_still_allowed(const struct request *request)
{
    for (size_t i = 0; i < request->attempt_count; i++) {
        if (rules_judge_address(&request->target, &request->attempts[i].address).code != DIAL_DONE)
            return false;
    }
    return rules_judge_target(&request->target).code == DIAL_DONE;
}

/* Starting again gives the right refusal, or another address of the same name. */
void requests_review(void)
{
    LIST_EACH (request, &requests, struct request, node) {
        if (is_still_allowed(request))
            continue;
        discard(request);
        request_start(request->serial, &request->target);
    }
}
