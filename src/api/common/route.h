/* What a route is, and how a path finds one. No I/O; trusts only the routes. */
#pragma once

#include "base/error.h"

#define ROUTE_PARAMETERS_MAX 3

struct call;

enum route_access {
    ACCESS_KEY, /* on envd's routes, the sandbox's token */
    ACCESS_ADMIN,
    ACCESS_PUBLIC,
    /* The handler checks a session's token or a signature. HEAD is refused. */
    ACCESS_SESSION,
};

enum route_body {
    /* The handler runs at once. It may ignore the body, or stream it with call_watch. */
    BODY_UNREAD,
    /* The handler runs once a JSON object has arrived. */
    BODY_JSON,
    /* The same, but no body at all reads as {}. */
    BODY_JSON_OPTIONAL,
    /* As BODY_JSON, but the text is wiped afterwards, and no error quotes it. */
    BODY_JSON_SECRET,
    /* The handler runs once a body of any type has arrived, and takes http_body_collected. */
    BODY_BYTES,
};

/* A table of routes ends with a zeroed one. */
struct route {
    const char *method; /* or "*" for all */
    /*
     * As in "/v1/things/{thing_id}:poke". A parameter ends at '/' or ':', and is never empty. A
     * final '*' adds every path below.
     */
    const char *path;
    /* Returns 0 if it has replied or will. After -1 the error is the reply. */
    int (*handle)(struct call *call, struct error *error);
    enum route_body body;
    enum route_access access;
    size_t body_max; /* of a collected body; 0 for BODY_DEFAULT_MAX */
};

/* The parameters of a path, decoded, in the order of its pattern. */
struct route_match {
    char *values[ROUTE_PARAMETERS_MAX];
};

/* `path` is still percent-encoded. On success the caller releases `match`, which may be NULL. */
bool route_match(const char *pattern, const char *path, struct route_match *match);
void route_match_release(struct route_match *match);
/* `name` must be in the pattern. */
char *route_parameter(const char *pattern, const struct route_match *match, const char *name);

/* Whether the route serves this method. HEAD is served as GET. */
bool route_accepts(const struct route *route, const char *method);
