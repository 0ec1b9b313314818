#include "recipe/glob.h"

#include "base/memory.h"
#include "base/text.h"

enum element_kind {
    ELEMENT_LITERAL,
    ELEMENT_ONE,
    ELEMENT_SET,
    ELEMENT_MANY,
    ELEMENT_OPTION, /* the two elements after it may be left out */
    ELEMENT_END,
};

struct element {
    enum element_kind kind;
    bool takes_slash;
    uint32_t character;
    const char *set; /* in `pattern`, after the bracket */
    bool is_reached; /* all elements before it match the text so far */
};

struct glob {
    char *pattern;
    size_t count;
    struct element elements[];
};

size_t character_length(const char *text)
{
    size_t length = 1;

    while ((uint8_t)*text >= 0xc0 && length < sizeof(uint32_t) &&
           ((uint8_t)text[length] & 0xc0) == 0x80)
        length++;
    return length;
}

/* Its bytes as one number. In UTF-8 these sort as the code points do. */
static uint32_t take_character(const char **text)
{
    uint32_t character = 0;

    for (size_t left = character_length(*text); left > 0; left--)
        character = character << 8 | (uint8_t) * (*text)++;
    return character;
}

static uint32_t take_literal(const char **pattern)
{
    if (**pattern == '\\' && (*pattern)[1])
        (*pattern)++;
    return take_character(pattern);
}

/* Moves `set` on to its closing bracket, or to the end of the pattern. */
static bool set_holds(const char **set, uint32_t character)
{
    bool is_negated = **set == '^';
    bool is_listed = false;

    for (*set += is_negated; **set && **set != ']';) {
        uint32_t low = take_literal(set);
        uint32_t high = low;

        if (**set == '-' && (*set)[1] && (*set)[1] != ']') {
            (*set)++;
            high = take_literal(set);
        }
        is_listed |= low <= character && character <= high;
    }
    return is_listed != is_negated;
}

static void add(struct glob *glob, struct element element)
{
    glob->elements[glob->count++] = element;
}

struct glob *glob_new(const char *pattern, enum glob_dialect dialect)
{
    struct glob *glob = xzalloc(sizeof(*glob) + (strlen(pattern) + 1) * sizeof(struct element));
    bool is_path = dialect == GLOB_PATH;

    glob->pattern = xstrdup(pattern);
    for (const char *at = glob->pattern; *at;) {
        if (is_path && text_after(at, "**")) {
            if (at[2] == '/')
                add(glob, (struct element){ELEMENT_OPTION});
            add(glob, (struct element){ELEMENT_MANY, .takes_slash = true});
            at += 2;
        } else if (*at == '*' || *at == '?') {
            add(glob, (struct element){*at++ == '*' ? ELEMENT_MANY : ELEMENT_ONE, !is_path});
        } else if (is_path && *at == '[') {
            add(glob, (struct element){ELEMENT_SET, .set = ++at});
            set_holds(&at, 0);
            if (*at++ != ']') {
                glob_free(glob);
                return NULL;
            }
        } else {
            add(glob, (struct element){ELEMENT_LITERAL, true, take_literal(&at)});
        }
    }
    glob->elements[glob->count].kind = ELEMENT_END;
    glob_restart(glob);
    return glob;
}

void glob_free(struct glob *glob)
{
    if (glob)
        free(glob->pattern);
    free(glob);
}

/* Goes past the elements that need no character. Returns whether any is reached. */
static bool spread(struct glob *glob)
{
    bool is_alive = false;

    for (struct element *at = glob->elements; at <= glob->elements + glob->count; at++) {
        if (!at->is_reached)
            continue;
        is_alive = true;
        if (at->kind == ELEMENT_MANY || at->kind == ELEMENT_OPTION)
            at[1].is_reached = true;
        if (at->kind == ELEMENT_OPTION)
            at[3].is_reached = true;
    }
    return is_alive;
}

void glob_restart(struct glob *glob)
{
    for (size_t i = 0; i <= glob->count; i++)
        glob->elements[i].is_reached = i == 0;
    spread(glob);
}

static bool takes(const struct element *element, uint32_t character)
{
    const char *set = element->set;

    if (character == '/' && !element->takes_slash)
        return false;
    if (element->kind == ELEMENT_LITERAL)
        return element->character == character;
    if (element->kind == ELEMENT_SET)
        return set_holds(&set, character);
    return element->kind == ELEMENT_ONE || element->kind == ELEMENT_MANY;
}

bool glob_feed(struct glob *glob, const char **text)
{
    uint32_t character = take_character(text);

    for (size_t i = glob->count + 1; i-- > 0;) {
        struct element *element = &glob->elements[i];
        bool is_taken = element->is_reached && takes(element, character);

        element->is_reached = is_taken && element->kind == ELEMENT_MANY;
        if (is_taken)
            element[1].is_reached = true;
    }
    return spread(glob);
}

bool glob_matches(const struct glob *glob)
{
    return glob->elements[glob->count].is_reached;
}
