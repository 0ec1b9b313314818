#include "gateway/destination.h"

#include <arpa/inet.h>

#include "base/text.h"
#include "gateway/gateway.h"
#include "gateway/names.h"

bool destination_host(struct in_addr address, char *host, size_t size)
{
    if (!names_is_synthetic(address)) {
        CHECK(inet_ntop(AF_INET, &address, host, (socklen_t)size));
        return false;
    }
    const char *name = names_find(address);
    text_copy(host, size, name ? name : "");
    return true;
}

struct verdict destination_judge(const char *host, const char *dialled, uint16_t port, bool is_udp)
{
    struct address address;

    if (!host[0])
        return (struct verdict){.reason = "the address stands for no name that was looked up"};
    if (port == 0)
        return (struct verdict){.reason = "0 is not a port"};

    struct verdict verdict = policy_judge_dial(gateway.policy, host, port, is_udp);
    if (!verdict.is_allowed || text_equal(host, dialled) || !address_parse(dialled, &address))
        return verdict;
    struct verdict resolved = policy_judge_resolved(gateway.policy, host, &address, port);
    return resolved.is_allowed ? verdict : resolved;
}
