#include "recipe/word.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "recipe/glob.h"

#define BLANKS " \t\r\v\f"

enum mode {
    MODE_WORD,
    MODE_PATTERN,  /* as a word, but what is escaped stays so */
    MODE_QUOTED,   /* between double quotes */
    MODE_DOCUMENT, /* in a here-document */
};

struct reader {
    struct expansion *expansion;
    const char *at;
    unsigned depth;
    struct error *error;
};

char *word_take(const char **text, char escape)
{
    const char *start = *text + strspn(*text, BLANKS);
    const char *at = start;
    char quote = '\0';

    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == escape && quote != '\'' && at[1])
            at++;
        else if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    *text = at + strspn(at, BLANKS);
    return at == start ? NULL : xstrndup(start, (size_t)(at - start));
}

char *word_quote(const char *text, bool keeps_variables)
{
    AUTO_BUFFER struct buffer word = {0};

    for (; *text; text++) {
        if (strchr(keeps_variables ? "\\\"'" : "\\\"'$", *text))
            buffer_append_u8(&word, '\\');
        buffer_append(&word, text, 1);
    }
    return xstrdup(buffer_text(&word));
}

static int spend(struct reader *reader, size_t work)
{
    reader->expansion->work += work;
    if (reader->expansion->work > EXPANSION_WORK_MAX)
        return FAIL(reader->error, ERROR_INVALID, "its variables expand to too much");
    return 0;
}

static int emit(struct reader *reader, struct buffer *out, const char *text, size_t length)
{
    if (spend(reader, length) < 0)
        return -1;
    buffer_append(out, text, length);
    return 0;
}

static int emit_text(struct reader *reader, struct buffer *out, const char *text)
{
    return emit(reader, out, text, strlen(text));
}

static bool skip(struct reader *reader, char character)
{
    bool is_there = *reader->at == character;

    reader->at += is_there;
    return is_there;
}

/* The lengths of the shortest and the longest prefix that match. */
struct match {
    bool is_found;
    size_t shortest;
    size_t longest;
};

struct search {
    struct reader *reader;
    struct glob *glob;
    size_t cost; /* of each character */
};

static void search_release(struct search *search)
{
    glob_free(search->glob);
}

static int match_prefix(struct search *search, const char *text, struct match *match)
{
    const char *at = text;

    *match = (struct match){0};
    glob_restart(search->glob);
    do {
        if (spend(search->reader, search->cost) < 0)
            return -1;
        if (glob_matches(search->glob)) {
            match->longest = (size_t)(at - text);
            match->shortest = match->is_found ? match->shortest : match->longest;
            match->is_found = true;
        }
    } while (*at && glob_feed(search->glob, &at));
    return 0;
}

static int cut_prefix(struct search *search, const char *value, bool is_greedy, struct buffer *out)
{
    struct match match;

    if (match_prefix(search, value, &match) < 0)
        return -1;
    return emit_text(search->reader, out, value + (is_greedy ? match.longest : match.shortest));
}

static int cut_suffix(struct search *search, const char *value, bool is_greedy, struct buffer *out)
{
    size_t length = strlen(value);
    size_t kept = length;
    struct match match;

    for (size_t start = 0;; start += character_length(value + start)) {
        if (match_prefix(search, value + start, &match) < 0)
            return -1;

        bool is_suffix = match.is_found && start + match.longest == length;
        if (is_suffix)
            kept = start;
        if (start == length || (is_suffix && is_greedy))
            return emit(search->reader, out, value, kept);
    }
}

static int replace(struct search *search, const char *value, const char *with, bool is_repeated,
                   struct buffer *out)
{
    struct match match;

    while (*value) {
        if (match_prefix(search, value, &match) < 0)
            return -1;

        size_t length = match.longest ? match.longest : character_length(value);
        if (match.longest ? emit_text(search->reader, out, with) < 0
                          : emit(search->reader, out, value, length) < 0)
            return -1;
        value += length;
        if (match.longest && !is_repeated)
            break;
    }
    return emit_text(search->reader, out, value);
}

static int read_until(struct reader *reader, const char *stops, enum mode mode, struct buffer *out);

static int read_to_brace(struct reader *reader, enum mode mode, struct buffer *out)
{
    if (read_until(reader, "}", mode, out) < 0)
        return -1;
    return skip(reader, '}') ? 0 : FAIL(reader->error, ERROR_INVALID, "a '${' is not closed");
}

/* ${name#pattern}, ${name%pattern} and ${name/pattern/with}, each also with its sign doubled. */
static int read_edit(struct reader *reader, const char *value, struct buffer *out)
{
    AUTO_BUFFER struct buffer pattern = {0};
    AUTO_BUFFER struct buffer with = {0};
    char sign = *reader->at++;
    bool is_doubled = skip(reader, sign);

    if (read_until(reader, sign == '/' ? "/}" : "}", MODE_PATTERN, &pattern) < 0)
        return -1;
    skip(reader, '/');
    if (read_to_brace(reader, MODE_WORD, &with) < 0)
        return -1;

    __attribute__((cleanup(search_release))) struct search search = {
        .reader = reader,
        .glob = glob_new(buffer_text(&pattern), GLOB_TEXT),
        .cost = pattern.length + 1,
    };
    if (sign == '/')
        return replace(&search, value, buffer_text(&with), is_doubled, out);
    return (sign == '#' ? cut_prefix : cut_suffix)(&search, value, is_doubled, out);
}

/* ${name-word}, ${name+word} and ${name?word}. After a colon, an empty value counts as none. */
static int read_choice(struct reader *reader, const char *name, const char *value, enum mode mode,
                       struct buffer *out)
{
    AUTO_BUFFER struct buffer word = {0};
    bool needs_text = skip(reader, ':');
    bool is_set = value && (*value || !needs_text);
    char sign = *reader->at;

    if (!skip(reader, '-') && !skip(reader, '+') && !skip(reader, '?'))
        return FAIL(reader->error, ERROR_INVALID,
                    "'}' or one of - + ? :- :+ :? # %% / must follow '${%s'", name);
    if (read_to_brace(reader, mode == MODE_DOCUMENT ? mode : MODE_WORD, &word) < 0)
        return -1;
    if (sign == '+')
        return emit_text(reader, out, is_set ? buffer_text(&word) : "");
    if (sign == '?' && !is_set && !reader->expansion->is_trial)
        return FAIL(reader->error, ERROR_INVALID, "%s: %s", name,
                    word.length ? buffer_text(&word) : "it needs a value");
    return emit_text(reader, out, is_set ? value : buffer_text(&word));
}

static char *take_name(struct reader *reader)
{
    const char *start = reader->at;
    bool is_number = isdigit((uint8_t)*start);

    while (isdigit((uint8_t)*reader->at) ||
           (!is_number && (isalpha((uint8_t)*reader->at) || *reader->at == '_')))
        reader->at++;
    return xstrndup(start, (size_t)(reader->at - start));
}

/* What follows a dollar sign. */
static int read_variable(struct reader *reader, enum mode mode, struct buffer *out)
{
    bool has_braces = skip(reader, '{');
    AUTO_FREE char *name = take_name(reader);
    const json_t *found = json_object_get(reader->expansion->env, name);
    const char *value =
        json_string_value(found ? found : json_object_get(reader->expansion->arguments, name));

    if (!*name && has_braces)
        return FAIL(reader->error, ERROR_INVALID, "a name must follow '${'");
    if (!*name)
        return emit_text(reader, out, "$");
    if (!has_braces || skip(reader, '}'))
        return emit_text(reader, out, value ? value : "");
    if (!*reader->at)
        return FAIL(reader->error, ERROR_INVALID, "a '${' is not closed");
    if (reader->depth == EXPANSION_DEPTH_MAX)
        return FAIL(reader->error, ERROR_INVALID, "variables are nested more than %d deep",
                    EXPANSION_DEPTH_MAX);

    reader->depth++;
    int result = strchr("#%/", *reader->at) ? read_edit(reader, value ? value : "", out)
                                            : read_choice(reader, name, value, mode, out);
    reader->depth--;
    return result;
}

/* What follows the escape character. */
static int read_escaped(struct reader *reader, enum mode mode, struct buffer *out)
{
    const char *escape = &reader->expansion->escape;
    char next = *reader->at;
    bool is_special = next == '$' || next == *escape || (next == '"' && mode == MODE_QUOTED);

    if ((mode == MODE_QUOTED || mode == MODE_DOCUMENT) && !is_special)
        return emit(reader, out, escape, 1);
    if (!next)
        return 0;
    if (mode == MODE_PATTERN)
        buffer_append_u8(out, '\\');
    return emit(reader, out, reader->at++, 1);
}

/* What follows an opening quote. */
static int read_quoted(struct reader *reader, char quote, struct buffer *out)
{
    if (quote == '"') {
        if (read_until(reader, "\"", MODE_QUOTED, out) < 0)
            return -1;
    } else {
        size_t length = strcspn(reader->at, "'");

        if (emit(reader, out, reader->at, length) < 0)
            return -1;
        reader->at += length;
    }
    if (!skip(reader, quote))
        return FAIL(reader->error, ERROR_INVALID, "a quote (%c) is not closed", quote);
    return 0;
}

/* Stops in front of one of `stops`, or at the end. */
static int read_until(struct reader *reader, const char *stops, enum mode mode, struct buffer *out)
{
    bool reads_quotes = mode == MODE_WORD || mode == MODE_PATTERN;
    int result = 0;

    while (result == 0 && !strchr(stops, *reader->at)) {
        char next = *reader->at++;

        if (next == '$')
            result = read_variable(reader, mode, out);
        else if (next == reader->expansion->escape)
            result = read_escaped(reader, mode, out);
        else if (reads_quotes && (next == '"' || next == '\''))
            result = read_quoted(reader, next, out);
        else
            result = emit(reader, out, &next, 1);
    }
    return result;
}

static char *expand(struct expansion *expansion, const char *text, enum mode mode,
                    struct error *error)
{
    struct reader reader = {.expansion = expansion, .at = text, .error = error};
    AUTO_BUFFER struct buffer out = {0};

    return read_until(&reader, "", mode, &out) < 0 ? NULL : xstrdup(buffer_text(&out));
}

char *word_expand(struct expansion *expansion, const char *word, struct error *error)
{
    return expand(expansion, word, MODE_WORD, error);
}

char *word_expand_document(struct expansion *expansion, const char *text, struct error *error)
{
    return expand(expansion, text, MODE_DOCUMENT, error);
}
