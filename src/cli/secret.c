/*
 * `airlock secret`. A value never passes through a command line. Secrets outlast an embedded
 * server, so one will do.
 */
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include "api/common/duration.h"
#include "api/common/timestamp.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/each.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "cli/remote.h"

#define INPUT_MAX KIB(64)
/* A terminal drops the rest of a longer line without a word. */
#define TERMINAL_LINE_MAX 4096

static int prompt(const char *name, struct buffer *input, struct error *error)
{
    struct pollfd waits[] = {{STDIN_FILENO, POLLIN}, {interrupt_fd(), POLLIN}};
    struct termios original;

    if (tcgetattr(STDIN_FILENO, &original) < 0)
        return FAIL_ERRNO(error, "cannot use the terminal");
    struct termios quiet = original;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ICANON;
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet) < 0)
        return FAIL_ERRNO(error, "cannot turn off the terminal's echo");

    fprintf(stderr, "Value of %s: ", name);
    poll(waits, ARRAY_SIZE(waits), -1);
    ssize_t length =
        !waits[0].revents
            ? -1
            : read(STDIN_FILENO, buffer_reserve(input, TERMINAL_LINE_MAX), TERMINAL_LINE_MAX);
    /* Flushing keeps the rest of a paste from the shell. */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
    fputc('\n', stderr);
    if (interrupt_wait(0) || length < 0)
        return FAIL(error, ERROR_INTERNAL, "cannot read the value from the terminal");
    if (length == TERMINAL_LINE_MAX)
        return FAIL(error, ERROR_INVALID, "the value is too long for a terminal; pipe it in");
    buffer_commit(input, (size_t)length);
    return 0;
}

static int read_value(const char *name, json_t *body, struct error *error)
{
    AUTO_WIPED_BUFFER struct buffer input = {0};
    bool is_typed = isatty(STDIN_FILENO);

    if (!is_typed && fd_read_all(STDIN_FILENO, INPUT_MAX, &input) < 0)
        return FAIL_ERRNO(error, "cannot read the value from standard input");
    /* From here on there is a terminal to restore, or an embedded server to take back. */
    interrupt_catch();
    if (is_typed && prompt(name, &input, error) < 0)
        return -1;
    if (text_after(buffer_text(&input), BYTE_ORDER_MARK))
        buffer_consume(&input, strlen(BYTE_ORDER_MARK));

    struct span value = span_trim(buffer_span(&input));
    if (value.length == 0)
        return FAIL(error, ERROR_INVALID, "the value is empty");
    if (memchr(value.data, '\0', value.length) ||
        json_object_set_new(body, "value", json_stringn((const char *)value.data, value.length)) <
            0)
        return FAIL(error, ERROR_INVALID, "the value is not plain text: save it as ASCII or UTF-8");
    return 0;
}

static int set_expiry(json_t *body, const char *text, struct error *error)
{
    char formatted[TIMESTAMP_SIZE];
    int64_t milliseconds;

    if (duration_parse(text, &milliseconds))
        milliseconds += clock_wall_ms();
    else if (!timestamp_parse(text, &milliseconds))
        return FAIL(error, ERROR_INVALID,
                    "--expires wants a duration such as 12h or 30d, or a time such as "
                    "2030-01-31T12:00:00Z");
    clock_format(formatted, milliseconds);
    return json_object_set_new(body, "expires_at", json_string(formatted));
}

static int describe(const struct arguments *arguments, json_t *body, struct error *error)
{
    uint64_t rate;

    /* Not repeated in the message. */
    if (arguments->operand_count > 1 || strchr(arguments->operands[0], '='))
        return FAIL(error, ERROR_INVALID,
                    "give only the name: the value comes from standard input or a prompt, since "
                    "others can see a command line");
    if (json_array_size(arguments->hosts) > 0)
        json_object_set(body, "hosts", arguments->hosts);
    if (arguments->expires && set_expiry(body, arguments->expires, error) < 0)
        return -1;
    if (!arguments->rate)
        return 0;
    if (!text_parse_number(span_of_text(arguments->rate), INT32_MAX, &rate))
        return FAIL(error, ERROR_INVALID, "--rate wants a whole number of requests per minute");
    return json_object_set_new(body, "rate_limit_per_minute", json_integer((json_int_t)rate));
}

static int rotate_or_create(struct client *client, const char *name, json_t *body, json_t **secret,
                            struct error *error)
{
    AUTO_FREE char *path = remote_secret_path(name, ":rotate");

    if (client_send(client, &(struct request){"POST", path, body}, secret, error) == 0)
        return 0;
    if (error->code != ERROR_NOT_FOUND)
        return -1;
    if (!json_object_get(body, "hosts"))
        return FAIL(error, ERROR_INVALID, "say where a new secret may be sent, with --host HOST");
    json_object_set_new(body, "name", json_string(name));
    return client_send(client, &(struct request){"POST", SECRETS_PATH, body}, secret, error);
}

int command_secret_set(struct client *client, const struct arguments *arguments,
                       struct error *error)
{
    const char *name = arguments->operands[0];
    AUTO_JSON json_t *body = json_object();
    AUTO_JSON json_t *secret = NULL;

    json_set_alloc_funcs(malloc, free_wiped);
    if (describe(arguments, body, error) < 0 || read_value(name, body, error) < 0 ||
        client_open(client, CLIENT_MAY_EMBED, error) < 0 ||
        rotate_or_create(client, name, body, &secret, error) < 0)
        return -1;
    if (client->local.is_embedded && isatty(STDERR_FILENO))
        print_complaint("stored for runs without a server; `airlock serve` has its own secrets");
    print_result(secret, reply_text(secret, "id"), arguments);
    return 0;
}

int command_secret_ls(struct client *client, const struct arguments *arguments, struct error *error)
{
    static const struct column columns[] = {
        {"NAME", "name"},          {"ID", "id"},
        {"VERSION", "version"},    {"RATE", "rate_limit_per_minute"},
        {"EXPIRES", "expires_at"}, {"HOSTS", "hosts"},
    };

    if (client_open(client, CLIENT_MAY_EMBED, error) < 0)
        return -1;
    return each_item_print(client, SECRETS_PATH, columns, ARRAY_SIZE(columns), arguments, error);
}

static json_t *remove_secret(struct client *client, UNUSED const struct arguments *arguments,
                             const char *reference, struct error *error)
{
    AUTO_FREE char *path = remote_secret_path(reference, "");
    AUTO_JSON json_t *secret = NULL;

    if (client_send(client, &(struct request){"GET", path}, &secret, error) < 0 ||
        client_send(client, &(struct request){"DELETE", path}, NULL, error) < 0) {
        error_wrap(error, "cannot delete %s", reference);
        return NULL;
    }
    return json_pack("{ss}", "id", reply_text(secret, "id"));
}

int command_secret_rm(struct client *client, const struct arguments *arguments, struct error *error)
{
    return each_operand(client, arguments, CLIENT_MAY_EMBED, remove_secret, error);
}
