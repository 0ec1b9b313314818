/* Turns a step into an action. It keeps "arguments" and "has_own_cmd" in the scope. */
#include <limits.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "proto/build_job.h"
#include "recipe/compose.h"
#include "recipe/path.h"
#include "recipe/variables.h"

#define MODE_MAX 07777

struct turn {
    const struct recipe *recipe;
    const struct recipe_step *step;
    json_t *scope;
    json_t *env;
    json_t *arguments;
    struct expansion expansion;
    struct error *error;
};

static json_t *detail(const struct turn *turn, const char *key)
{
    return json_object_get(turn->step->details, key);
}

static char *expand(struct turn *turn, const json_t *word)
{
    return word_expand(&turn->expansion, json_string_value(word), turn->error);
}

static json_t *nothing_unless_failed(int result)
{
    return result < 0 ? NULL : json_pack("{ss}", "do", "nothing");
}

static json_t *command_line(const struct turn *turn)
{
    json_t *shell = json_object_get(turn->scope, "shell");

    if (detail(turn, "argv"))
        return json_copy(detail(turn, "argv"));

    json_t *argv = json_array_size(shell) ? json_copy(shell) : json_pack("[ss]", "/bin/sh", "-c");
    if (detail(turn, "command"))
        json_array_append(argv, detail(turn, "command"));
    return argv;
}

/* These reach a RUN with no ARG that declares them. */
static bool is_proxy_argument(const char *name)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "ftp_proxy", "no_proxy",
                                        "all_proxy"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static json_t *expand_run(struct turn *turn)
{
    const char *user =
        json_text_in(detail(turn, "user") ? turn->step->details : turn->scope, "user");
    json_t *env = json_copy(turn->arguments);
    const char *name;
    json_t *value;

    json_object_foreach (turn->recipe->arguments, name, value) {
        if (is_proxy_argument(name))
            json_object_set(env, name, value);
    }
    json_object_update(env, turn->env);
    return json_pack("{ss so so ss ss sO*}", "do", "run", "argv", command_line(turn), "env", env,
                     "user", user, "workdir", json_text_in(turn->scope, "workdir"), "script",
                     detail(turn, "script"));
}

/* By convention, since the host reads no image's /etc/passwd. */
static char *home_of(const char *user)
{
    AUTO_FREE char *name = xstrndup(user, strcspn(user, ":"));
    bool is_root = !*name || text_equal(name, "root") || text_equal(name, "0");

    return is_root ? xstrdup("/root") : xprintf("/home/%s", name);
}

static char *directory_of(const json_t *scope)
{
    const char *workdir = json_string_value(json_object_get(scope, "workdir"));

    if (!workdir)
        return xstrdup("/");
    return *workdir ? xstrdup(workdir) : home_of(json_text_in(scope, "user"));
}

void recipe_settle_workdir(const struct recipe *recipe, json_t *scope)
{
    AUTO_FREE char *fixed = directory_of(scope);

    json_object_set_new(
        scope, "workdir",
        json_string(recipe->starts_at_home ? json_text_in(scope, "workdir") : fixed));
}

/* Absolute and clean. */
static char *resolve(struct turn *turn, const char *path)
{
    AUTO_FREE char *start = directory_of(turn->scope);
    AUTO_FREE char *joined = xprintf("%s/%s", *path == '/' ? "" : start, path);
    AUTO_FREE char *clean = path_clean(joined);

    if (!*path)
        error_set(turn->error, ERROR_INVALID, "the path is empty");
    else if (strlen(clean) + 2 >= PATH_MAX)
        error_set(turn->error, ERROR_INVALID, "the path is longer than Linux allows");
    else
        return xprintf("/%s", clean);
    return NULL;
}

static json_t *expand_workdir(struct turn *turn)
{
    AUTO_FREE char *written = expand(turn, detail(turn, "word"));
    AUTO_FREE char *path = written ? resolve(turn, written) : NULL;

    if (!path)
        return NULL;
    json_object_set_new(turn->scope, "workdir", json_string(path));
    return json_pack("{ss ss ss}", "do", "mkdir", "path", path, "user",
                     json_text_in(turn->scope, "user"));
}

static int set_user(struct turn *turn)
{
    AUTO_FREE char *user = expand(turn, detail(turn, "word"));

    return user ? json_object_set_new(turn->scope, "user", json_string(user)) : -1;
}

static int add_sources(struct turn *turn, json_t *sources)
{
    for (size_t i = 0; i < json_array_size(detail(turn, "sources")); i++) {
        AUTO_FREE char *source = expand(turn, json_array_get(detail(turn, "sources"), i));

        if (!source)
            return -1;
        if (!*source)
            return FAIL(turn->error, ERROR_INVALID, "a source is empty");
        if (source_is_remote(source))
            return FAIL(turn->error, ERROR_INVALID, REMOTE_SOURCE_REFUSAL);

        AUTO_FREE char *clean = path_clean(source);
        json_array_append_new(sources, json_string(*clean ? clean : "."));
    }
    return 0;
}

static int add_texts(struct turn *turn, json_t *texts)
{
    for (size_t i = 0; i < json_array_size(detail(turn, "texts")); i++) {
        const json_t *text = json_array_get(detail(turn, "texts"), i);
        const char *written = json_text_in(text, "content");
        AUTO_FREE char *content = json_is_true(json_object_get(text, "expands"))
                                      ? word_expand_document(&turn->expansion, written, turn->error)
                                      : xstrdup(written);

        if (!content)
            return -1;
        json_array_append_new(
            texts, json_pack("{ss ss}", "name", json_text_in(text, "name"), "content", content));
    }
    return 0;
}

static int set_destination(struct turn *turn, json_t *action)
{
    AUTO_FREE char *written = expand(turn, detail(turn, "to"));
    AUTO_FREE char *path = written ? resolve(turn, written) : NULL;

    if (!path)
        return -1;

    const char *slash = strrchr(written, '/');
    const char *last = slash ? slash + 1 : written;
    bool is_directory =
        !*last || text_equal(last, ".") || text_equal(last, "..") ||
        json_array_size(detail(turn, "sources")) + json_array_size(detail(turn, "texts")) > 1;
    return json_object_set_new(action, "to",
                               json_sprintf("%s%s", path, is_directory && path[1] ? "/" : ""));
}

static int set_owner(struct turn *turn, json_t *action)
{
    AUTO_FREE char *owner = expand(turn, detail(turn, "owner"));

    if (!owner)
        return -1;
    return *owner ? json_object_set_new(action, "owner", json_string(owner)) : 0;
}

static int set_mode(struct turn *turn, json_t *action)
{
    AUTO_FREE char *digits = expand(turn, detail(turn, "mode"));

    if (!digits)
        return -1;

    long mode = strtol(digits, NULL, 8);
    if (!*digits || digits[strspn(digits, "01234567")] || mode > MODE_MAX)
        return FAIL(turn->error, ERROR_INVALID, "the mode must be octal, such as 755, and not '%s'",
                    digits);
    return json_object_set_new(action, "mode", json_integer(mode));
}

static json_t *expand_copy(struct turn *turn)
{
    AUTO_JSON json_t *action = json_pack("{ss s[] s[]}", "do", "copy", "sources", "texts");

    if (add_sources(turn, json_object_get(action, "sources")) < 0 ||
        add_texts(turn, json_object_get(action, "texts")) < 0 ||
        set_destination(turn, action) < 0 ||
        (detail(turn, "owner") && set_owner(turn, action) < 0) ||
        (detail(turn, "mode") && set_mode(turn, action) < 0))
        return NULL;
    if (turn->step->verb == RECIPE_ADD)
        json_object_set_new(action, "unpack", json_true());
    return TAKE(action);
}

static int set_command(struct turn *turn, const char *key)
{
    return json_object_set_new(turn->scope, key, command_line(turn));
}

static json_t *take_turn(struct turn *turn)
{
    json_t *pairs = detail(turn, "pairs");

    switch (turn->step->verb) {
    case RECIPE_RUN:
        return expand_run(turn);
    case RECIPE_COPY:
    case RECIPE_ADD:
        return expand_copy(turn);
    case RECIPE_WORKDIR:
        return expand_workdir(turn);
    case RECIPE_ENV:
        return nothing_unless_failed(
            variables_set(&turn->expansion, pairs, turn->env, turn->error));
    case RECIPE_ARG:
        return nothing_unless_failed(
            variables_declare(&turn->expansion, turn->recipe, pairs, turn->arguments, turn->error));
    case RECIPE_USER:
        return nothing_unless_failed(set_user(turn));
    case RECIPE_SHELL:
        return nothing_unless_failed(set_command(turn, "shell"));
    case RECIPE_CMD:
        json_object_set_new(turn->scope, "has_own_cmd", json_true());
        return nothing_unless_failed(set_command(turn, "cmd"));
    case RECIPE_ENTRYPOINT:
        /* The base's CMD was meant for the base's entry point. */
        if (!json_object_get(turn->scope, "has_own_cmd"))
            json_object_del(turn->scope, "cmd");
        return nothing_unless_failed(set_command(turn, "entrypoint"));
    }
    CHECK(false);
}

json_t *recipe_expand(const struct recipe *recipe, const struct recipe_step *step, json_t *scope,
                      struct error *error)
{
    if (!json_object_get(scope, "arguments"))
        json_object_set_new(scope, "arguments", json_pack("{ss}", "PATH", BUILDER_DEFAULT_PATH));

    struct turn turn = {
        .recipe = recipe,
        .step = step,
        .scope = scope,
        .env = json_object_get(scope, "env"),
        .arguments = json_object_get(scope, "arguments"),
        .error = error,
    };
    turn.expansion = (struct expansion){turn.env, turn.arguments, recipe->escape};
    return take_turn(&turn);
}
