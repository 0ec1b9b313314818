/* Deltas, through real files: what is saved and merged equals what the guest had. */
#include "seeded.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "core/delta_file.h"

#define PAGE KIB(4)
#define PAGES 512
#define MEMORY_SIZE (PAGES * PAGE)

static int sparse_file(size_t size)
{
    int fd = memfd_create("test", MFD_CLOEXEC);

    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    return fd;
}

/* Writes runs of pages, some all zeros, to both the model and a new file of changes. */
static int change(uint64_t *seed, uint8_t *model)
{
    int changes = sparse_file(MEMORY_SIZE);

    for (size_t runs = seeded_below(seed, 8); runs > 0; runs--) {
        size_t first = seeded_below(seed, PAGES);
        size_t size = (1 + seeded_size(seed, PAGES - first - 1)) * PAGE;
        uint8_t *pages = model + first * PAGE;

        memset(pages, 0, size);
        if (seeded_below(seed, 3))
            seeded_fill(seed, pages, size);
        assert_int_equal(fd_write_at(changes, span_of(pages, size), first * PAGE), 0);
    }
    return changes;
}

static int save(int origin, int changes)
{
    struct error error;
    int delta = sparse_file(0);

    assert_true(origin < 0 || lseek(origin, 0, SEEK_SET) == 0);
    assert_int_equal(delta_file_write(delta, origin, changes, MEMORY_SIZE, &error), 0);
    return delta;
}

/* Lays the delta over `base`, into `merged`. */
static int merge(int delta, const uint8_t *base, uint8_t *merged)
{
    AUTO_CLOSE int memory = sparse_file(MEMORY_SIZE);
    struct error error;

    assert_int_equal(fd_write_at(memory, span_of(base, MEMORY_SIZE), 0), 0);
    assert_int_equal(lseek(delta, 0, SEEK_SET), 0);

    int result = delta_file_apply(delta, memory, MEMORY_SIZE, &error);
    assert_int_equal(fd_read_at(memory, merged, MEMORY_SIZE, 0), 0);
    return result;
}

TEST(each_delta_of_a_lineage_needs_only_the_base)
{
    AUTO_FREE uint8_t *base = xzalloc(MEMORY_SIZE);
    AUTO_FREE uint8_t *model = xzalloc(MEMORY_SIZE);
    AUTO_FREE uint8_t *merged = xzalloc(MEMORY_SIZE);
    AUTO_CLOSE int delta = -1;
    uint64_t seed = 1;

    seeded_fill(&seed, base, MEMORY_SIZE);
    memcpy(model, base, MEMORY_SIZE);
    for (int generation = 0; generation < 40; generation++) {
        AUTO_CLOSE int changes = change(&seed, model);
        AUTO_CLOSE int origin = fd_take(&delta);

        delta = save(origin, changes);
        assert_int_equal(merge(delta, base, merged), 0);
        assert_memory_equal(merged, model, MEMORY_SIZE);
    }
}

TEST(a_delta_that_is_cut_short_or_changed_is_refused)
{
    AUTO_FREE uint8_t *base = xzalloc(MEMORY_SIZE);
    AUTO_FREE uint8_t *merged = xzalloc(MEMORY_SIZE);
    AUTO_CLOSE int changes = sparse_file(MEMORY_SIZE);
    uint8_t page[PAGE];
    uint64_t seed = 2;

    seeded_fill(&seed, page, PAGE);
    assert_int_equal(fd_write_at(changes, span_of(page, PAGE), 3 * PAGE), 0);

    AUTO_CLOSE int cut = save(-1, changes);
    assert_int_equal(ftruncate(cut, lseek(cut, 0, SEEK_END) - 1), 0);
    assert_int_equal(merge(cut, base, merged), -1);

    AUTO_CLOSE int changed = save(-1, changes);
    assert_int_equal(fd_write_at(changed, LITERAL("changed"), PAGE / 2), 0);
    assert_int_equal(merge(changed, base, merged), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_delta_of_a_lineage_needs_only_the_base),
        cmocka_unit_test(a_delta_that_is_cut_short_or_changed_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
