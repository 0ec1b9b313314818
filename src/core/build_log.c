#include "core/build_log.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

/* What a line costs beside its text. */
#define LINE_OVERHEAD 48
#define ESCAPE 0x1b

enum escape_state {
    ESCAPE_NONE,
    ESCAPE_BEGUN,
    ESCAPE_SEQUENCE, /* after "ESC [", up to a letter */
};

struct slot {
    struct build_line *line;
};

struct build_log {
    struct buffer slots;
    uint64_t first; /* the number of the oldest line that is kept */
    size_t size;
    struct buffer pending; /* output since the last line end */
    enum escape_state escape;
    bool follows_return;
};

struct build_log *build_log_new(void)
{
    return NEW(struct build_log);
}

static struct build_line *line_at(const struct build_log *log, uint64_t index)
{
    struct slot slot;

    if (index >= log->slots.length / sizeof(slot))
        return NULL;
    memcpy(&slot, buffer_span(&log->slots).data + index * sizeof(slot), sizeof(slot));
    return slot.line;
}

static void drop_oldest(struct build_log *log)
{
    struct build_line *line = line_at(log, 0);

    CHECK(line);
    log->size -= strlen(line->text) + LINE_OVERHEAD;
    log->first++;
    buffer_consume(&log->slots, sizeof(struct slot));
    free(line);
}

void build_log_free(struct build_log *log)
{
    while (log->size > 0)
        drop_oldest(log);
    buffer_release(&log->slots);
    buffer_release(&log->pending);
    free(log);
}

const struct build_line *build_next_line(const struct build *build, uint64_t *number)
{
    uint64_t wanted = GREATER(*number, build->log->first);
    const struct build_line *line = line_at(build->log, wanted - build->log->first);

    if (line)
        *number = wanted + 1;
    return line;
}

static void add_line(struct build_log *log, const char *text, bool is_output)
{
    size_t size = strlen(text) + 1;
    struct slot slot = {xzalloc(sizeof(*slot.line) + size)};

    slot.line->time_ms = clock_wall_ms();
    slot.line->is_output = is_output;
    memcpy(slot.line->text, text, size);
    text_make_printable(slot.line->text);
    buffer_append(&log->slots, &slot, sizeof(slot));
    log->size += strlen(slot.line->text) + LINE_OVERHEAD;
    while (log->size > BUILD_LOG_MAX)
        drop_oldest(log);
}

static void end_line(struct build_log *log)
{
    add_line(log, buffer_text(&log->pending), true);
    buffer_clear(&log->pending);
}

/* Colours and cursor movements are left out. */
static bool is_part_of_escape(struct build_log *log, uint8_t byte)
{
    enum escape_state before = log->escape;

    if (byte == ESCAPE)
        log->escape = ESCAPE_BEGUN;
    else if (before == ESCAPE_BEGUN && byte == '[')
        log->escape = ESCAPE_SEQUENCE;
    else if (before == ESCAPE_BEGUN || byte < ' ' || byte >= '@')
        log->escape = ESCAPE_NONE;
    return byte == ESCAPE || (before != ESCAPE_NONE && byte >= ' ');
}

static void add_byte(struct build_log *log, uint8_t byte)
{
    bool follows_return = log->follows_return;
    bool starts_character = (byte & 0xc0) != 0x80;

    if (is_part_of_escape(log, byte))
        return;
    log->follows_return = byte == '\r';
    if (byte == '\r' || byte == '\n') {
        if (log->pending.length > 0 || (byte == '\n' && !follows_return))
            end_line(log);
        return;
    }
    /* A little early, where that keeps a character whole. */
    if (log->pending.length >= BUILD_LOG_LINE_MAX - (starts_character ? 3 : 0))
        end_line(log);
    buffer_append_u8(&log->pending, byte == '\t' || byte == '\0' ? ' ' : byte);
}

static void tell_watchers(struct build *build)
{
    LIST_EACH (watcher, &build->watchers, struct build_watcher, node)
        watcher->on_change(watcher);
}

void build_log_output(struct build *build, struct span bytes)
{
    for (uint8_t byte; span_take_u8(&bytes, &byte);)
        add_byte(build->log, byte);
    tell_watchers(build);
}

void build_log_say(struct build *build, const char *format, ...)
{
    char text[BUILD_LOG_LINE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (build->log->pending.length > 0)
        end_line(build->log);
    add_line(build->log, text, false);
    tell_watchers(build);
}
