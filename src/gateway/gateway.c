#include "gateway/gateway.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/id.h"
#include "base/memory.h"
#include "gateway/connection.h"
#include "gateway/control.h"
#include "gateway/credentials.h"
#include "gateway/leaf.h"
#include "gateway/names.h"
#include "gateway/udp.h"

/* Buffers come and go with every burst, which should not cost system calls. */
#define HEAP_SLACK MIB(1)

struct gateway gateway;

void gateway_poll_init(uv_poll_t *poll, int fd, void *data)
{
    CHECK(uv_poll_init(gateway.loop, poll, fd) == 0);
    poll->data = data;
}

void gateway_timer_init(uv_timer_t *timer, void *data)
{
    CHECK(uv_timer_init(gateway.loop, timer) == 0);
    timer->data = data;
}

static struct policy *read_configuration(json_t *configuration, struct error *error)
{
    if (!json_is_object(configuration)) {
        error_set(error, ERROR_INVALID, "the configuration is not a JSON object");
        return NULL;
    }

    AUTO_POLICY struct policy *policy = policy_parse_under(
        json_object_get(configuration, "policy"), json_object_get(configuration, "ceiling"), error);
    if (!policy)
        return NULL;
    credentials_note_policy(gateway.credentials, policy);
    if (credentials_configure(gateway.credentials, json_object_get(configuration, "secrets"),
                              error) < 0)
        return NULL;
    leaves_configure(json_string_value(json_object_get(configuration, "certificate")),
                     json_string_value(json_object_get(configuration, "key")));
    for (size_t i = 0; policy_allowed_name(policy, i); i++)
        names_assign(policy_allowed_name(policy, i));
    return TAKE(policy);
}

int gateway_configure(json_t *configuration, struct error *error)
{
    static bool is_serving;
    struct policy *former = gateway.policy;

    gateway.policy = read_configuration(configuration, error);
    if (!gateway.policy) {
        struct error ignored;

        credentials_configure(gateway.credentials, NULL, &ignored);
        leaves_configure(NULL, NULL);
    }
    /* Until now the guest's traffic has waited in the kernel, so that a restart refuses none. */
    if (!is_serving) {
        connections_start();
        udp_start();
        is_serving = true;
    }
    connections_reconfigure();
    udp_reconfigure();
    policy_free(former);
    return gateway.policy ? 0 : -1;
}

static int prepare_process(struct error *error)
{
    size_t seed;

    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){GATEWAY_OPEN_FILES, GATEWAY_OPEN_FILES}) < 0)
        return FAIL_ERRNO(error, "cannot allow the gateway %d open files", GATEWAY_OPEN_FILES);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
    random_fill(&seed, sizeof(seed));
    json_object_seed(seed | 1);
    /* The only JSON here is the configuration, with its secrets and its key. */
    json_set_alloc_funcs(malloc, free_wiped);
    return gateway_confine(error);
}

int gateway_run(const char *roots_directory, struct error *error)
{
    if (prepare_process(error) < 0)
        return -1;
    gateway.loop = uv_default_loop();
    if (!gateway.loop)
        return FAIL(error, ERROR_INTERNAL, "cannot start the gateway's loop");
    if (endpoints_start(error) < 0)
        return -1;
    gateway.credentials = credentials_new();
    tls_start(roots_directory);
    dials_start();
    control_start();
    uv_run(gateway.loop, UV_RUN_DEFAULT);
    control_flush();
    return 0;
}
