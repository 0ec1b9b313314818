#include "proto/field_name.h"

#include <ctype.h>
#include <strings.h>

static const char *const rerouting[] = {
    "fastly-*",
    "forwarded",
    "host",
    "x-backend-host",
    "x-envoy-*",
    "x-forwarded-host",
    "x-forwarded-path",
    "x-forwarded-port",
    "x-forwarded-prefix",
    "x-forwarded-proto",
    "x-forwarded-scheme",
    "x-forwarded-server",
    "x-forwarded-uri",
    "x-forwarded-url",
    "x-host",
    "x-http-host-override",
    "x-middleware-*",
    "x-original-host",
    "x-original-uri",
    "x-original-url",
    "x-override-url",
    "x-rewrite-url",
    NULL,
};

const char *const method_override_fields[] = {
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    NULL,
};

static bool resembles(const char *name, const char *pattern)
{
    for (; *name && *pattern != '*'; name++, pattern++) {
        if ((isalnum((uint8_t)*name) ? tolower((uint8_t)*name) : '-') != *pattern)
            return false;
    }
    return *pattern == '\0' || *pattern == '*';
}

bool field_is_among(const char *name, const char *const *names)
{
    while (*names && !resembles(name, *names))
        names++;
    return *names != NULL;
}

bool field_reroutes(const char *name)
{
    /* That one only authenticates to Fastly's own API. */
    return field_is_among(name, rerouting) && strcasecmp(name, "Fastly-Key") != 0;
}
