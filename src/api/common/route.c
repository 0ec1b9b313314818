#include "api/common/route.h"

#include "base/memory.h"
#include "base/text.h"
#include "http/target.h"

static bool find_parameters(const char *pattern, const char *path,
                            struct span found[ROUTE_PARAMETERS_MAX])
{
    size_t count = 0;

    while (*pattern) {
        if (*pattern == '*')
            return *path == '\0' || *path == '/';
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t length = strcspn(path, "/:");
        if (length == 0)
            return false;
        CHECK(count < ROUTE_PARAMETERS_MAX);
        found[count++] = span_of(path, length);
        path += length;
        pattern += strcspn(pattern, "}") + 1;
    }
    return *path == '\0';
}

bool route_match(const char *pattern, const char *path, struct route_match *match)
{
    struct span found[ROUTE_PARAMETERS_MAX] = {0};

    if (!find_parameters(pattern, path, found))
        return false;
    if (!match)
        return true;

    *match = (struct route_match){0};
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX && found[i].data; i++) {
        match->values[i] = xstrndup((const char *)found[i].data, found[i].length);
        if (!http_percent_decode(match->values[i])) {
            route_match_release(match);
            return false;
        }
    }
    return true;
}

void route_match_release(struct route_match *match)
{
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX; i++)
        free(TAKE(match->values[i]));
}

char *route_parameter(const char *pattern, const struct route_match *match, const char *name)
{
    for (size_t i = 0;; i++) {
        pattern = strchr(pattern, '{');
        CHECK(pattern && i < ROUTE_PARAMETERS_MAX);
        const char *rest = text_after(++pattern, name);
        if (rest && *rest == '}')
            return match->values[i];
    }
}

bool route_accepts(const struct route *route, const char *method)
{
    /* Fetching a session's stream starts its process, which a HEAD must not do. */
    if (text_equal(method, "HEAD") && route->access != ACCESS_SESSION)
        method = "GET";
    return text_equal(route->method, method) || text_equal(route->method, "*");
}
