#include "guest/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/account.h"
#include "guest/parse.h"

_Static_assert(GUEST_PATH_MAX >= PATH_MAX, "realpath needs this much room");

/* Neighbouring files mostly have one owner, so the last answer is kept. */
struct names {
    const char *path;
    struct buffer database;
    uint32_t last_id;
    char last_name[OWNER_NAME_SIZE];
};

static bool has_details;
static struct names users = {"/etc/passwd"};
static struct names groups = {"/etc/group"};
static char attribute_names[XATTR_LIST_MAX];

static void names_read(struct names *names)
{
    struct error ignored; /* numbers will stand in */

    buffer_clear(&names->database);
    account_read_database(names->path, &names->database, &ignored);
    names->last_name[0] = '\0';
}

static const char *name_of(struct names *names, uint32_t id)
{
    struct span name;

    if (names->last_name[0] && names->last_id == id)
        return names->last_name;
    names->last_id = id;
    if (parse_name_of(buffer_span(&names->database), id, &name) && name.length < OWNER_NAME_SIZE)
        text_format(names->last_name, OWNER_NAME_SIZE, "%.*s", (int)name.length, name.data);
    else
        text_format(names->last_name, OWNER_NAME_SIZE, "%" PRIu32, id);
    return names->last_name;
}

void entries_prepare(bool detailed)
{
    has_details = detailed;
    if (detailed) {
        names_read(&users);
        names_read(&groups);
    }
}

/* Values that are not text, and those that would pass the limit, are left out. */
static struct span read_metadata(const char *path)
{
    static struct buffer metadata;
    static char value[FILE_METADATA_MAX];
    ssize_t size = listxattr(path, attribute_names, sizeof(attribute_names));
    struct span names = span_of(attribute_names, (size_t)GREATER(size, 0));

    buffer_clear(&metadata);
    for (const char *name; span_take_text(&names, &name);) {
        const char *key = text_after(name, FILE_METADATA_PREFIX);
        ssize_t length = key ? getxattr(path, name, value, sizeof(value)) : -1;

        if (length < 0 || memchr(value, '\0', (size_t)length) ||
            metadata.length + strlen(key) + (size_t)length + 2 > FILE_METADATA_MAX)
            continue;
        buffer_append(&metadata, key, strlen(key) + 1);
        buffer_append(&metadata, value, (size_t)length);
        buffer_append_u8(&metadata, '\0');
    }
    return buffer_span(&metadata);
}

static void add_details(struct file_entry *entry)
{
    static char final_path[GUEST_PATH_MAX];
    struct stat final;

    entry->owner = name_of(&users, entry->uid);
    entry->group = name_of(&groups, entry->gid);
    entry->metadata = read_metadata(entry->path);
    if (S_ISLNK(entry->mode) && realpath(entry->path, final_path) &&
        stat(final_path, &final) == 0) {
        entry->final_path = final_path;
        entry->final_mode = final.st_mode;
    }
}

struct file_entry entry_describe(const char *path, const struct stat *status)
{
    static char target[GUEST_PATH_MAX];
    ssize_t length = S_ISLNK(status->st_mode) ? readlink(path, target, sizeof(target) - 1) : 0;
    /* A user can set any time. Unsigned arithmetic keeps an absurd one defined. */
    uint64_t modified_ms =
        (uint64_t)status->st_mtim.tv_sec * 1000 + (uint64_t)(status->st_mtim.tv_nsec / NS_PER_MS);
    struct file_entry entry = {
        .path = path,
        .target = target,
        .mode = status->st_mode,
        .uid = status->st_uid,
        .gid = status->st_gid,
        .links = status->st_nlink,
        .size = (uint64_t)status->st_size,
        .modified_ms = (int64_t)modified_ms,
    };

    target[GREATER(length, 0)] = '\0';
    if (has_details)
        add_details(&entry);
    return entry;
}

int metadata_add(int fd, struct span metadata)
{
    const char *key;
    const char *value;

    while (span_take_text(&metadata, &key) && span_take_text(&metadata, &value)) {
        AUTO_FREE char *name = xprintf(FILE_METADATA_PREFIX "%s", key);

        if (fsetxattr(fd, name, value, strlen(value), 0) < 0)
            return -1;
    }
    return 0;
}

int metadata_replace(int fd, struct span metadata)
{
    ssize_t size = flistxattr(fd, attribute_names, sizeof(attribute_names));
    struct span names = span_of(attribute_names, (size_t)GREATER(size, 0));

    for (const char *name; span_take_text(&names, &name);) {
        if (text_after(name, FILE_METADATA_PREFIX) && fremovexattr(fd, name) < 0 &&
            errno != ENODATA)
            return -1;
    }
    return metadata_add(fd, metadata);
}
