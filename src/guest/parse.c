#include "guest/parse.h"

#include "base/text.h"

/* One more would be -1, which tells setresuid to change nothing. */
#define ID_MAX (UINT32_MAX - 1)

/* Takes up to the delimiter or the end, without the white space around it. */
static struct span take_field(struct span *from, uint8_t delimiter)
{
    struct span field;

    if (!span_take_until(from, delimiter, &field)) {
        field = *from;
        from->length = 0;
    }
    return span_trim(field);
}

static bool take_id(struct span *line, uint32_t *id)
{
    uint64_t value;

    if (!text_parse_number(take_field(line, ':'), ID_MAX, &value))
        return false;
    *id = (uint32_t)value;
    return true;
}

/* Both files start a line with a name, a password and a number. */
static bool take_name_and_id(struct span *line, struct span *name, uint32_t *id)
{
    if (line->length == 0 || line->data[0] == '#' || memchr(line->data, '\0', line->length))
        return false;
    *name = take_field(line, ':');
    take_field(line, ':');
    return name->length > 0 && take_id(line, id);
}

static bool take_passwd_entry(struct span *file, struct passwd_entry *entry)
{
    while (file->length > 0) {
        struct span line = take_field(file, '\n');
        if (take_name_and_id(&line, &entry->name, &entry->uid) && take_id(&line, &entry->gid)) {
            take_field(&line, ':');
            entry->home = take_field(&line, ':');
            entry->shell = take_field(&line, ':');
            return true;
        }
    }
    return false;
}

bool parse_passwd(struct span file, const char *user, struct passwd_entry *entry)
{
    uint64_t uid;

    for (struct span rest = file; take_passwd_entry(&rest, entry);) {
        if (span_equal(entry->name, span_of_text(user)))
            return true;
    }
    if (!text_parse_number(span_of_text(user), ID_MAX, &uid))
        return false;
    while (take_passwd_entry(&file, entry)) {
        if (entry->uid == uid)
            return true;
    }
    return false;
}

bool parse_group(struct span file, const char *group, gid_t *gid)
{
    struct span number = span_of_text(group);

    while (file.length > 0) {
        struct span line = take_field(&file, '\n');
        struct span name;

        if (take_name_and_id(&line, &name, gid) && span_equal(name, span_of_text(group)))
            return true;
    }
    return take_id(&number, gid) && number.length == 0;
}

static bool is_member(struct span members, struct span name)
{
    while (members.length > 0) {
        if (span_equal(take_field(&members, ','), name))
            return true;
    }
    return false;
}

size_t parse_groups(struct span file, const struct passwd_entry *user, gid_t *groups, size_t limit)
{
    size_t count = 0;

    CHECK(limit > 0);
    groups[count++] = user->gid;
    while (file.length > 0 && count < limit) {
        struct span line = take_field(&file, '\n');
        struct span name;
        gid_t gid;

        if (take_name_and_id(&line, &name, &gid) && gid != user->gid && is_member(line, user->name))
            groups[count++] = gid;
    }
    return count;
}

bool parse_name_of(struct span file, uint32_t id, struct span *name)
{
    while (file.length > 0) {
        struct span line = take_field(&file, '\n');
        uint32_t found;

        if (take_name_and_id(&line, name, &found) && found == id)
            return true;
    }
    return false;
}

bool parse_counter(struct span file, const char *label, uint64_t *value)
{
    while (file.length > 0) {
        struct span line = take_field(&file, '\n');
        struct span start;

        if (span_take(&line, strlen(label), &start) && span_equal(start, span_of_text(label))) {
            line = span_trim(line);
            return text_parse_number(take_field(&line, ' '), INT64_MAX, value);
        }
    }
    return false;
}

static bool append_components(const char *path, char *to, size_t size, size_t *used)
{
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");

        if (length != 1 || path[0] != '.') {
            if (!text_format(to + *used, size - *used, "/%.*s", (int)length, path))
                return false;
            *used += 1 + length;
        }
        path += length;
    }
    return true;
}

bool parse_path(const char *home, const char *path, char *absolute, size_t size)
{
    size_t used = 0;

    return text_copy(absolute, size, "/") &&
           (path[0] == '/' || append_components(home, absolute, size, &used)) &&
           append_components(path, absolute, size, &used);
}
