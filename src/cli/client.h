/*
 * A client of the native API, on libcurl. Calls block; a caught signal (interrupt.h) makes them
 * fail. A refusal becomes an error with the server's own message.
 */
#pragma once

#include <curl/curl.h>

#include "base/id.h"
#include "base/json.h"
#include "base/span.h"
#include "cli/local.h"

/* A zeroed client is unconnected. */
struct client {
    struct local_server local;
    char *url; /* with no '/' at its end */
    char *key;
    char *authority; /* the URL's host and port */
    char *prefix;    /* the URL's path, for a server behind a proxy */
    bool avoids_proxy;
    bool has_been_answered;
    CURL *curl;
};

enum client_fallback {
    CLIENT_NEEDS_SERVER,
    CLIENT_MAY_EMBED,
};

/* Chooses the server as the environment says. Close the client even after a failure. */
int client_open(struct client *client, enum client_fallback fallback, struct error *error);
void client_close(struct client *client);
/* Points a handle at a path of the server, with its TLS and proxy settings. */
void client_configure(const struct client *client, CURL *curl, const char *path,
                      char problem[CURL_ERROR_SIZE]);

/* Content that streams through a descriptor. */
struct transfer {
    int fd;
    int64_t size; /* of an upload */
};

/* Gets the content of a success as it arrives, however long it falls silent. */
struct reply_reader {
    int (*read)(void *context, struct span bytes, struct error *error);
    void *context;
};

struct request {
    const char *method;
    const char *path;
    const json_t *body;
    const struct transfer *upload;
    const struct transfer *download; /* only a success is written to it */
    const struct reply_reader *reader;
    const char *idempotency_key;
    unsigned wait_seconds;
    /* For a call whose answer must be known in order to clean up. */
    bool ignores_signals;
};

/* With the key. The caller frees them. */
struct curl_slist *client_headers(const struct client *client, const struct request *request);

/* `reply`, unless NULL, gets the JSON of a success. */
int client_send(struct client *client, const struct request *request, json_t **reply,
                struct error *error);
/* Every item of a collection, as one array. */
json_t *client_list(struct client *client, const char *path, struct error *error);
/* The same, but it stops at the page that brings the number of items to `enough`. */
json_t *client_list_some(struct client *client, const char *path, size_t enough,
                         struct error *error);
/*
 * Starts an operation and waits until it has succeeded. `sandbox_id` is set as soon as the server
 * has accepted it, so also when it then fails. `result`, unless NULL, gets the operation's.
 */
int client_operate(struct client *client, struct request request, char sandbox_id[ID_SIZE],
                   json_t **result, struct error *error);

/* The string member of that name, or "". */
const char *reply_text(const json_t *object, const char *name);
/* The integer member of that name, or 0. */
json_int_t reply_number(const json_t *object, const char *name);
/* Makes an error of what the server sent as one, in any of its shapes. Returns -1. */
int reply_to_error(const json_t *reply, long status, struct error *error);
