/* Whatever a build's guest prints, and wherever it is cut, the log's lines are short and clean. */
#include "base/text.h"
#include "core/build_log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fill(struct build *build, struct span bytes, size_t step)
{
    struct span piece;

    build->log = build_log_new();
    list_init(&build->watchers);
    while (bytes.length > 0 && span_take(&bytes, LESSER(step, bytes.length), &piece))
        build_log_output(build, piece);
    build_log_say(build, "the end");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct build whole = {0};
    struct build cut = {0};
    uint64_t next_of_whole = 0;
    uint64_t next_of_cut = 0;

    fill(&whole, span_of(data, size), SIZE_MAX);
    fill(&cut, span_of(data, size), 1);
    for (const struct build_line *line; (line = build_next_line(&whole, &next_of_whole));) {
        const struct build_line *twin = build_next_line(&cut, &next_of_cut);

        CHECK(twin && text_equal(line->text, twin->text));
        CHECK(strlen(line->text) <= BUILD_LOG_LINE_MAX);
        CHECK(text_is_utf8(span_of_text(line->text)) && !strpbrk(line->text, "\r\n\033"));
    }
    build_log_free(whole.log);
    build_log_free(cut.log);
    return 0;
}
