/* Reads a Dockerfile into a recipe. All that can be refused without the base image is refused here.
 */
#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"
#include "recipe/compose.h"
#include "recipe/instruction.h"
#include "recipe/variables.h"

struct parser {
    struct recipe *recipe;
    struct lines lines;
    struct expansion global; /* of each FROM, and the ARGs before the first */
    unsigned global_count;
    struct error *error;

    /* Of the instruction in hand. */
    unsigned line;
    const char *name;
    const char *rest;
    json_t *flags;
    json_t *details;
};

#define REFUSE(parser, ...) FAIL((parser)->error, ERROR_INVALID, __VA_ARGS__)

static const char *text_at(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_t *split(const char *text, char escape)
{
    json_t *words = json_array();

    for (char *word; (word = word_take(&text, escape)); free(word))
        json_array_append_new(words, json_string(word));
    return words;
}

/* The rest as a JSON array of strings. Docker takes anything else for the shell form. */
static json_t *exec_form(const struct parser *parser)
{
    AUTO_JSON json_t *array = *parser->rest == '[' ? json_loads(parser->rest, 0, NULL) : NULL;

    for (size_t i = 0; i < json_array_size(array); i++) {
        if (!text_at(array, i))
            return NULL;
    }
    return TAKE(array);
}

static int check_syntax(struct parser *parser, const char *text, bool is_document)
{
    struct expansion trial = {.escape = parser->recipe->escape, .is_trial = true};
    AUTO_FREE char *expanded =
        (is_document ? word_expand_document : word_expand)(&trial, text, parser->error);

    return expanded ? 0 : -1;
}

static int set_text(struct parser *parser, const char *key, const char *text)
{
    return json_object_set_new(parser->details, key, json_string(text));
}

static int set_word(struct parser *parser, const char *key, const char *word)
{
    return check_syntax(parser, word, false) < 0 ? -1 : set_text(parser, key, word);
}

static int read_word(struct parser *parser)
{
    return set_word(parser, "word", parser->rest);
}

static int read_command(struct parser *parser)
{
    json_t *argv = exec_form(parser);

    return argv ? json_object_set_new(parser->details, "argv", argv)
                : set_text(parser, "command", parser->rest);
}

static int read_shell(struct parser *parser)
{
    read_command(parser);
    if (json_array_size(json_object_get(parser->details, "argv")) == 0)
        return REFUSE(parser, "SHELL takes a JSON array, such as [\"/bin/bash\", \"-c\"]");
    return 0;
}

/* As a shell does, takes "<<" and the word after it for one marker. */
static json_t *split_command(const char *text)
{
    json_t *words = json_array();
    int arithmetic = 0; /* inside $((...)), where "<<" is a shift */

    for (char *word; (word = word_take(&text, '\\')); free(word)) {
        const char *arrows = word + strspn(word, "0123456789");
        bool is_cut = !arithmetic && (text_equal(arrows, "<<") || text_equal(arrows, "<<-"));
        AUTO_FREE char *name = is_cut ? word_take(&text, '\\') : NULL;

        json_array_append_new(words,
                              json_sprintf("%s%s", arithmetic ? "" : word, name ? name : ""));
        arithmetic += strstr(word, "((") != NULL;
        arithmetic -= arithmetic && strstr(word, "))");
    }
    return words;
}

static int read_run(struct parser *parser)
{
    AUTO_JSON json_t *argv = exec_form(parser);

    if (argv && json_array_size(argv) == 0)
        return REFUSE(parser, "RUN needs a command");
    if (argv)
        return json_object_set(parser->details, "argv", argv);

    AUTO_JSON json_t *words = split_command(parser->rest);
    AUTO_BUFFER struct buffer documents = {0};
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (!document_is_marker(text_at(words, i)))
            continue;

        AUTO_JSON json_t *document =
            document_take(&parser->lines, text_at(words, i), parser->error);
        if (!document)
            return -1;

        const char *content = text_of(document, "content");
        if (json_array_size(words) == 1)
            return set_text(parser, text_after(content, "#!") ? "script" : "command", content);
        buffer_append_span(&documents, span_of_text(text_of(document, "lines")));
    }

    AUTO_FREE char *command =
        xprintf("%s%s%s", parser->rest, documents.length ? "\n" : "", buffer_text(&documents));
    return set_text(parser, "command", command);
}

static int add_text(struct parser *parser, const char *marker)
{
    AUTO_JSON json_t *document = document_take(&parser->lines, marker, parser->error);

    if (!document)
        return -1;

    const char *name = text_of(document, "name");
    if (strchr(name, '/') || !name[strspn(name, ".")])
        return REFUSE(parser, "'%s' cannot be the name of a file", name);
    if (json_is_true(json_object_get(document, "expands")) &&
        check_syntax(parser, text_of(document, "content"), true) < 0)
        return -1;
    json_object_del(document, "lines");
    return json_array_append(json_object_get(parser->details, "texts"), document);
}

static int add_source(struct parser *parser, const char *word)
{
    if (source_is_remote(word))
        return REFUSE(parser, REMOTE_SOURCE_REFUSAL);
    if (check_syntax(parser, word, false) < 0)
        return -1;
    return json_array_append_new(json_object_get(parser->details, "sources"), json_string(word));
}

static int read_copy(struct parser *parser)
{
    AUTO_JSON json_t *listed = exec_form(parser);
    AUTO_JSON json_t *words =
        listed ? json_incref(listed) : split(parser->rest, parser->recipe->escape);
    size_t count = json_array_size(words);
    const char *from = text_of(parser->flags, "from");
    const char *owner = text_of(parser->flags, "chown");
    const char *mode = text_of(parser->flags, "chmod");

    if (count < 2 || document_is_marker(text_at(words, count - 1)))
        return REFUSE(parser, "%s needs a source and a destination", parser->name);
    if (from && strchr(from, '$'))
        return REFUSE(parser, "--from takes no variables; name the image in a FROM of its own");
    json_object_set_new(parser->details, "sources", json_array());
    json_object_set_new(parser->details, "texts", json_array());
    for (size_t i = 0; i + 1 < count; i++) {
        const char *word = text_at(words, i);

        if ((!listed && document_is_marker(word) ? add_text : add_source)(parser, word) < 0)
            return -1;
    }
    if ((owner && set_word(parser, "owner", owner) < 0) ||
        (mode && set_word(parser, "mode", mode) < 0))
        return -1;
    return set_word(parser, "to", text_at(words, count - 1));
}

static int add_pair(struct parser *parser, const char *name, const char *value)
{
    if (!*name)
        return REFUSE(parser, "a name must stand before the '='");
    if (check_syntax(parser, name, false) < 0 || (value && check_syntax(parser, value, false) < 0))
        return -1;
    return json_array_append_new(json_object_get(parser->details, "pairs"),
                                 json_pack("[s s*]", name, value));
}

static int read_pairs(struct parser *parser, bool needs_values)
{
    json_object_set_new(parser->details, "pairs", json_array());
    for (bool is_first = true; *parser->rest; is_first = false) {
        AUTO_FREE char *word = word_take(&parser->rest, parser->recipe->escape);
        char *value = word;
        const char *name = strsep(&value, "=");

        /* The old form: ENV name the rest of the line */
        if (!value && needs_values && is_first && *parser->rest)
            return add_pair(parser, name, parser->rest);
        if (!value && needs_values)
            return REFUSE(parser, "ENV takes NAME=value, and '%s' has no '='", name);
        if (add_pair(parser, name, value) < 0)
            return -1;
    }
    return 0;
}

static int read_env(struct parser *parser)
{
    return read_pairs(parser, true);
}

static int read_arg(struct parser *parser)
{
    return read_pairs(parser, false);
}

static int read_global_arg(struct parser *parser)
{
    if (++parser->global_count > RECIPE_STEPS_MAX)
        return REFUSE(parser, "at most %d ARGs may stand before FROM", RECIPE_STEPS_MAX);
    if (read_arg(parser) < 0)
        return -1;
    return variables_declare(&parser->global, parser->recipe,
                             json_object_get(parser->details, "pairs"), parser->recipe->globals,
                             parser->error);
}

static int check_platform(struct parser *parser, const char *word)
{
    AUTO_FREE char *platform = word_expand(&parser->global, word, parser->error);

    if (!platform)
        return -1;
    if (!text_equal(platform, "linux/amd64") && !text_equal(platform, "linux/x86_64") &&
        !text_after(platform, "linux/amd64/"))
        return REFUSE(parser, "the only platform is linux/amd64, not '%s'", platform);
    return 0;
}

static int name_stage(struct parser *parser, struct recipe_stage *stage, const char *name)
{
    stage->name = xstrdup(name);
    for (char *at = stage->name; *at; at++) {
        *at = (char)tolower((uint8_t)*at);
        if (!islower((uint8_t)*at) && (at == stage->name || !strchr("0123456789-_.", *at)))
            return REFUSE(parser, "'%s' cannot be the name of a stage", name);
    }
    for (const struct recipe_stage *other = parser->recipe->stages; other < stage; other++) {
        if (other->name && text_equal(other->name, stage->name))
            return REFUSE(parser, "the stage on line %u is named '%s' too", other->line, name);
    }
    return 0;
}

static int read_from(struct parser *parser)
{
    AUTO_JSON json_t *words = split(parser->rest, parser->recipe->escape);
    const char *platform = text_of(parser->flags, "platform");
    bool is_named = json_array_size(words) == 3 && strcasecmp(text_at(words, 1), "AS") == 0;

    if (json_array_size(words) != 1 && !is_named)
        return REFUSE(parser, "FROM takes an image, and optionally AS and a name");
    if (platform && check_platform(parser, platform) < 0)
        return -1;

    AUTO_FREE char *from = word_expand(&parser->global, text_at(words, 0), parser->error);
    if (!from)
        return -1;
    if (!*from)
        return REFUSE(parser, "the image's name, %s, is empty", text_at(words, 0));

    struct recipe_stage *stage = recipe_add_stage(parser->recipe, ORIGIN_ANY, from, parser->error);
    if (!stage)
        return -1;
    stage->line = parser->line;
    return is_named ? name_stage(parser, stage, text_at(words, 2)) : 0;
}

static const struct kind {
    const char *name;
    int (*read)(struct parser *parser); /* NULL if it only describes the image */
    enum recipe_verb verb;
    const char *flags[5];
} kinds[] = {
    {"FROM", read_from, .flags = {"platform"}},
    {"RUN", read_run, RECIPE_RUN},
    /* --link only helps Docker's cache. */
    {"COPY", read_copy, RECIPE_COPY, {"from", "chown", "chmod", "link"}},
    {"ADD", read_copy, RECIPE_ADD, {"chown", "chmod", "link"}},
    {"ENV", read_env, RECIPE_ENV},
    {"ARG", read_arg, RECIPE_ARG},
    {"USER", read_word, RECIPE_USER},
    {"WORKDIR", read_word, RECIPE_WORKDIR},
    {"SHELL", read_shell, RECIPE_SHELL},
    {"CMD", read_command, RECIPE_CMD},
    {"ENTRYPOINT", read_command, RECIPE_ENTRYPOINT},
    {"EXPOSE"},
    {"HEALTHCHECK"},
    {"LABEL"},
    {"MAINTAINER"},
    {"STOPSIGNAL"},
    {"VOLUME"},
};

static const struct kind *find_kind(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (strcasecmp(kinds[i].name, name) == 0)
            return &kinds[i];
    }
    return NULL;
}

static int take_flags(struct parser *parser, const struct kind *kind)
{
    while (text_after(parser->rest, "--")) {
        AUTO_FREE char *word = word_take(&parser->rest, parser->recipe->escape);
        char *value = word + strlen("--");
        const char *name = strsep(&value, "=");
        const char *const *known = kind->flags;

        while (*known && strcasecmp(*known, name) != 0)
            known++;
        if (!*known)
            return REFUSE(parser, "%s --%s is not supported", kind->name, name);
        if ((!value || !*value) && !text_equal(*known, "link"))
            return REFUSE(parser, "--%s needs '=' and a value", name);
        json_object_set_new(parser->flags, *known, json_string(value ? value : ""));
    }
    return 0;
}

static int add_step(struct parser *parser, const struct kind *kind, const char *arguments)
{
    AUTO_FREE char *text = xprintf("%s %s", kind->name, arguments);
    const char *from = text_of(parser->flags, "from");
    struct recipe_step *step = recipe_add_step(parser->recipe, kind->verb, parser->line, text,
                                               json_incref(parser->details), parser->error);

    if (!step)
        return -1;
    if (from)
        step->from = word_expand(&parser->global, from, parser->error);
    return from && !step->from ? -1 : 0;
}

static int read_instruction(struct parser *parser, const char *text)
{
    AUTO_JSON json_t *flags = json_object();
    AUTO_JSON json_t *details = json_object();
    AUTO_FREE char *name = word_take(&text, parser->recipe->escape);
    const struct kind *kind = find_kind(name);

    if (!kind)
        return REFUSE(parser, "the instruction '%.64s' is not supported", name);
    if (parser->recipe->stage_count == 0 && kind->read != read_from && kind->read != read_arg)
        return REFUSE(parser, "only ARG may stand before FROM");
    if (!kind->read)
        return 0;
    if (!text_is_utf8(span_of_text(text)))
        return REFUSE(parser, "it is not UTF-8");

    parser->name = kind->name;
    parser->rest = text;
    parser->flags = flags;
    parser->details = details;
    if (take_flags(parser, kind) < 0)
        return -1;
    if (!*parser->rest)
        return REFUSE(parser, "%s needs an argument", kind->name);
    if (kind->read == read_from)
        return read_from(parser);
    if (parser->recipe->stage_count == 0)
        return read_global_arg(parser);
    return kind->read(parser) < 0 ? -1 : add_step(parser, kind, text);
}

static int read_all(struct parser *parser, struct span text)
{
    struct recipe *recipe = parser->recipe;

    if (text.length > DOCKERFILE_MAX)
        return REFUSE(parser, "the Dockerfile is larger than %zu KiB", DOCKERFILE_MAX / KIB(1));
    if (lines_open(&parser->lines, text, parser->error) < 0 ||
        directives_take(&parser->lines, &recipe->escape, parser->error) < 0)
        return -1;
    parser->global = (struct expansion){.arguments = recipe->globals, .escape = recipe->escape};
    for (;;) {
        AUTO_FREE char *instruction =
            instruction_take(&parser->lines, recipe->escape, &parser->line);

        if (!instruction)
            return recipe->stage_count > 0 ? 0 : REFUSE(parser, "the Dockerfile has no FROM");
        if (read_instruction(parser, instruction) < 0)
            return FAIL_WRAP(parser->error, "line %u", parser->line);
    }
}

struct recipe *recipe_parse_dockerfile(struct span text, const json_t *arguments,
                                       struct error *error)
{
    struct parser parser = {.recipe = recipe_begin(arguments), .error = error};

    if (read_all(&parser, text) < 0) {
        recipe_free(parser.recipe);
        return NULL;
    }
    return parser.recipe;
}
