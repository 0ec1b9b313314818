#include "api/native/prefer.h"

#include <strings.h>

#include "base/memory.h"

#define BLANKS " \t"

static bool parse_wait(const char *preference, unsigned *seconds)
{
    static const char name[] = "wait";

    if (strncasecmp(preference, name, strlen(name)) != 0)
        return false;
    const char *rest = preference + strlen(name);
    rest += strspn(rest, BLANKS);
    if (*rest++ != '=')
        return false;
    rest += strspn(rest, BLANKS "\"");

    unsigned number = 0;
    for (; *rest >= '0' && *rest <= '9'; rest++)
        number = LESSER(number * 10 + (unsigned)(*rest - '0'), PREFER_WAIT_MAX_SECONDS);
    rest += strspn(rest, BLANKS "\"");
    *seconds = number;
    return *rest == '\0' || *rest == ';';
}

unsigned prefer_wait_seconds(const struct http_head *head)
{
    for (size_t i = 0; i < head->field_count; i++) {
        struct span list = span_of_text(head->fields[i].value);
        struct span item;
        unsigned seconds;

        if (strcasecmp(head->fields[i].name, "Prefer") != 0)
            continue;
        while (http_list_next(&list, &item)) {
            AUTO_FREE char *preference = xstrndup((const char *)item.data, item.length);

            if (parse_wait(preference, &seconds))
                return seconds;
        }
    }
    return 0;
}
