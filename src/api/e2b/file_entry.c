#include "api/e2b/file_entry.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "api/common/call.h"
#include "base/clock.h"
#include "base/memory.h"

static json_t *name_to_json(const struct file_entry *entry)
{
    const char *name = strrchr(entry->path, '/') + 1;

    return json_text(*name ? name : "/");
}

/* NULL if there is none. */
static json_t *metadata_to_json(struct span metadata)
{
    json_t *object = metadata.length > 0 ? json_object() : NULL;
    const char *key;
    const char *value;

    while (span_take_text(&metadata, &key) && span_take_text(&metadata, &value)) {
        AUTO_JSON json_t *name = json_text(key);

        json_object_set_new(object, json_string_value(name), json_text(value));
    }
    return object;
}

static const char *type_name(uint32_t mode)
{
    if (S_ISREG(mode))
        return "FILE_TYPE_FILE";
    if (S_ISDIR(mode))
        return "FILE_TYPE_DIRECTORY";
    return S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_UNSPECIFIED";
}

static json_t *permissions_to_json(uint32_t mode)
{
    char text[] = "-rwxrwxrwx";

    if (S_ISDIR(mode))
        text[0] = 'd';
    else if (S_ISLNK(mode))
        text[0] = 'L';
    for (uint32_t i = 1, bit = S_IRUSR; bit; i++, bit >>= 1) {
        if (!(mode & bit))
            text[i] = '-';
    }
    return json_string(text);
}

/* A link has the type and mode of where it leads. Only one that leads nowhere shows as a link. */
json_t *e2b_entry_to_json(const struct file_entry *entry)
{
    bool leads_somewhere = *entry->final_path;
    uint32_t mode = leads_somewhere ? entry->final_mode : entry->mode;
    const char *target = leads_somewhere ? entry->final_path : entry->target;
    char modified[TIMESTAMP_SIZE];

    clock_format(modified, entry->modified_ms);
    return json_pack("{so ss so so si so so so ss so* so*}", "name", name_to_json(entry), "type",
                     type_name(mode), "path", json_text(entry->path), "size",
                     json_sprintf("%" PRIu64, entry->size), "mode", (int)(mode & ACCESSPERMS),
                     "permissions", permissions_to_json(entry->mode), "owner",
                     json_text(entry->owner), "group", json_text(entry->group), "modifiedTime",
                     modified, "symlinkTarget", S_ISLNK(entry->mode) ? json_text(target) : NULL,
                     "metadata", metadata_to_json(entry->metadata));
}

json_t *e2b_change_to_json(const struct message *change)
{
    static const char *const kinds[] = {
        [CHANGE_CREATED] = "EVENT_TYPE_CREATE",   [CHANGE_WRITTEN] = "EVENT_TYPE_WRITE",
        [CHANGE_REMOVED] = "EVENT_TYPE_REMOVE",   [CHANGE_MOVED_AWAY] = "EVENT_TYPE_RENAME",
        [CHANGE_ATTRIBUTES] = "EVENT_TYPE_CHMOD",
    };
    const struct file_entry *entry = &change->change.entry;

    return json_pack("{so ss so*}", "name", json_text(change->change.name), "type",
                     kinds[change->change.kind], "entry",
                     entry->mode ? e2b_entry_to_json(entry) : NULL);
}

json_t *e2b_written_to_json(const struct file_entry *entry)
{
    return json_pack("{so so ss so*}", "name", name_to_json(entry), "path", json_text(entry->path),
                     "type", "file", "metadata", metadata_to_json(entry->metadata));
}
