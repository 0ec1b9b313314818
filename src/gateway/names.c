#include "gateway/names.h"

#include "base/memory.h"
#include "base/text.h"

#define RANGE_START UINT32_C(0xc6120000)
#define RANGE_SIZE (UINT32_C(1) << 17)

/* A table this small is searched faster than a query crosses the guest's kernel. */
static struct {
    struct entry {
        uint32_t hash;
        uint32_t offset; /* into the range */
        uint64_t last_use;
        char *name;
    } entries[NAMES_MAX];
    size_t count;
    uint64_t uses;
} table;

/* FNV-1a. Changing it would renumber the names that running guests remember. */
static uint32_t hash_of(const char *name)
{
    uint32_t hash = UINT32_C(2166136261);

    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT32_C(16777619);
    return hash;
}

static struct entry *entry_at(uint32_t offset)
{
    for (size_t i = 0; i < table.count; i++) {
        if (table.entries[i].offset == offset)
            return &table.entries[i];
    }
    return NULL;
}

static uint32_t free_offset(uint32_t hash)
{
    uint32_t offset = (hash ^ hash >> 17) % RANGE_SIZE;

    /* Some programs take an address that ends in 0 or 255 for a network or a broadcast. */
    while (offset % 256 == 0 || offset % 256 == 255 || entry_at(offset))
        offset = (offset + 1) % RANGE_SIZE;
    return offset;
}

static struct entry *vacant_entry(void)
{
    if (table.count < NAMES_MAX)
        return &table.entries[table.count++];

    struct entry *oldest = table.entries;
    for (size_t i = 1; i < table.count; i++) {
        if (table.entries[i].last_use < oldest->last_use)
            oldest = &table.entries[i];
    }
    free(oldest->name);
    return oldest;
}

struct in_addr names_assign(const char *name)
{
    uint32_t hash = hash_of(name);
    struct entry *entry = NULL;

    for (size_t i = 0; !entry && i < table.count; i++) {
        if (table.entries[i].hash == hash && text_equal(table.entries[i].name, name))
            entry = &table.entries[i];
    }
    if (!entry) {
        uint32_t offset = free_offset(hash);

        entry = vacant_entry();
        *entry = (struct entry){.hash = hash, .offset = offset, .name = xstrdup(name)};
    }
    entry->last_use = ++table.uses;
    return (struct in_addr){htonl(RANGE_START + entry->offset)};
}

bool names_is_synthetic(struct in_addr address)
{
    return ntohl(address.s_addr) - RANGE_START < RANGE_SIZE;
}

const char *names_find(struct in_addr address)
{
    struct entry *entry = entry_at(ntohl(address.s_addr) - RANGE_START);

    if (!entry)
        return NULL;
    entry->last_use = ++table.uses;
    return entry->name;
}
