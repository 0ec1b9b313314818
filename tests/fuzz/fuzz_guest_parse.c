/* The agent's parsers. The input is a name, a NUL, and the content of a file. */
#include "guest/parse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_text_within(struct span part, struct span whole)
{
    return part.data >= whole.data && part.data + part.length <= whole.data + whole.length &&
           !memchr(part.data, '\0', part.length);
}

static void check_accounts(struct span file, const char *name)
{
    struct passwd_entry entry;
    gid_t groups[4];
    struct span found;

    if (!parse_passwd(file, name, &entry))
        return;
    CHECK(entry.uid != (uid_t)-1 && entry.gid != (gid_t)-1);
    CHECK(is_text_within(entry.name, file) && is_text_within(entry.home, file) &&
          is_text_within(entry.shell, file));
    CHECK(parse_name_of(file, entry.uid, &found) && is_text_within(found, file));

    size_t count = parse_groups(file, &entry, groups, ARRAY_SIZE(groups));
    CHECK(count >= 1 && count <= ARRAY_SIZE(groups) && groups[0] == entry.gid);
}

static void check_path(const char *given)
{
    char path[32];
    char again[sizeof(path)];

    if (!parse_path("/home", given, path, sizeof(path)))
        return;
    CHECK(path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./"));
    CHECK(parse_path("/other", path, again, sizeof(again)) && strcmp(path, again) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span file = span_of(data, size);
    const char *name;
    uint64_t value;
    gid_t gid;

    if (!span_take_text(&file, &name))
        return 0;
    check_accounts(file, name);
    check_path(name);
    CHECK(!parse_group(file, name, &gid) || gid != (gid_t)-1);
    CHECK(!parse_counter(file, name, &value) || value <= INT64_MAX);
    return 0;
}
