#include "cli/client.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "http/head.h"
#include "http/target.h"

#define REPLY_MAX MIB(64)
#define CONNECT_SECONDS 15L
/* A call on which nothing moves for this long has failed. */
#define STALL_SECONDS 120L
#define TRIES_MAX 5
#define FIRST_BACKOFF_MS 500
/* Short, since signals wait meanwhile. */
#define FIRST_WAIT_SECONDS 1
#define LATER_WAIT_SECONDS 20
#define POLL_PAUSE_MS 50

/* One try of one request. */
struct attempt {
    struct client *client;
    const struct request *request;
    struct buffer reply;
    long status;
    int64_t uploaded;
    bool has_failed_here; /* `error` says why */
    bool may_retry;
    struct error *error;
};

/* The variable without the white space that pasting leaves around it; NULL if that is all. */
static char *read_variable(const char *name)
{
    static const char blanks[] = " \t\r\n";
    const char *value = getenv(name);

    if (!value)
        return NULL;
    value += strspn(value, blanks);
    size_t length = strlen(value);
    while (length > 0 && strchr(blanks, value[length - 1]))
        length--;
    return length > 0 ? xstrndup(value, length) : NULL;
}

static int split_url(struct client *client, struct error *error)
{
    const char *authority = text_after(client->url, "http://");

    if (!authority)
        authority = text_after(client->url, "https://");
    if (!authority || strcspn(authority, "/") == 0 || strpbrk(authority, "@?# \t\r\n"))
        return FAIL(error, ERROR_INVALID, "AIRLOCK_URL must look like https://example.com:8443");
    for (char *end = strchr(client->url, '\0'); end[-1] == '/';)
        *--end = '\0';
    client->authority = xstrndup(authority, strcspn(authority, "/"));
    client->prefix = xstrdup(authority + strlen(client->authority));
    client->avoids_proxy = client->local.url || text_after(authority, "127.") ||
                           text_after(authority, "localhost:") || text_after(authority, "[::1]");
    return 0;
}

static int find_local_server(struct client *client, enum client_fallback fallback,
                             struct error *error)
{
    if ((fallback == CLIENT_MAY_EMBED ? local_server_find_or_start(&client->local, error)
                                      : local_server_find(&client->local, error)) < 0)
        return -1;
    client->url = xstrdup(client->local.url);
    if (!client->key || client->local.is_embedded) {
        free(client->key);
        client->key = xstrdup(client->local.key);
    }
    return 0;
}

int client_open(struct client *client, enum client_fallback fallback, struct error *error)
{
    client->url = read_variable("AIRLOCK_URL");
    client->key = read_variable("AIRLOCK_API_KEY");
    if (!client->url && find_local_server(client, fallback, error) < 0)
        return -1;
    if (!client->key)
        return FAIL(error, ERROR_INVALID, "AIRLOCK_URL is set, but AIRLOCK_API_KEY is not");
    if (!http_is_field_value(span_of_text(client->key)))
        return FAIL(error, ERROR_INVALID, "AIRLOCK_API_KEY must be one line");
    if (split_url(client, error) < 0)
        return -1;
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    client->curl = curl_easy_init();
    CHECK(client->curl);
    return 0;
}

void client_close(struct client *client)
{
    if (client->curl) {
        curl_easy_cleanup(client->curl);
        curl_global_cleanup();
    }
    local_server_release(&client->local);
    free(client->url);
    free(client->key);
    free(client->authority);
    free(client->prefix);
}

/* libcurl checks a pinned key even when it checks nothing else. */
static void trust_only(CURL *curl, const char *key_digest)
{
    AUTO_FREE char *pin = xprintf("sha256//%s", key_digest);

    CHECK(curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, pin) == CURLE_OK);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
}

void client_configure(const struct client *client, CURL *curl, const char *path,
                      char problem[CURL_ERROR_SIZE])
{
    AUTO_FREE char *url = xprintf("%s%s", client->url, path);
    AUTO_FREE char *ca_file = read_variable("AIRLOCK_CA_FILE");

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "airlock/" AIRLOCK_VERSION);
    if (client->avoids_proxy)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (client->local.tls_pin) {
        trust_only(curl, client->local.tls_pin);
    } else if (ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

const char *reply_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text ? text : "";
}

json_int_t reply_number(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

int reply_to_error(const json_t *reply, long status, struct error *error)
{
    const json_t *nested = json_object_get(reply, "error");
    const char *message = reply_text(nested ? nested : reply, "message");
    enum error_code code = ERROR_INTERNAL;

    if (status == 404)
        code = ERROR_NOT_FOUND;
    if (status >= 502 && status <= 504)
        code = ERROR_UNAVAILABLE;
    if (*message == '\0')
        return FAIL(error, code, "the server answered with status %ld", status);
    return FAIL(error, code, "%s", message);
}

static bool is_success(long status)
{
    return status >= 200 && status <= 299;
}

static size_t on_content(char *data, UNUSED size_t one, size_t size, void *context)
{
    struct attempt *attempt = context;
    const struct transfer *download = attempt->request->download;
    const struct reply_reader *reader = attempt->request->reader;

    curl_easy_getinfo(attempt->client->curl, CURLINFO_RESPONSE_CODE, &attempt->status);
    if (reader && is_success(attempt->status)) {
        if (reader->read(reader->context, span_of(data, size), attempt->error) == 0)
            return size;
    } else if (download && is_success(attempt->status)) {
        if (fd_write_all(download->fd, span_of(data, size)) == 0)
            return size;
        error_set_errno(attempt->error, "cannot write");
    } else if (size <= REPLY_MAX - attempt->reply.length) {
        buffer_append(&attempt->reply, data, size);
        return size;
    } else {
        error_set(attempt->error, ERROR_INTERNAL, "the server's reply is too large");
    }
    attempt->has_failed_here = true;
    return 0;
}

static size_t on_room(char *room, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    const struct transfer *upload = attempt->request->upload;
    size_t wanted = LESSER(size * count, (size_t)(upload->size - attempt->uploaded));
    ssize_t length = pread(upload->fd, room, wanted, attempt->uploaded);

    if (length > 0 || wanted == 0) {
        attempt->uploaded += length;
        return (size_t)length;
    }
    if (length < 0)
        error_set_errno(attempt->error, "cannot read");
    else
        error_set(attempt->error, ERROR_CONFLICT, "it shrank while it was being read");
    attempt->has_failed_here = true;
    return CURL_READFUNC_ABORT;
}

/* libcurl starts an upload over when a kept connection turns out to be closed. */
static int on_rewind(void *context, curl_off_t offset, UNUSED int origin)
{
    ((struct attempt *)context)->uploaded = offset;
    return CURL_SEEKFUNC_OK;
}

static int on_progress(void *context, UNUSED curl_off_t download_size, UNUSED curl_off_t downloaded,
                       UNUSED curl_off_t upload_size, UNUSED curl_off_t uploaded)
{
    const struct attempt *attempt = context;

    return !attempt->request->ignores_signals && interrupt_wait(0);
}

static void add_header(struct curl_slist **headers, char *line)
{
    *headers = curl_slist_append(*headers, line);
    CHECK(*headers);
    free(line);
}

struct curl_slist *client_headers(const struct client *client, const struct request *request)
{
    struct curl_slist *headers = NULL;

    add_header(&headers, xprintf("Authorization: Bearer %s", client->key));
    add_header(&headers, xstrdup("Expect:"));
    if (request->body || request->upload)
        add_header(&headers, xprintf("Content-Type: application/%s",
                                     request->body ? "json" : "octet-stream"));
    if (request->idempotency_key)
        add_header(&headers, xprintf("Idempotency-Key: %s", request->idempotency_key));
    if (request->wait_seconds > 0)
        add_header(&headers, xprintf("Prefer: wait=%u", request->wait_seconds));
    return headers;
}

static int perform(struct attempt *attempt)
{
    const struct request *request = attempt->request;
    CURL *curl = attempt->client->curl;
    AUTO_FREE char *body = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL;
    struct curl_slist *headers = client_headers(attempt->client, request);
    char problem[CURL_ERROR_SIZE] = "";

    client_configure(attempt->client, curl, request->path, problem);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_content);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, attempt);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, request->reader ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    if (body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    if (request->upload) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload->size);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
        curl_easy_setopt(curl, CURLOPT_READDATA, attempt);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_rewind);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, attempt);
    }
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &attempt->status);
    curl_easy_reset(curl);
    curl_slist_free_all(headers);

    if (result == CURLE_OK || attempt->has_failed_here)
        return result == CURLE_OK ? 0 : -1;
    /* A server that was there a moment ago is probably restarting. */
    attempt->may_retry = attempt->client->has_been_answered &&
                         (result == CURLE_COULDNT_CONNECT ||
                          (request->idempotency_key && result != CURLE_ABORTED_BY_CALLBACK));
    return FAIL(attempt->error, ERROR_UNAVAILABLE, "the call to %s failed: %s%s",
                attempt->client->url, *problem ? problem : curl_easy_strerror(result),
                result == CURLE_PEER_FAILED_VERIFICATION ? " (see AIRLOCK_CA_FILE)" : "");
}

static int try_once(struct attempt *attempt, json_t **reply)
{
    if (perform(attempt) < 0)
        return -1;
    attempt->client->has_been_answered = true;

    AUTO_JSON json_t *value =
        json_loadb((const char *)buffer_span(&attempt->reply).data, attempt->reply.length, 0, NULL);
    if (!is_success(attempt->status)) {
        const char *code = reply_text(value, "code");

        attempt->may_retry =
            text_equal(code, "rate_limited") || text_equal(code, "service_unavailable");
        return reply_to_error(value, attempt->status, attempt->error);
    }
    if (reply && !json_is_object(value))
        return FAIL(attempt->error, ERROR_INTERNAL, "%s does not answer like an Airlock server",
                    attempt->client->url);
    if (reply)
        *reply = TAKE(value);
    return 0;
}

int client_send(struct client *client, const struct request *request, json_t **reply,
                struct error *error)
{
    for (unsigned tries = 1;; tries++) {
        struct attempt attempt = {client, request, .error = error};
        int result = try_once(&attempt, reply);

        buffer_release(&attempt.reply);
        if (result == 0 || !attempt.may_retry || tries == TRIES_MAX ||
            interrupt_wait(FIRST_BACKOFF_MS << (tries - 1)))
            return result;
    }
}

json_t *client_list(struct client *client, const char *path, struct error *error)
{
    return client_list_some(client, path, SIZE_MAX, error);
}

json_t *client_list_some(struct client *client, const char *path, size_t enough,
                         struct error *error)
{
    AUTO_JSON json_t *items = json_array();
    AUTO_BUFFER struct buffer page_path = {0};

    buffer_printf(&page_path, "%s", path);
    for (;;) {
        AUTO_JSON json_t *page = NULL;

        if (client_send(client, &(struct request){"GET", buffer_text(&page_path)}, &page, error) <
            0)
            return NULL;
        json_array_extend(items, json_object_get(page, "data"));
        if (*reply_text(page, "next_cursor") == '\0' || json_array_size(items) >= enough)
            return TAKE(items);
        buffer_clear(&page_path);
        buffer_printf(&page_path, "%s%ccursor=", path, strchr(path, '?') ? '&' : '?');
        http_percent_encode(&page_path, reply_text(page, "next_cursor"));
    }
}

static bool is_unfinished(const json_t *operation)
{
    const char *state = reply_text(operation, "state");

    return !operation || text_equal(state, "queued") || text_equal(state, "running");
}

int client_operate(struct client *client, struct request request, char sandbox_id[ID_SIZE],
                   json_t **result, struct error *error)
{
    AUTO_JSON json_t *accepted = NULL;
    char key[ID_SIZE];

    id_generate(key, "cli_");
    request.idempotency_key = key;
    request.wait_seconds = FIRST_WAIT_SECONDS;
    request.ignores_signals = true;
    if (client_send(client, &request, &accepted, error) < 0)
        return -1;
    text_copy(sandbox_id, ID_SIZE, reply_text(accepted, "sandbox_id"));

    AUTO_JSON json_t *operation = json_incref(json_object_get(accepted, "operation"));
    AUTO_FREE char *path = xprintf("/v1/operations/%s", reply_text(accepted, "operation_id"));
    request = (struct request){"GET", path, .wait_seconds = LATER_WAIT_SECONDS};
    while (is_unfinished(operation)) {
        json_decref(TAKE(operation));
        if (interrupt_wait(POLL_PAUSE_MS))
            return FAIL(error, ERROR_UNAVAILABLE, "interrupted");
        if (client_send(client, &request, &operation, error) < 0)
            return -1;
    }
    if (text_equal(reply_text(operation, "state"), "succeeded")) {
        if (result)
            *result = json_incref(json_object_get(operation, "result") ?: json_null());
        return 0;
    }
    const char *reason = reply_text(json_object_get(operation, "terminal_error"), "message");
    return FAIL(error, ERROR_INTERNAL, "%s", *reason ? reason : "the operation did not succeed");
}
