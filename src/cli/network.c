#include "cli/network.h"

#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/print.h"
#include "proto/policy.h"
#include "proto/request_path.h"

/* The API ignores these, but in a file they are more likely a rule in the wrong place. */
static void warn_of_unknown_members(const char *path, json_t *document, const json_t *normal)
{
    const char *name;
    json_t *value;

    json_object_foreach (document, name, value) {
        bool is_empty = json_is_null(value) || (json_is_array(value) && !json_array_size(value));

        if (!is_empty && !json_object_get(normal, name))
            print_complaint("%s: ignoring \"%s\", which is no member of a policy", path, name);
    }
}

static int read_document(const char *path, json_t **document, struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};
    json_error_t syntax;

    if (file_read(AT_FDCWD, path, POLICY_FILE_MAX, &content, error) < 0)
        return -1;
    if (!text_is_utf8(buffer_span(&content)) || strlen(buffer_text(&content)) < content.length)
        return FAIL(error, ERROR_INVALID, "%s is not UTF-8: save it in that encoding", path);

    const char *text = text_after(buffer_text(&content), BYTE_ORDER_MARK) ?: buffer_text(&content);
    *document = json_loads(text, JSON_REJECT_DUPLICATES, &syntax);
    if (!*document)
        return FAIL(error, ERROR_INVALID, "%s:%d:%d: not valid JSON: %s", path, syntax.line,
                    syntax.column, syntax.text);
    return 0;
}

int network_read_ceiling(const char *path, json_t **ceiling, struct error *error)
{
    AUTO_JSON json_t *document = NULL;

    if (read_document(path, &document, error) < 0)
        return -1;

    AUTO_POLICY struct policy *parsed = policy_parse_ceiling(document, error);
    if (!parsed)
        return FAIL_WRAP(error, "%s", path);
    *ceiling = policy_to_json(parsed);
    return 0;
}

int network_read_policy(const char *path, json_t **policy, struct error *error)
{
    AUTO_JSON json_t *document = NULL;

    if (read_document(path, &document, error) < 0)
        return -1;

    AUTO_POLICY struct policy *parsed = policy_parse(document, error);
    if (!parsed)
        return FAIL_WRAP(error, "%s", path);
    *policy = policy_to_json(parsed);
    warn_of_unknown_members(path, document, *policy);
    return 0;
}

/* Each of these cuts its part off the text, and puts it into the selector. */

static int cut_scheme(char **text, json_t *selector, struct error *error)
{
    static const struct {
        const char *name;
        int port;
    } schemes[] = {{"https", 443}, {"http", 80}, {"wss", 443}, {"ws", 80}};
    char *end = strstr(*text, "://");

    if (!end)
        return 0;
    *end = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        if (strcasecmp(*text, schemes[i].name) == 0) {
            *text = end + strlen("://");
            return json_object_set_new(selector, "ports", json_pack("[i]", schemes[i].port));
        }
    }
    return FAIL(error, ERROR_INVALID, "for other protocols than HTTP, write HOST:PORT");
}

static int cut_path(char *text, json_t *selector, struct error *error)
{
    char *path = strchr(text, '/');

    if (!path)
        return 0;

    char *last = strrchr(path, '/');
    if (text_equal(last, "/*"))
        last[1] = '\0';

    const char *problem = path_prefix_problem(path);
    if (problem || strlen(path) > POLICY_PATH_PREFIX_MAX)
        return FAIL(error, ERROR_INVALID, "the path %s", problem ? problem : "is too long");
    if (path[1])
        json_object_set_new(selector, "path_prefix", json_string(path));
    *path = '\0';
    return 0;
}

static int cut_port(char *text, json_t *selector, struct error *error)
{
    /* The colons of an IPv6 address end at its bracket, or at the length of its range. */
    char *rest = strpbrk(text, "]/") ?: text;
    char *colon = strchr(rest, ':');
    uint64_t port;

    if (!colon || strchr(colon + 1, ':'))
        return 0;
    if (!text_parse_number(span_of_text(colon + 1), UINT16_MAX, &port) || port == 0)
        return FAIL(error, ERROR_INVALID, "the port must be one number from 1 to %d", UINT16_MAX);
    *colon = '\0';
    return json_object_set_new(selector, "ports", json_pack("[i]", (int)port));
}

static int put_host(const char *text, json_t *selector, struct error *error)
{
    char host[HOST_SIZE];
    struct cidr range;

    if (host_normalize(span_of_text(text), host) == HOST_ADDRESS)
        return json_object_set_new(selector, "ip", json_string(host));
    if (cidr_parse(text, &range))
        return json_object_set_new(selector, "cidr", json_string(text));
    if (strpbrk(text, "/:["))
        return FAIL(error, ERROR_INVALID,
                    "write an address or a range as in 203.0.113.0/24 or [2001:db8::9]:443");
    if (strpbrk(text, ", "))
        return FAIL(error, ERROR_INVALID, "give each host an --allow of its own");
    if (text_equal(text, "*"))
        return FAIL(error, ERROR_INVALID, "\"*\" takes no scheme, port or path");
    if (text[0] == '.')
        return FAIL(error, ERROR_INVALID, "for the names below it, write '*%s'", text);
    if (host_pattern_parse(text, host, error) < 0)
        return -1;
    return json_object_set_new(selector, host[0] == '*' ? "wildcard_domain" : "domain",
                               json_string(host));
}

/* After an address, and outside a URL, a slash starts the length of a range. */
static bool starts_with_address(const char *text)
{
    AUTO_FREE char *first = xstrndup(text, strcspn(text, "/"));
    struct address address;

    return address_parse(first, &address);
}

static int read_selector(char *text, json_t *selector, struct error *error)
{
    bool has_path = strstr(text, "://") || !starts_with_address(text);

    if (cut_scheme(&text, selector, error) < 0 ||
        (has_path && cut_path(text, selector, error) < 0) || cut_port(text, selector, error) < 0)
        return -1;
    return put_host(text, selector, error);
}

int network_allow(const char *text, json_t **policy, struct error *error)
{
    struct span trimmed = span_trim(span_of_text(text));
    AUTO_FREE char *copy = xstrndup((const char *)trimmed.data, trimmed.length);
    AUTO_JSON json_t *selector = json_object();

    if (!*policy)
        *policy = json_pack("{s{ss s[]}}", "egress", "default_action", "deny", "allow");

    json_t *egress = json_object_get(*policy, "egress");
    if (text_equal(copy, "*"))
        return json_object_set_new(egress, "default_action", json_string("allow"));
    if (read_selector(copy, selector, error) == 0)
        return json_array_append(json_object_get(egress, "allow"), selector);

    /* A message repeats neither a password nor a query. */
    const char *sign = strchr(text, '@');
    if (sign && sign > text && sign[-1] != '/')
        return FAIL(error, ERROR_INVALID, "--allow takes a host, without a user or a password");
    return FAIL_WRAP(error, "--allow \"%.*s\"", (int)strcspn(text, "?"), text);
}
