#include "api/common/process_strings.h"

#include "base/memory.h"
#include "base/text.h"

/* NULL at the end. The caller frees it. */
static char *take_text(struct span *strings)
{
    const char *text;

    if (!span_take_text(strings, &text))
        return NULL;

    char *repaired = xstrdup(text);
    text_make_utf8(repaired);
    return repaired;
}

json_t *process_arguments(const struct message *process)
{
    struct span strings = process->process.strings;
    json_t *arguments = json_array();

    for (uint32_t i = 0; i < LESSER(process->process.argument_count, COMMAND_ARGUMENTS_MAX); i++) {
        AUTO_FREE char *argument = take_text(&strings);

        if (!argument)
            break;
        json_array_append_new(arguments, json_string(argument));
    }
    return arguments;
}

json_t *process_variables(const struct message *process)
{
    struct span strings = process->process.strings;
    json_t *variables = json_object();
    uint32_t skipped = 0;
    const char *argument;

    while (skipped < process->process.argument_count && span_take_text(&strings, &argument))
        skipped++;
    for (int i = 0; i < COMMAND_VARIABLES_MAX; i++) {
        AUTO_FREE char *pair = take_text(&strings);
        char *equals = pair ? strchr(pair, '=') : NULL;

        if (!equals)
            break;
        json_object_setn_new(variables, pair, (size_t)(equals - pair), json_string(equals + 1));
    }
    return variables;
}

const char *exit_status_name(enum exit_status status)
{
    static const char *const names[] = {
        [EXIT_STATUS_EXITED] = "exited",
        [EXIT_STATUS_SIGNALED] = "signaled",
        [EXIT_STATUS_TIMED_OUT] = "timed_out",
    };

    return names[status];
}
