/*
 * A sandbox's network policy, and its verdicts. Documents come from API clients; hosts, methods and
 * paths come from the guest. No I/O. A NULL policy allows nothing.
 *
 * A `host` is a name or an address, as host_normalize leaves it. Only name rules and the default
 * admit a name, and only address rules and the default admit an address. Deny beats allow,
 * unless the policy's precedence says otherwise.
 */
#pragma once

#include <jansson.h>

#include "proto/address.h"
#include "proto/host.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

#define POLICY_SELECTORS_MAX 1024 /* in each of allow, deny and the exemptions */
#define POLICY_PORTS_MAX 128      /* in one selector */
#define POLICY_METHODS_MAX 16     /* in one selector or credential rule */
#define POLICY_METHOD_MAX 32
#define POLICY_PATH_PREFIX_MAX 2048
#define POLICY_CREDENTIAL_RULES_MAX 128
#define POLICY_HEADER_RULES_MAX 128
#define POLICY_HEADERS_MAX 32     /* different names, in all rules together */
#define POLICY_PARTS_MAX 256      /* of values, in all header rules together */
#define POLICY_TEXT_MAX KIB(8)    /* in one part */
#define POLICY_TEXTS_MAX KIB(256) /* in all of them */
#define POLICY_IDENTIFIER_MAX 128 /* a rule's id, a header's name, a secret's id */

struct policy;

/* ERROR_INVALID names the element, as in "egress.allow[2].ports[0]: ...". */
struct policy *policy_parse(const json_t *document, struct error *error);
/* An operator's ceiling is a policy that sets no headers. */
struct policy *policy_parse_ceiling(const json_t *document, struct error *error);
/*
 * A policy whose every verdict also needs the consent of `ceiling`, unless that is NULL. A flow is
 * inspected if either asks for it.
 */
struct policy *policy_parse_under(const json_t *document, const json_t *ceiling,
                                  struct error *error);
/* The normal form, which parses to the same policy. The caller owns it. */
json_t *policy_to_json(const struct policy *policy);
void policy_free(struct policy *policy);

static inline void policy_free_indirect(struct policy **policy)
{
    policy_free(*policy);
}

#define AUTO_POLICY __attribute__((cleanup(policy_free_indirect)))

/* Counts from 0 until NULL, and may repeat itself. */
const char *policy_allowed_name(const struct policy *policy, size_t index); /* no wildcards */

typedef void policy_text_visitor(void *context, const char *host_pattern, const char *header_name,
                                 const char *text);
/* The texts that header rules put in Authorization, or in a header whose name ends in "key". */
void policy_visit_credential_texts(const struct policy *policy, policy_text_visitor *visit,
                                   void *context);

#define CEILING_RULE "ceiling"

/* A value that outlives its policy. */
struct verdict {
    bool is_allowed;
    /* policy_judge_flow only: terminate it if it is TLS, and judge each request. */
    bool must_inspect;
    char rule[16];      /* "allow[2]", "deny[0]", "default" or CEILING_RULE */
    const char *reason; /* static: why not, for people; "" if it is allowed */
};

/* Whether a name may be resolved: whether anything could be allowed to it. */
struct verdict policy_judge_name(const struct policy *policy, const char *name);

/*
 * Whether a socket may be opened. For UDP that is all. TCP is allowed if some protocol could pass,
 * and policy_judge_flow then says whether the one spoken does.
 */
struct verdict policy_judge_dial(const struct policy *policy, const char *host, uint16_t port,
                                 bool is_udp);

/*
 * Whether the address that an allowed name resolves to escapes the deny rules; port 0 asks whether
 * it does on some port. The dialer asks before it dials, and applies address_guard too. The gateway
 * keeps the address from each ANSWER, and asks again under every new policy.
 */
struct verdict policy_judge_resolved(const struct policy *policy, const char *name,
                                     const struct address *address, uint16_t port);

enum flow_protocol {
    FLOW_TLS,
    FLOW_HTTP,  /* HTTP/1.x or HTTP/2 in the clear */
    FLOW_OTHER, /* also for what is inside terminated TLS and is not HTTP */
};

/* Whether a TCP flow is refused, passes opaquely or is inspected. */
struct verdict policy_judge_flow(const struct policy *policy, const char *host, uint16_t port,
                                 enum flow_protocol protocol);

/*
 * Whether TLS to this host is ours to terminate: interception is on and the host is not exempt.
 * If so, a refused flow's handshake can be finished in order to say why.
 */
bool policy_intercepts(const struct policy *policy, const char *host, uint16_t port);

struct policy_request {
    const char *host;
    uint16_t port;
    struct span method;
    struct span path; /* exactly as it will go upstream, with or without its query */
};

struct verdict policy_judge_request(const struct policy *policy,
                                    const struct policy_request *request);

/* The text belongs to the policy. */
struct policy_binding {
    const char *rule_id;
    const char *header_name;
    /* The value is one of these: a secret, or {"text"}, {"secret"} and {"sealed"} parts to join. */
    const char *secret_id;
    const json_t *parts;
    bool needs_tls; /* it holds a secret, or is a header for credentials */
};

/*
 * The headers that are set on a request: each by the first credential rule that matches, and the
 * rest by the first header rule for its host alone. Returns how many. It grants nothing, and knows
 * neither the transport nor the hosts of a secret.
 */
size_t policy_find_bindings(const struct policy *policy, const struct policy_request *request,
                            struct policy_binding bindings[POLICY_HEADERS_MAX]);
