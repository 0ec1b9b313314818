/* `airlock template build`: sends what the build needs, starts it and follows its log. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/context.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "recipe/recipe.h"

#define PASSWORD_VARIABLE "AIRLOCK_REGISTRY_PASSWORD"
#define EVENT_LINE_MAX MIB(1)

/* An archive to upload, and the member of the request that names it. */
struct payload {
    FILE *file;
    const char *member;
};

static void payload_release(struct payload *payload)
{
    if (payload->file)
        fclose(payload->file);
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int pack(struct payload *payload, const char *directory, struct ignore *ignore,
                struct error *error)
{
    payload->file = tmpfile();
    if (!payload->file)
        return FAIL_ERRNO(error, "cannot make a temporary file");
    return context_pack(directory, ignore, fileno(payload->file), error);
}

static int prepare_archive(struct payload *payload, const char *path, struct error *error)
{
    payload->member = "archive";
    if (is_directory(path))
        return pack(payload, path, NULL, error);
    payload->file = fopen(path, "re");
    return payload->file ? 0 : FAIL_ERRNO(error, "cannot open %s", path);
}

static bool reads_context(const struct recipe *recipe)
{
    for (size_t i = 0; i < recipe->stage_count; i++) {
        for (size_t k = 0; k < recipe->stages[i].step_count; k++) {
            const struct recipe_step *step = &recipe->stages[i].steps[k];

            if ((step->verb == RECIPE_COPY || step->verb == RECIPE_ADD) && !step->from)
                return true;
        }
    }
    return false;
}

static char *find_dockerfile(const char *directory)
{
    AUTO_FREE char *usual = xprintf("%s/Dockerfile", directory);
    AUTO_FREE char *lower = xprintf("%s/dockerfile", directory);

    return access(usual, F_OK) < 0 && access(lower, F_OK) == 0 ? TAKE(lower) : TAKE(usual);
}

static int prepare_dockerfile(struct payload *payload, const struct arguments *arguments,
                              json_t *body, struct error *error)
{
    const char *directory = arguments->operand_count > 1 ? arguments->operands[1] : ".";
    AUTO_FREE char *path = arguments->file ? xstrdup(arguments->file) : find_dockerfile(directory);
    AUTO_BUFFER struct buffer content = {0};

    if (!is_directory(directory))
        return FAIL(error, ERROR_INVALID, "the context, %s, is not a directory", directory);
    if (file_read(AT_FDCWD, path, DOCKERFILE_MAX, &content, error) < 0)
        return -1;

    struct recipe *recipe = recipe_parse_dockerfile(buffer_span(&content), arguments->env, error);
    if (!recipe)
        return FAIL_WRAP(error, "%s", path);
    bool needs_context = reads_context(recipe);
    recipe_free(recipe);

    /* The parser lets other encodings through only where they do not count, as in comments. */
    AUTO_FREE char *text = xstrdup(buffer_text(&content));
    text_make_utf8(text);
    json_object_set_new(body, "dockerfile", json_string(text));
    json_object_set(body, "args", arguments->env);
    if (!needs_context)
        return 0;

    struct ignore *ignore = context_read_rules(directory, path, error);
    int result = ignore ? pack(payload, directory, ignore, error) : -1;
    ignore_free(ignore);
    payload->member = "context";
    return result;
}

static int prepare_source(struct payload *payload, const struct arguments *arguments, json_t *body,
                          struct error *error)
{
    bool has_image = json_object_get(body, "image");
    bool has_dockerfile = arguments->file || arguments->operand_count > 1;

    if (has_image + has_dockerfile + (arguments->archive != NULL) > 1)
        return FAIL(error, ERROR_INVALID, "give one source: a Dockerfile, --image or --archive");
    if (arguments->archive)
        return prepare_archive(payload, arguments->archive, error);
    return has_image ? 0 : prepare_dockerfile(payload, arguments, body, error);
}

/* `login` is USER@HOST. A Dockerfile may name many registries, so only --image implies the host. */
static int add_credentials(json_t *body, const char *login, struct error *error)
{
    const char *password = getenv(PASSWORD_VARIABLE);
    const char *image = json_string_value(json_object_get(body, "image"));
    const char *sign = strrchr(login, '@');

    if (!sign && !image)
        return FAIL(error, ERROR_INVALID, "--login wants USER@HOST, as in me@docker.io");
    if (!password || !*password || !text_is_utf8(span_of_text(password)))
        return FAIL(error, ERROR_INVALID, "--login needs the password in " PASSWORD_VARIABLE);

    AUTO_FREE char *host = sign ? xstrdup(sign + 1) : image_registry(image);
    size_t length = sign ? (size_t)(sign - login) : strlen(login);
    return json_object_set_new(
        body, "registries",
        json_pack("{s{ss% ss}}", host, "username", login, length, "password", password));
}

static int describe_build(json_t *body, const struct arguments *arguments, struct error *error)
{
    AUTO_FREE char *name = xstrdup(arguments->operands[0]);
    char *tag = strchr(name, ':');

    text_make_utf8(name);
    if (tag) {
        *tag++ = '\0';
        json_array_append_new(json_object_get(body, "tags"), json_string(tag));
    }
    if (json_array_size(json_object_get(body, "tags")) == 0)
        json_object_del(body, "tags");
    json_object_set_new(body, "name", json_string(name));
    json_object_set(body, "resources", arguments->resources);
    json_object_set(body, "secrets", arguments->secrets);
    if (arguments->network_policy)
        json_object_set(body, "network_policy", arguments->network_policy);
    return arguments->login ? add_credentials(body, arguments->login, error) : 0;
}

/* Sends nothing if the server has it already. */
static int send_payload(struct client *client, const struct payload *payload, json_t *body,
                        struct error *error)
{
    struct transfer content = {.fd = fileno(payload->file)};
    char digest[SHA256_HEX_SIZE];

    content.size = lseek(content.fd, 0, SEEK_END);
    if (content.size <= 0)
        return FAIL(error, ERROR_INVALID, "the archive is empty, or is not a file");

    void *bytes = mmap(NULL, (size_t)content.size, PROT_READ, MAP_PRIVATE, content.fd, 0);
    if (bytes == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot read the archive");
    sha256_hex(digest, span_of(bytes, (size_t)content.size));
    munmap(bytes, (size_t)content.size);
    json_object_set_new(body, payload->member, json_string(digest));

    AUTO_FREE char *path = xprintf("/v1/uploads/%s", digest);
    if (client_send(client, &(struct request){"GET", path}, NULL, error) == 0)
        return 0;
    if (error->code != ERROR_NOT_FOUND)
        return -1;
    return client_send(client, &(struct request){"PUT", path, .upload = &content}, NULL, error);
}

struct follower {
    struct buffer unread;
    json_t *build; /* once it has ended */
};

/* Each event has one line of data: a line of the log, or at last the build. */
static int read_events(void *context, struct span bytes, struct error *error)
{
    struct follower *follower = context;
    struct span line;
    struct span field;

    buffer_append_span(&follower->unread, bytes);
    struct span rest = buffer_span(&follower->unread);
    while (span_take_until(&rest, '\n', &line)) {
        if (!span_take_until(&line, ':', &field) || !span_equal(field, span_of_text("data")))
            continue;

        AUTO_JSON json_t *data = json_loadb((const char *)line.data, line.length, 0, NULL);
        AUTO_FREE char *text = xstrdup(reply_text(data, "text"));
        text_make_printable(text);
        if (json_object_get(data, "text"))
            fprintf(stderr, "%s\n", text);
        else if (!follower->build)
            follower->build = TAKE(data);
    }
    buffer_consume(&follower->unread, follower->unread.length - rest.length);
    if (follower->unread.length > EVENT_LINE_MAX)
        return FAIL(error, ERROR_INTERNAL, "the server's log has a line that is too long");
    return 0;
}

/* Returns the build once it has ended. A signal cancels it. */
static json_t *follow(struct client *client, const char *id, struct error *error)
{
    AUTO_FREE char *logs = xprintf("/v1/builds/%s/logs", id);
    AUTO_FREE char *cancel = xprintf("/v1/builds/%s:cancel", id);
    struct follower follower = {0};
    const struct reply_reader reader = {read_events, &follower};
    int result =
        client_send(client, &(struct request){"GET", logs, .reader = &reader}, NULL, error);

    buffer_release(&follower.unread);
    if (follower.build)
        return follower.build;
    if (result == 0)
        error_set(error, ERROR_UNAVAILABLE, "the log ended before the build did");
    if (interrupt_last() != 0 &&
        client_send(client, &(struct request){"POST", cancel}, NULL, error) < 0)
        print_complaint("cannot cancel %s: %s", id, error->message);
    error_wrap(error, "cannot follow %s", id);
    return NULL;
}

static int report(const json_t *build, const struct arguments *arguments, struct error *error)
{
    AUTO_FREE char *release =
        xprintf("%s@%s", reply_text(build, "name"), reply_text(build, "digest"));

    if (arguments->wants_json)
        print_json(build);
    if (!text_equal(reply_text(build, "state"), "succeeded"))
        return FAIL(error, ERROR_INTERNAL, "%s",
                    reply_text(json_object_get(build, "failure"), "message"));
    if (!arguments->wants_json)
        print_line(release);
    return EXIT_SUCCESS;
}

int command_template_build(struct client *client, const struct arguments *arguments,
                           struct error *error)
{
    __attribute__((cleanup(payload_release))) struct payload payload = {0};
    AUTO_JSON json_t *body = json_deep_copy(arguments->build);
    AUTO_JSON json_t *started = NULL;
    const struct request start = {"POST", "/v1/builds", body, .ignores_signals = true};

    if (describe_build(body, arguments, error) < 0 ||
        prepare_source(&payload, arguments, body, error) < 0)
        return -1;
    interrupt_catch();
    if (client_open(client, CLIENT_MAY_EMBED, error) < 0 ||
        (payload.file && send_payload(client, &payload, body, error) < 0) ||
        client_send(client, &start, &started, error) < 0)
        return -1;

    AUTO_JSON json_t *build = follow(client, reply_text(started, "id"), error);
    return build ? report(build, arguments, error) : -1;
}
