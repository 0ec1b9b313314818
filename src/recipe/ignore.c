#include "recipe/ignore.h"

#include "base/memory.h"
#include "recipe/glob.h"
#include "recipe/instruction.h"
#include "recipe/path.h"

struct rule {
    struct glob *glob;
    bool is_exception;
};

struct ignore {
    struct rule *rules;
    size_t count;
};

static int add_rule(struct ignore *ignore, struct span line, struct error *error)
{
    struct span mark;
    bool is_exception = line.data[0] == '!' && span_take(&line, 1, &mark);

    line = span_trim(line);
    if (line.length == 0)
        return FAIL(error, ERROR_INVALID, "a pattern must follow the '!'");

    AUTO_FREE char *written = xstrndup((const char *)line.data, line.length);
    AUTO_FREE char *pattern = path_clean(written);
    struct glob *glob = glob_new(pattern, GLOB_PATH);
    if (!glob)
        return FAIL(error, ERROR_INVALID, "a '[' is not closed");
    ignore->rules = xrealloc(ignore->rules, (ignore->count + 1) * sizeof(*ignore->rules));
    ignore->rules[ignore->count++] = (struct rule){glob, is_exception};
    return 0;
}

struct ignore *ignore_parse(struct span text, struct error *error)
{
    struct lines lines;
    struct span line;

    if (lines_open(&lines, text, error) < 0)
        return NULL;

    struct ignore *ignore = NEW(struct ignore);
    while (lines_next(&lines, &line)) {
        if (span_trim(line).length == 0 || line.data[0] == '#')
            continue;
        if (add_rule(ignore, span_trim(line), error) < 0) {
            error_wrap(error, "line %u", lines.number);
            ignore_free(ignore);
            return NULL;
        }
    }
    return ignore;
}

void ignore_free(struct ignore *ignore)
{
    if (!ignore)
        return;
    for (size_t i = 0; i < ignore->count; i++)
        glob_free(ignore->rules[i].glob);
    free(ignore->rules);
    free(ignore);
}

/* A rule that matches a directory covers all that is in it. */
static bool covers(struct glob *glob, const char *path)
{
    glob_restart(glob);
    while (*path && glob_feed(glob, &path)) {
        if ((*path == '/' || !*path) && glob_matches(glob))
            return true;
    }
    return false;
}

bool ignore_excludes(struct ignore *ignore, const char *path)
{
    for (size_t i = ignore->count; i-- > 0;) {
        if (covers(ignore->rules[i].glob, path))
            return !ignore->rules[i].is_exception;
    }
    return false;
}

static bool may_start_with(struct glob *glob, const char *prefix)
{
    glob_restart(glob);
    while (*prefix) {
        if (!glob_feed(glob, &prefix))
            return false;
    }
    return true;
}

bool ignore_may_include_below(struct ignore *ignore, const char *directory)
{
    AUTO_FREE char *prefix = xprintf("%s/", directory);

    for (size_t i = 0; i < ignore->count; i++) {
        if (ignore->rules[i].is_exception && may_start_with(ignore->rules[i].glob, prefix))
            return true;
    }
    return false;
}
