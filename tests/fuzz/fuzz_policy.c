/* The input is a guest's host, method and path, one to a line, and then a policy document. */
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/policy.h"
#include "proto/request_path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A verdict on a flow or a request never grants what a coarser one refuses. */
static void check_verdicts(const struct policy *policy, const struct policy_request *request)
{
    struct policy_binding bindings[POLICY_HEADERS_MAX];
    bool may_dial = policy_judge_dial(policy, request->host, request->port, false).is_allowed;
    bool may_ask = policy_judge_request(policy, request).is_allowed;

    CHECK(!may_dial || policy_judge_name(policy, request->host).is_allowed);
    CHECK(!may_ask || may_dial);
    for (enum flow_protocol protocol = FLOW_TLS; protocol <= FLOW_OTHER; protocol++) {
        struct verdict flow = policy_judge_flow(policy, request->host, request->port, protocol);

        CHECK(!flow.is_allowed || may_dial);
        CHECK(!flow.is_allowed || flow.must_inspect || may_ask);
    }
    CHECK(policy_find_bindings(policy, request, bindings) <= POLICY_HEADERS_MAX);
}

/* No document gets past a ceiling that allows only GET to one host, nor hides a flow from it. */
static void check_ceiling(const json_t *document, const struct policy_request *request)
{
    AUTO_JSON json_t *ceiling =
        json_pack("{s{ss s[{ss s[s]}]}}", "egress", "default_action", "deny", "allow", "domain",
                  "api.example.com", "methods", "GET");
    struct error error;
    AUTO_POLICY struct policy *policy = policy_parse_under(document, ceiling, &error);
    struct verdict flow = policy_judge_flow(policy, request->host, request->port, FLOW_TLS);

    CHECK(policy != NULL);
    CHECK(!flow.is_allowed || (flow.must_inspect && text_equal(request->host, "api.example.com")));
    CHECK(!policy_judge_request(policy, request).is_allowed ||
          span_equal(request->method, span_of_text("GET")));
    check_verdicts(policy, request);
}

static void check_document(struct span input, const struct policy_request *request)
{
    AUTO_JSON json_t *document =
        json_loadb((const char *)input.data, input.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    struct error error;
    AUTO_POLICY struct policy *policy = policy_parse(document, &error);

    if (!policy) {
        CHECK(text_is_utf8(span_of_text(error.message)));
        return;
    }

    AUTO_JSON json_t *normal = policy_to_json(policy);
    AUTO_POLICY struct policy *again = policy_parse(normal, &error);
    CHECK(again != NULL);
    AUTO_JSON json_t *normal_again = policy_to_json(again);
    CHECK(json_equal(normal, normal_again));
    check_verdicts(policy, request);
    check_ceiling(document, request);
}

static void check_host(struct span text, char host[HOST_SIZE])
{
    enum host_kind kind = host_normalize(text, host);
    char again[HOST_SIZE];

    CHECK(host_normalize(span_of_text(host), again) == kind && text_equal(host, again));
}

static void check_path(struct span target)
{
    static const char *const prefixes[] = {"/", "/v1", "/v1/", "/@scope/name"};
    AUTO_REQUEST_PATH struct request_path path = request_path_read(target);

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        CHECK(request_path_may_reach(&path, prefixes[i]) ||
              !request_path_stays_below(&path, prefixes[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = span_of(data, size);
    char host[HOST_SIZE];
    struct policy_request request = {.host = host, .port = 443};
    struct span name;

    if (!span_take_until(&input, '\n', &name) || !span_take_until(&input, '\n', &request.method) ||
        !span_take_until(&input, '\n', &request.path))
        return 0;
    check_host(name, host);
    check_path(request.path);
    check_document(input, &request);
    return 0;
}
