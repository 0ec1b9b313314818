/* `airlock mcp`: a bridge from stdio to the server. Each request is one POST; many run at once. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "api/mcp/mcp.h"
#include "api/mcp/rpc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/mcp_profile.h"

#define POSTS_MAX 64
#define READ_SIZE KIB(64)
/* Above what the server takes, so that the refusal of a long request can still name its id. */
#define LINE_MAX_BYTES (4 * RPC_MESSAGE_MAX)
#define RESPONSE_MAX MIB(64)
/* For answers that are under way when the input ends. A host waits little longer for our exit. */
#define LAST_ANSWERS_MS 1000
#define POLL_MS 1000

struct post {
    struct list node;
    json_t *id;
    CURL *curl;
    char *body;
    struct buffer response;
    char problem[CURL_ERROR_SIZE];
};

struct bridge {
    struct client *client;
    json_t *profile;
    bool has_lost_output;
    CURLM *multi;
    struct curl_slist *headers;
    struct list posts;

    struct buffer line;
    bool line_is_too_long;
};

/* Takes over `response`. */
static void respond(struct bridge *bridge, json_t *response)
{
    AUTO_FREE char *text = json_dumps(response, JSON_COMPACT);

    CHECK(text);
    json_decref(response);
    bridge->has_lost_output |= fd_write_all(STDOUT_FILENO, span_of_text(text)) < 0 ||
                               fd_write_all(STDOUT_FILENO, span_of_text("\n")) < 0;
}

/* To the server. */

/* Closing the connection of an unanswered request is what cancels it. */
static void post_free(struct bridge *bridge, struct post *post)
{
    curl_multi_remove_handle(bridge->multi, post->curl);
    curl_easy_cleanup(post->curl);
    list_remove(&post->node);
    buffer_release(&post->response);
    json_decref(post->id);
    free(post->body);
    free(post);
}

static size_t on_content(char *data, UNUSED size_t one, size_t size, void *context)
{
    struct post *post = context;

    if (size > RESPONSE_MAX - post->response.length)
        return 0;
    buffer_append(&post->response, data, size);
    return size;
}

static void post_start(struct bridge *bridge, json_t *message, json_t *id)
{
    AUTO_JSON json_t *body = json_pack("{sO sO}", "profile", bridge->profile, "message", message);
    struct post *post = NEW(struct post);

    post->id = json_incref(id);
    post->curl = curl_easy_init();
    post->body = json_dumps(body, JSON_COMPACT);
    CHECK(post->body && post->curl);
    client_configure(bridge->client, post->curl, MCP_BRIDGE_PATH, post->problem);
    curl_easy_setopt(post->curl, CURLOPT_HTTPHEADER, bridge->headers);
    curl_easy_setopt(post->curl, CURLOPT_POSTFIELDS, post->body);
    curl_easy_setopt(post->curl, CURLOPT_WRITEFUNCTION, on_content);
    curl_easy_setopt(post->curl, CURLOPT_WRITEDATA, post);
    list_append(&bridge->posts, &post->node);
    CHECK(curl_multi_add_handle(bridge->multi, post->curl) == CURLM_OK);
}

static json_t *response_to(const struct bridge *bridge, const struct post *post, CURLcode result)
{
    struct span text = buffer_span(&post->response);
    long status = 0;

    if (result != CURLE_OK)
        return rpc_error(post->id, RPC_INTERNAL_ERROR, "the call to %s failed: %s",
                         bridge->client->url,
                         *post->problem ? post->problem : curl_easy_strerror(result));

    AUTO_JSON json_t *response = json_loadb((const char *)text.data, text.length, 0, NULL);
    curl_easy_getinfo(post->curl, CURLINFO_RESPONSE_CODE, &status);
    if (!json_object_get(response, "jsonrpc"))
        return rpc_error(post->id, RPC_INTERNAL_ERROR, "%s answered with status %ld, and no MCP",
                         bridge->client->url, status);
    /* A refusal that came before the body was read has no id. */
    json_object_set(response, "id", post->id);
    return TAKE(response);
}

static void pass_responses(struct bridge *bridge)
{
    int count;

    curl_multi_perform(bridge->multi, &count);
    for (const CURLMsg *done; (done = curl_multi_info_read(bridge->multi, &count));) {
        LIST_EACH (post, &bridge->posts, struct post, node) {
            if (post->curl == done->easy_handle) {
                respond(bridge, response_to(bridge, post, done->data.result));
                post_free(bridge, post);
                break;
            }
        }
    }
}

/* From the host. */

static void take_message(struct bridge *bridge, struct span text)
{
    AUTO_JSON json_t *document = NULL;
    struct rpc_message message = {0};
    json_t *refusal = rpc_parse(text, &document) ?: rpc_read(document, &message);

    if (!refusal && message.id && list_count(&bridge->posts) == POSTS_MAX)
        refusal = rpc_error(message.id, RPC_INTERNAL_ERROR, "%d requests are under way already",
                            POSTS_MAX);
    if (refusal) {
        respond(bridge, refusal);
    } else if (message.id) {
        post_start(bridge, document, message.id);
    } else {
        LIST_EACH (post, &bridge->posts, struct post, node) {
            if (json_equal(post->id, rpc_canceled_id(&message)))
                post_free(bridge, post);
        }
    }
}

static void extend_line(struct bridge *bridge, struct span bytes)
{
    bridge->line_is_too_long |= bytes.length > LINE_MAX_BYTES - bridge->line.length;
    if (!bridge->line_is_too_long)
        buffer_append_span(&bridge->line, bytes);
}

static void end_line(struct bridge *bridge)
{
    struct span text = span_trim(buffer_span(&bridge->line));

    if (bridge->line_is_too_long)
        respond(bridge, rpc_error(NULL, RPC_INVALID_REQUEST, "a message may have %zu bytes",
                                  RPC_MESSAGE_MAX));
    else if (text.length > 0)
        take_message(bridge, text);
    bridge->line_is_too_long = false;
    buffer_release(&bridge->line);
}

/* False at the end of the input. */
static bool read_input(struct bridge *bridge)
{
    uint8_t bytes[READ_SIZE];
    ssize_t length = read(STDIN_FILENO, bytes, sizeof(bytes));
    struct span rest = span_of(bytes, (size_t)GREATER(length, 0));
    struct span piece;

    if (length < 0 && (errno == EINTR || errno == EAGAIN))
        return true;
    while (span_take_until(&rest, '\n', &piece)) {
        extend_line(bridge, piece);
        end_line(bridge);
    }
    extend_line(bridge, rest);
    if (length <= 0)
        end_line(bridge);
    return length > 0;
}

/* libcurl would not report the hang-up that ends a pipe, so it only does the waiting. */
static bool has_input(struct bridge *bridge)
{
    struct curl_waitfd waits[] = {{STDIN_FILENO, CURL_WAIT_POLLIN},
                                  {interrupt_fd(), CURL_WAIT_POLLIN}};

    curl_multi_poll(bridge->multi, waits, ARRAY_SIZE(waits), POLL_MS, NULL);
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) > 0;
}

static int relay(struct bridge *bridge, struct error *error)
{
    while (!has_input(bridge) || read_input(bridge)) {
        pass_responses(bridge);
        if (interrupt_wait(0))
            return FAIL(error, ERROR_UNAVAILABLE, "interrupted");
        if (bridge->has_lost_output)
            return FAIL(error, ERROR_UNAVAILABLE, "cannot write to standard output");
    }

    int64_t deadline = clock_monotonic_ms() + LAST_ANSWERS_MS;
    for (int64_t left = LAST_ANSWERS_MS; left > 0 && !list_is_empty(&bridge->posts);
         left = deadline - clock_monotonic_ms()) {
        curl_multi_poll(bridge->multi, NULL, 0, (int)left, NULL);
        pass_responses(bridge);
    }
    return 0;
}

int command_mcp(struct client *client, const struct arguments *arguments, struct error *error)
{
    AUTO_JSON json_t *profile = NULL;

    if (mcp_profile_of_arguments(arguments, &profile, error) < 0)
        return -1;
    interrupt_catch();
    int opened = client_open(client, CLIENT_MAY_EMBED, error);
    if (interrupt_wait(0))
        return FAIL(error, ERROR_INTERNAL, "interrupted");
    if (opened < 0)
        return -1;

    struct bridge bridge = {client, profile, .multi = curl_multi_init(),
                            .headers = client_headers(client, &(struct request){.body = profile})};
    CHECK(bridge.multi);
    list_init(&bridge.posts);
    int status = relay(&bridge, error);
    LIST_EACH (post, &bridge.posts, struct post, node)
        post_free(&bridge, post);
    curl_multi_cleanup(bridge.multi);
    curl_slist_free_all(bridge.headers);
    buffer_release(&bridge.line);
    return status;
}
