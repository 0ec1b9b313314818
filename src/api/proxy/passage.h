/*
 * What crosses between a client and a server in a guest, in the heads of a request and its reply.
 * No I/O. The guest must learn no credential of ours, and its reply must have no effect beyond its
 * own origin. Heads are always written anew from what was parsed.
 */
#pragma once

#include "base/buffer.h"
#include "http/field_list.h"

/* Holds a redirect that a client must not follow with its credentials. */
#define FOREIGN_LOCATION_FIELD "Airlock-Guest-Location"
/* Gives the code interpreter the sandbox's variables, as a JSON object in base64. */
#define ENVIRONMENT_FIELD "Airlock-Environment"

struct passage {
    const struct http_head *request;
    const char *target;      /* as the guest sees it; starts with '/' */
    const char *prefix;      /* the part of the client's path that comes before it, or "" */
    const char *host;        /* as the guest sees it */
    const char *environment; /* for ENVIRONMENT_FIELD, or NULL */
    uint16_t port;
    bool is_secure;
    /* False if the client addressed the API's own host. */
    bool has_own_origin;
};

/* Whether the request asks for a WebSocket, which is the only upgrade that is passed on. */
bool passage_is_upgrade(const struct passage *passage);

/*
 * Appends the head for the guest. It asks to close after one reply. Fields that hold an API key, a
 * session's token or one of `secrets`, which ends with NULL, are left out.
 */
void passage_write_request(const struct passage *passage, const char *const *secrets,
                           struct buffer *to);

/*
 * Adds the fields for the client, but for those of the framing. `reply` is final or a 101. Returns
 * NULL, or a static sentence on why the reply cannot be passed on.
 */
const char *passage_translate_reply(const struct passage *passage, const struct http_head *reply,
                                    struct field_list *fields);
