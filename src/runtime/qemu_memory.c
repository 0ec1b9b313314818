/*
 * Saving what a guest has changed, which QEMU cannot do itself. Its memory is a private mapping of
 * a file, so the pages that were written are those that the kernel no longer reports as the file's.
 */
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "runtime/maps.h"
#include "runtime/qemu.h"

#define MAPS_MAX MIB(4)
#define PAGES_PER_BATCH ((size_t)8192)
#define PAGES_PER_COPY ((size_t)64)

/* Bits of a pagemap entry. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_FILES (UINT64_C(1) << 61)

struct copier {
    uint64_t address; /* of the guest's memory, in the VMM */
    int pagemap;
    int changes;
    uint64_t entries[PAGES_PER_BATCH];
    uint8_t pages[PAGES_PER_COPY * GUEST_PAGE_SIZE];
};

static bool is_changed(uint64_t entry)
{
    return (entry & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)) && !(entry & PAGE_IS_FILES);
}

static int copy_pages(struct copier *copier, size_t first, size_t count, struct error *error)
{
    size_t offset = first * GUEST_PAGE_SIZE;
    struct iovec ours = {copier->pages, count * GUEST_PAGE_SIZE};
    struct iovec theirs = {(void *)(copier->address + offset), ours.iov_len}; // NOLINT: not ours

    if (process_vm_readv(JAIL_VMM_PID, &ours, 1, &theirs, 1, 0) != (ssize_t)ours.iov_len)
        return FAIL_ERRNO(error, "cannot read the guest's memory");
    if (fd_write_at(copier->changes, span_of(ours.iov_base, ours.iov_len), offset) < 0)
        return FAIL_ERRNO(error, "cannot write the guest's memory");
    return 0;
}

static int copy_batch(struct copier *copier, size_t first, size_t count, struct error *error)
{
    size_t position = (copier->address / GUEST_PAGE_SIZE + first) * sizeof(uint64_t);

    if (fd_read_at(copier->pagemap, copier->entries, count * sizeof(uint64_t), position) < 0)
        return FAIL_ERRNO(error, "cannot read QEMU's page map");
    for (size_t i = 0; i < count;) {
        size_t run = 0;

        while (run < LESSER(PAGES_PER_COPY, count - i) && is_changed(copier->entries[i + run]))
            run++;
        if (run > 0 && copy_pages(copier, first + i, run, error) < 0)
            return -1;
        i += GREATER(run, 1);
    }
    return 0;
}

int qemu_save_memory(const struct vmm *vmm, struct error *error)
{
    struct extent all = {0, MIB(vmm->machine.shape.memory_mib)};
    size_t pages = all.end / GUEST_PAGE_SIZE;
    AUTO_FREE struct copier *copier = NEW(struct copier);
    AUTO_BUFFER struct buffer maps = {0};

    if (file_read(KEEPER_FD_PROC, JAIL_VMM_PROC "/maps", MAPS_MAX, &maps, error) < 0)
        return -1;
    if (!maps_find_file(buffer_span(&maps), JAIL_MEMORY, &copier->address))
        return FAIL(error, ERROR_INTERNAL, "QEMU has not mapped the guest's memory");

    AUTO_CLOSE int pagemap = openat(KEEPER_FD_PROC, JAIL_VMM_PROC "/pagemap", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int changes = open(JAIL_CHANGES, O_WRONLY | O_CLOEXEC);
    /* What the guest has freed since the last save need not be kept. */
    if (pagemap < 0 || changes < 0 || fd_punch(changes, all) < 0)
        return FAIL_ERRNO(error, "cannot begin to save the guest's memory");

    copier->pagemap = pagemap;
    copier->changes = changes;
    for (size_t first = 0; first < pages; first += PAGES_PER_BATCH) {
        if (copy_batch(copier, first, LESSER(PAGES_PER_BATCH, pages - first), error) < 0) {
            fd_punch(changes, all);
            return -1;
        }
    }
    return 0;
}
