#include "core/delta_file.h"

#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "core/delta.h"
#include "runtime/machine.h"

#define READ_SIZE KIB(256)
#define WRITE_SIZE KIB(256)

struct reader {
    int fd;
    struct delta_decoder *decoder;
    struct span input;
    struct delta_record record; /* what is left of the current one */
    uint8_t bytes[READ_SIZE];
};

struct writer {
    int fd;
    struct delta_encoder *encoder;
    struct buffer output;
    uint8_t bytes[DELTA_RECORD_MAX];
};

static struct reader *reader_new(int fd, uint64_t memory_size)
{
    struct reader *reader = NEW(struct reader);

    reader->fd = fd;
    reader->decoder = delta_decoder_new(memory_size);
    return reader;
}

static void reader_free(struct reader **reader)
{
    delta_decoder_free((*reader)->decoder);
    free(*reader);
}

/* 1 if `reader->record` has bytes, 0 at the end. */
static int reader_peek(struct reader *reader, struct error *error)
{
    if (reader->record.bytes.length > 0 || reader->fd < 0)
        return reader->fd >= 0;
    for (;;) {
        struct delta_record record;
        enum delta_event event = delta_next(reader->decoder, &reader->input, &record);

        if (event == DELTA_RECORD)
            reader->record = record;
        if (event == DELTA_RECORD || event == DELTA_END)
            return event == DELTA_RECORD;

        ssize_t got = event == DELTA_DAMAGED ? 0 : read(reader->fd, reader->bytes, READ_SIZE);
        if (got < 0)
            return FAIL_ERRNO(error, "cannot read the saved memory");
        if (got == 0)
            return FAIL(error, ERROR_PRECONDITION, "the saved memory is damaged");
        reader->input = span_of(reader->bytes, (size_t)got);
    }
}

/* 1 with the next piece that lies below `limit`, or 0 if there is none. */
static int reader_take(struct reader *reader, uint64_t limit, struct delta_record *piece,
                       struct error *error)
{
    struct delta_record *rest = &reader->record;
    int found = reader_peek(reader, error);

    if (found <= 0 || rest->offset >= limit)
        return LESSER(found, 0);
    piece->offset = rest->offset;
    CHECK(span_take(&rest->bytes, LESSER(rest->bytes.length, limit - rest->offset), &piece->bytes));
    rest->offset += piece->bytes.length;
    return 1;
}

static void writer_free(struct writer **writer)
{
    delta_encoder_free((*writer)->encoder);
    buffer_release(&(*writer)->output);
    free(*writer);
}

static int writer_flush(struct writer *writer, struct error *error)
{
    if (fd_write_all(writer->fd, buffer_span(&writer->output)) < 0)
        return FAIL_ERRNO(error, "cannot write the saved memory");
    buffer_clear(&writer->output);
    return 0;
}

static int writer_put(struct writer *writer, struct delta_record record, struct error *error)
{
    delta_put(writer->encoder, record, &writer->output);
    return writer->output.length < WRITE_SIZE ? 0 : writer_flush(writer, error);
}

/* Takes all that lies below `limit`, and without a writer drops it. */
static int pass_on(struct reader *reader, uint64_t limit, struct writer *writer,
                   struct error *error)
{
    struct delta_record piece;
    int found;

    while ((found = reader_take(reader, limit, &piece, error)) > 0) {
        if (writer && writer_put(writer, piece, error) < 0)
            return -1;
    }
    return found;
}

static int put_extent(struct writer *writer, int changes, struct extent extent, struct error *error)
{
    for (uint64_t offset = extent.start; offset < extent.end; offset += DELTA_RECORD_MAX) {
        size_t size = LESSER(DELTA_RECORD_MAX, extent.end - offset);

        if (fd_read_at(changes, writer->bytes, size, offset) < 0)
            return FAIL_ERRNO(error, "cannot read the changed memory");
        if (writer_put(writer, (struct delta_record){offset, {writer->bytes, size}}, error) < 0)
            return -1;
    }
    return 0;
}

int delta_file_write(int delta, int origin, int changes, uint64_t memory_size, struct error *error)
{
    __attribute__((cleanup(reader_free))) struct reader *reader = reader_new(origin, memory_size);
    __attribute__((cleanup(writer_free))) struct writer *writer = NEW(struct writer);
    struct extent extent = {0};
    int found;

    writer->fd = delta;
    writer->encoder = delta_encoder_new();
    while ((found = fd_next_extent(changes, &extent)) > 0) {
        if (extent.end > memory_size || extent.end <= extent.start)
            return FAIL(error, ERROR_INTERNAL, "the VMM saved more memory than the guest has");
        if (pass_on(reader, extent.start, writer, error) < 0 ||
            pass_on(reader, extent.end, NULL, error) < 0 ||
            put_extent(writer, changes, extent, error) < 0)
            return -1;
    }
    if (found < 0)
        return FAIL_ERRNO(error, "cannot find the changed memory");
    if (pass_on(reader, UINT64_MAX, writer, error) < 0)
        return -1;
    delta_finish(writer->encoder, &writer->output);
    return writer_flush(writer, error);
}

/* Zeros cost a guest next to nothing of its quota, so they take no room here either. */
static int apply_record(int memory, struct delta_record record)
{
    if (record.bytes.length == DELTA_RECORD_MAX && span_is_zero(record.bytes))
        return fd_punch(memory, (struct extent){record.offset, record.offset + DELTA_RECORD_MAX});
    return fd_write_at(memory, record.bytes, record.offset);
}

int delta_file_apply(int delta, int memory, uint64_t memory_size, struct error *error)
{
    __attribute__((cleanup(reader_free))) struct reader *reader = reader_new(delta, memory_size);
    struct delta_record record;
    int found;

    while ((found = reader_take(reader, UINT64_MAX, &record, error)) > 0) {
        if (apply_record(memory, record) < 0)
            return FAIL_ERRNO(error, "cannot write the restored memory");
    }
    return found;
}

int delta_file_check_holes(struct error *error)
{
    static const uint8_t zeros[GUEST_PAGE_SIZE];
    AUTO_CLOSE int fd = open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    struct extent extent = {0};

    if (fd < 0 || ftruncate(fd, MIB(4)) < 0 ||
        fd_write_at(fd, span_of(zeros, sizeof(zeros)), GUEST_PAGE_SIZE) < 0 ||
        fd_next_extent(fd, &extent) < 0)
        return FAIL_ERRNO(error, "cannot write to the data directory");
    if (extent.start != GUEST_PAGE_SIZE || extent.end != 2 * GUEST_PAGE_SIZE)
        return FAIL(error, ERROR_PRECONDITION,
                    "the data directory's file system does not keep holes to the page, so memory "
                    "cannot be saved there; use ext4, XFS or btrfs");
    return 0;
}
