#include "api/e2b/build_fields.h"

#include <ctype.h>

#include "api/common/fields.h"
#include "api/e2b/members.h"
#include "base/memory.h"
#include "base/text.h"
#include "recipe/compose.h"
#include "recipe/word.h"

#define DEFAULT_IMAGE "e2bdev/base"
#define DEFAULT_USER "user"
#define NAME_LENGTH_MAX 512
#define HASH_LENGTH_MAX 128
#define COMMAND_MAX KIB(64)
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Templates for E2B count on these programs, which it adds to every image. */
static const char tools_script[] =
    "for name in bash curl git sudo; do command -v $name >/dev/null || set -- \"$@\" $name; done\n"
    "[ $# != 0 ] || exit 0\n"
    "set -- \"$@\" ca-certificates\n"
    "if command -v apt-get >/dev/null; then apt-get update &&\n"
    "    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \"$@\"\n"
    "elif command -v apk >/dev/null; then apk add --no-cache \"$@\"\n"
    "elif command -v dnf >/dev/null; then dnf install -y \"$@\"\n"
    "elif command -v pacman >/dev/null; then pacman -Sy --needed --noconfirm \"$@\"\n"
    "else false; fi || echo \"Going on, though these could not be installed: $*\"\n";

/* Makes the account $1 unless it exists. It asks little of the image: many have no useradd. */
static const char account_script[] =
    "grep -q \"^$1:\" /etc/passwd && exit\n"
    "id=1000\n"
    "while grep -q \"^[^:]*:[^:]*:$id:\" /etc/passwd /etc/group; do id=$((id + 1)); done\n"
    "echo \"$1:x:$id:$id::/home/$1:/bin/bash\" >>/etc/passwd\n"
    "grep -q \"^$1:\" /etc/group || echo \"$1:x:$id:\" >>/etc/group\n"
    "[ ! -f /etc/shadow ] || echo \"$1:*:::::::\" >>/etc/shadow\n"
    "mkdir -p \"/home/$1\" /etc/sudoers.d\n"
    "chown $id:$id \"/home/$1\"\n"
    "[ \"$1\" != " DEFAULT_USER " ] || echo \"$1 ALL=(ALL) NOPASSWD: ALL\" >/etc/sudoers.d/$1\n";

struct translation {
    struct recipe *recipe;
    const char *user;
    struct error *error;

    /* Of the step in hand. */
    unsigned number;
    json_t *step;
    json_t *args;
    const char *text;
    bool is_forced;
};

char *e2b_upload_name(const char *hash, struct error *error)
{
    if (*hash && strlen(hash) <= HASH_LENGTH_MAX && !hash[strspn(hash, LETTERS_AND_DIGITS)])
        return xprintf("e2b-%s", hash);
    error_set(error, ERROR_INVALID, "a hash of files is 1 to %d letters and digits",
              HASH_LENGTH_MAX);
    return NULL;
}

static const char *argument(const struct translation *translation, size_t index)
{
    const char *text = json_string_value(json_array_get(translation->args, index));

    return text ? text : "";
}

static json_t *word(const char *text, bool keeps_variables)
{
    AUTO_FREE char *quoted = word_quote(text, keeps_variables);

    return json_string(quoted);
}

/* The shell in which the SDKs run every command. */
static json_t *in_shell(const char *command)
{
    return json_pack("[ssss]", "/bin/bash", "-l", "-c", command);
}

static int add(struct translation *translation, enum recipe_verb verb, json_t *details)
{
    struct recipe_step *step = recipe_add_step(translation->recipe, verb, translation->number,
                                               translation->text, details, translation->error);

    if (!step)
        return -1;
    step->is_forced = translation->is_forced;
    return 0;
}

/* `operand` may be NULL. */
static int add_script(struct translation *translation, const char *script, const char *operand)
{
    return add(translation, RECIPE_RUN,
               json_pack("{s[sssss*] ss}", "argv", "/bin/sh", "-ec", script, "sh", operand, "user",
                         "root"));
}

static int add_run(struct translation *translation)
{
    const char *user = argument(translation, 1);

    return add(translation, RECIPE_RUN,
               json_pack("{so ss*}", "argv", in_shell(argument(translation, 0)), "user",
                         *user ? user : NULL));
}

static int add_env(struct translation *translation)
{
    if (json_array_size(translation->args) % 2 != 0)
        return FAIL(translation->error, ERROR_INVALID, "ENV takes pairs of names and values");

    json_t *pairs = json_array();
    for (size_t i = 0; i < json_array_size(translation->args); i += 2)
        json_array_append_new(pairs, json_pack("[oo]", word(argument(translation, i), false),
                                               word(argument(translation, i + 1), true)));
    return add(translation, RECIPE_ENV, json_pack("{so}", "pairs", pairs));
}

static int switch_user(struct translation *translation, const char *name)
{
    bool is_account = isalpha((uint8_t)*name) && !name[strspn(name, LETTERS_AND_DIGITS "_-")];

    if (is_account && !text_equal(name, "root") &&
        add_script(translation, account_script, name) < 0)
        return -1;
    translation->user = name;
    return add(translation, RECIPE_USER, json_pack("{so}", "word", word(name, true)));
}

static int add_user(struct translation *translation)
{
    return switch_user(translation, argument(translation, 0));
}

static int add_workdir(struct translation *translation)
{
    return add(translation, RECIPE_WORKDIR,
               json_pack("{so}", "word", word(argument(translation, 0), true)));
}

/* An archive holds only what its pattern matched, so all below the pattern's fixed part is meant.
 */
static json_t *source_word(const char *pattern)
{
    size_t fixed = strcspn(pattern, "*?[{");
    const char *slash = memrchr(pattern, '/', fixed);
    AUTO_FREE char *directory = xprintf("./%.*s", slash ? (int)(slash - pattern) : 0, pattern);

    return word(pattern[fixed] ? directory : pattern, false);
}

static int add_copy(struct translation *translation)
{
    const char *owner = argument(translation, 2);
    const char *mode = argument(translation, 3);
    const char *hash = "";

    if (field_text(translation->step, "filesHash", 0, SIZE_MAX, &hash, translation->error) < 0)
        return -1;

    AUTO_FREE char *upload = e2b_upload_name(hash, translation->error);
    if (!upload ||
        add(translation, RECIPE_COPY,
            json_pack("{s[o] so so so*}", "sources", source_word(argument(translation, 0)), "to",
                      word(argument(translation, 1), true), "owner",
                      word(*owner ? owner : translation->user, true), "mode",
                      *mode ? word(mode, false) : NULL)) < 0)
        return -1;

    struct recipe_stage *stage = translation->recipe->stages;
    stage->steps[stage->step_count - 1].upload = TAKE(upload);
    return 0;
}

static const struct kind {
    const char *type;
    int (*add)(struct translation *translation);
    size_t args_min;
    size_t args_max;
} kinds[] = {
    {"COPY", add_copy, 2, 4}, {"ENV", add_env, 2, 2 * ENV_ENTRIES_MAX}, {"RUN", add_run, 1, 2},
    {"USER", add_user, 1, 1}, {"WORKDIR", add_workdir, 1, 1},
};

static int add_step(struct translation *translation, json_t *step)
{
    struct error *error = translation->error;
    const struct kind *kind = NULL;
    const char *type = "";

    translation->step = step;
    translation->is_forced = false;
    if (field_text(step, "type", 1, NAME_LENGTH_MAX, &type, error) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        kind = text_equal(kinds[i].type, type) ? &kinds[i] : kind;
    if (!kind)
        return FAIL(error, ERROR_INVALID, "Airlock does not support steps of type '%s'", type);
    if (field_require(step, "args", error) < 0 ||
        field_array(step, "args", kind->args_min, kind->args_max, &translation->args, error) < 0 ||
        field_boolean(step, "force", &translation->is_forced, error) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(translation->args); i++) {
        if (!json_is_string(json_array_get(translation->args, i)))
            return FAIL_FIELD(error, ERROR_INVALID, "args", "must hold only strings");
    }

    AUTO_FREE char *text = xprintf("%s %s", type, argument(translation, 0));
    translation->text = text;
    return kind->add(translation);
}

static int read_base(json_t *body, struct e2b_build *build, struct error *error)
{
    const char *image = NULL;
    const char *template = NULL;

    if (field_text(body, "fromImage", 1, NAME_LENGTH_MAX, &image, error) < 0 ||
        field_text(body, "fromTemplate", 1, NAME_LENGTH_MAX, &template, error) < 0)
        return -1;
    if (!image == !template)
        return FAIL(error, ERROR_INVALID, "give either `fromImage` or `fromTemplate`");
    if (template)
        build->recipe = recipe_new(ORIGIN_TEMPLATE, template);
    else if (text_equal(image, DEFAULT_IMAGE) || text_equal(image, DEFAULT_IMAGE ":latest"))
        build->recipe = recipe_new(ORIGIN_TEMPLATE, "base");
    else
        build->recipe = recipe_new(ORIGIN_IMAGE, image);
    build->recipe->is_list = true;
    build->recipe->starts_at_home = true;
    return 0;
}

static int read_registry(json_t *body, struct e2b_build *build, struct error *error)
{
    const char *type = "";
    const char *username = "";
    const char *password = "";

    if (!field_get(body, "fromImageRegistry"))
        return 0;
    if (field_text(body, "fromImageRegistry.type", 1, NAME_LENGTH_MAX, &type, error) < 0)
        return -1;

    bool is_google = text_equal(type, "gcp");
    if (!is_google && !text_equal(type, "registry"))
        return FAIL(error, ERROR_INVALID,
                    "Airlock does not support a `fromImageRegistry` of the type '%s'; give the "
                    "image with a username and a password",
                    type);
    if (field_text(body, "fromImageRegistry.username", 1, NAME_LENGTH_MAX, &username, error) < 0 ||
        field_text(
            body, is_google ? "fromImageRegistry.serviceAccountJson" : "fromImageRegistry.password",
            1, ENV_VALUE_MAX, &password, error) < 0)
        return -1;
    if (is_google)
        username = "_json_key";
    if (!*username || !*password)
        return FAIL_FIELD(error, ERROR_INVALID, "fromImageRegistry", "lacks its credentials");

    AUTO_FREE char *host = image_registry(build->recipe->stages->from);
    build->registries = json_pack("{s{ss ss}}", host, "username", username, "password", password);
    return 0;
}

/* The SDKs wait for a port with `ss`, which few images have. This asks the kernel the same. */
static json_t *ready_check(const char *command)
{
    static const char *const forms[][2] = {{"[ -n \"$(ss -Htuln sport = :", ")\" ]"},
                                           {"ss -tuln | grep :", ""}};
    uint64_t port;

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        const char *digits = text_after(command, forms[i][0]);
        size_t length = digits ? strspn(digits, "0123456789") : 0;

        if (length == 0 || !text_equal(digits + length, forms[i][1]) ||
            !text_parse_number(span_of(digits, length), UINT16_MAX, &port))
            continue;

        AUTO_FREE char *script = xprintf("grep -qsE ':%04X 0+:0000 0[A7] ' /proc/net/tcp* "
                                         "/proc/net/udp /proc/net/udp6",
                                         (unsigned)port);
        return json_pack("[sss]", "/bin/sh", "-c", script);
    }
    return in_shell(command);
}

int e2b_build_read(json_t *body, struct e2b_build *build, struct error *error)
{
    const char *start = "";
    const char *ready = "";
    json_t *steps = NULL;

    *build = (struct e2b_build){0};
    if (e2b_check_members(body, "a build",
                          MEMBERS("fromImage", "fromTemplate", "fromImageRegistry", "steps",
                                  "startCmd", "readyCmd", "force"),
                          error) < 0 ||
        field_boolean(body, "force", &build->ignores_cache, error) < 0 ||
        field_text(body, "startCmd", 0, COMMAND_MAX, &start, error) < 0 ||
        field_text(body, "readyCmd", 0, COMMAND_MAX, &ready, error) < 0 ||
        field_array(body, "steps", 0, RECIPE_STEPS_MAX, &steps, error) < 0 ||
        read_base(body, build, error) < 0 || read_registry(body, build, error) < 0)
        return -1;
    build->start = *start ? in_shell(start) : NULL;
    build->ready = *ready ? ready_check(ready) : NULL;

    struct translation translation = {build->recipe, .error = error,
                                      .text = "Add bash, curl, git and sudo"};
    if (add_script(&translation, tools_script, NULL) < 0)
        return -1;
    translation.text = "USER " DEFAULT_USER;
    if (switch_user(&translation, DEFAULT_USER) < 0)
        return -1;
    while (translation.number < json_array_size(steps)) {
        if (add_step(&translation, json_array_get(steps, translation.number++)) < 0)
            return FAIL_WRAP(error, "step %u", translation.number);
    }
    return 0;
}

void e2b_build_release(struct e2b_build *build)
{
    recipe_free(build->recipe);
    json_decref(build->registries);
    json_decref(build->start);
    json_decref(build->ready);
}
