#include "dialer/lookup.h"

#include <ares.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/memory.h"
#include "base/text.h"
#include "dialer/watch.h"

#define QUERY_TIMEOUT_MS 2000 /* doubled for the second round over the servers */
#define QUERY_TRIES 2
/* Enough to carry a guest's query over to its connections; never longer than the TTL. */
#define REMEMBERED_SECONDS_MAX 5
#define REMEMBERED_NAMES_MAX 16

struct lookup {
    struct list node;
    struct list waiters;
    char name[HOST_SIZE];
    struct lookup_result result;
    int64_t expiry_ms;
};

struct resolver_socket {
    struct list node;
    struct watch *watch;
};

/* It exists only while names are pending, so each burst reads resolv.conf anew. */
static ares_channel channel;
static uv_timer_t timer;
static struct list sockets;
static struct list pending;
static struct list remembered;       /* oldest first */
static bool was_resolv_conf_current; /* at our start */

static void on_timer(uv_timer_t *handle);

/* After every call into c-ares. */
static void settle(void)
{
    struct timeval longest = {.tv_sec = 1};
    struct timeval room;

    if (list_is_empty(&pending)) {
        uv_timer_stop(&timer);
        ares_destroy(TAKE(channel));
        return;
    }

    const struct timeval *wait = ares_timeout(channel, &longest, &room);
    uv_timer_start(&timer, on_timer, SECONDS_IN_MS(wait->tv_sec) + wait->tv_usec / 1000 + 1, 0);
}

static void on_ready(UNUSED void *owner, int fd, int events)
{
    ares_process_fd(channel, events & UV_READABLE ? fd : ARES_SOCKET_BAD,
                    events & UV_WRITABLE ? fd : ARES_SOCKET_BAD);
    settle();
}

static void on_timer(UNUSED uv_timer_t *handle)
{
    on_ready(NULL, ARES_SOCKET_BAD, 0);
}

static void on_socket_state(UNUSED void *data, ares_socket_t fd, int wants_read, int wants_write)
{
    int events = (wants_read ? UV_READABLE : 0) | (wants_write ? UV_WRITABLE : 0);

    LIST_EACH (socket, &sockets, struct resolver_socket, node) {
        if (watch_fd(socket->watch) != fd)
            continue;
        watch_stop(&socket->watch);
        list_remove(&socket->node);
        free(socket);
    }
    if (events) {
        struct resolver_socket *socket = NEW(struct resolver_socket);

        socket->watch = watch_start(fd, events, on_ready, NULL);
        list_append(&sockets, &socket->node);
    }
}

static int open_channel(void)
{
    static char file_then_dns[] = "fb";
    /* Some versions heed the flag, and others the empty list of domains. */
    struct ares_options options = {.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                                   .timeout = QUERY_TIMEOUT_MS,
                                   .tries = QUERY_TRIES,
                                   .lookups = file_then_dns,
                                   .sock_state_cb = on_socket_state};
    unsigned seed;

    /* Older versions take their query ids from rand() where /dev/urandom is missing. */
    random_fill(&seed, sizeof(seed));
    srand(seed);
    return ares_init_options(&channel, &options,
                             ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                 ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
}

/* Adds the next address of a family. Returns where to go on, or NULL. */
static const struct ares_addrinfo_node *add_next(struct lookup_result *result,
                                                 const struct ares_addrinfo_node *node, int family)
{
    while (node && node->ai_family != family)
        node = node->ai_next;
    if (!node || result->count == LOOKUP_ADDRESSES_MAX)
        return NULL;

    struct address *address = &result->addresses[result->count++];
    if (family == AF_INET)
        *address = address_of_ipv4(&((const struct sockaddr_in *)node->ai_addr)->sin_addr);
    else
        memcpy(address, &((const struct sockaddr_in6 *)node->ai_addr)->sin6_addr, sizeof(*address));
    return node->ai_next;
}

static void take_addresses(struct lookup *lookup, const struct ares_addrinfo *found)
{
    const struct ares_addrinfo_node *ipv4 = found->nodes;
    const struct ares_addrinfo_node *ipv6 = found->nodes;
    int seconds = REMEMBERED_SECONDS_MAX;

    while (ipv4 || ipv6) {
        ipv4 = add_next(&lookup->result, ipv4, AF_INET);
        ipv6 = add_next(&lookup->result, ipv6, AF_INET6);
    }
    for (const struct ares_addrinfo_node *node = found->nodes; node; node = node->ai_next)
        seconds = LESSER(seconds, node->ai_ttl);
    for (const struct ares_addrinfo_cname *alias = found->cnames; alias; alias = alias->next)
        seconds = LESSER(seconds, alias->ttl);
    lookup->expiry_ms = clock_monotonic_ms() + SECONDS_IN_MS(seconds);
}

static struct outcome outcome_of_status(int status)
{
    if (status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND)
        return outcome_of(DIAL_NO_SUCH_NAME, "the name does not resolve");
    return outcome_of(DIAL_FAILED, "the host's resolver %s",
                      status == ARES_ETIMEOUT ? "did not answer" : "failed");
}

/* A file that is mounted into the jail stays there when another takes its name on the host. */
static bool is_resolv_conf_orphaned(void)
{
    struct stat status;

    return stat(DIALER_RESOLV_CONF, &status) == 0 && status.st_nlink == 0;
}

/*
 * Only a new jail gets the new file, and the server starts one when we end. That cuts the
 * sandbox's connections, so it waits until the old name servers have failed.
 */
static void end_if_outdated(void)
{
    struct error error;

    if (was_resolv_conf_current && is_resolv_conf_orphaned()) {
        error_set(&error, ERROR_UNAVAILABLE, "the host's resolv.conf has been replaced");
        dialer_fail(&error);
    }
}

static void forget(struct lookup *lookup)
{
    list_remove(&lookup->node);
    free(lookup);
}

static void on_resolved(void *argument, int status, UNUSED int timeouts,
                        struct ares_addrinfo *found)
{
    struct lookup *lookup = argument;

    if (found) {
        take_addresses(lookup, found);
        ares_freeaddrinfo(found);
    }
    if (lookup->result.count == 0)
        lookup->result.outcome = outcome_of_status(status);
    if (lookup->result.outcome.code == DIAL_FAILED)
        end_if_outdated();
    LIST_EACH (waiter, &lookup->waiters, struct lookup_waiter, node) {
        list_remove(&waiter->node);
        waiter->done(waiter, &lookup->result);
    }
    if (lookup->result.count == 0) {
        forget(lookup);
        return;
    }
    if (list_count(&remembered) == REMEMBERED_NAMES_MAX)
        forget(LIST_FIRST(&remembered, struct lookup, node));
    list_remove(&lookup->node);
    list_append(&remembered, &lookup->node);
}

static struct lookup *find(struct list *lookups, const char *name)
{
    LIST_EACH (lookup, lookups, struct lookup, node) {
        if (text_equal(lookup->name, name))
            return lookup;
    }
    return NULL;
}

static void query(const char *name, struct lookup_waiter *waiter)
{
    static const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT};
    struct lookup_result refusal = {0};

    if (list_count(&pending) == DIALER_LOOKUPS_MAX)
        refusal.outcome = outcome_of(DIAL_BUSY, "too many names are being resolved");
    else if (!channel && open_channel() != ARES_SUCCESS)
        refusal.outcome = outcome_of(DIAL_FAILED, "cannot use the host's resolver configuration");
    if (refusal.outcome.code != DIAL_DONE) {
        waiter->done(waiter, &refusal);
        return;
    }

    struct lookup *lookup = NEW(struct lookup);
    text_copy(lookup->name, sizeof(lookup->name), name);
    list_init(&lookup->waiters);
    list_append(&lookup->waiters, &waiter->node);
    list_append(&pending, &lookup->node);
    ares_getaddrinfo(channel, name, NULL, &hints, on_resolved, lookup);
    settle();
}

void lookup_name(const char *name, struct lookup_waiter *waiter)
{
    struct lookup *known = find(&remembered, name);
    struct lookup *asked = find(&pending, name);

    if (known && known->expiry_ms > clock_monotonic_ms()) {
        waiter->done(waiter, &known->result);
        return;
    }
    if (known)
        forget(known);
    if (asked)
        list_append(&asked->waiters, &waiter->node);
    else
        query(name, waiter);
}

void lookups_start(void)
{
    was_resolv_conf_current = !is_resolv_conf_orphaned();
    list_init(&sockets);
    list_init(&pending);
    list_init(&remembered);
    uv_timer_init(uv_default_loop(), &timer);
}
