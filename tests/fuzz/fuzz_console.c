/* Whatever a guest writes to its console, its last words are printable and ours at the start. */
#include "base/text.h"
#include "runtime/console.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct last_words words = {0};

    console_find_last_words(span_of(data, size), &words);
    CHECK(words.text[0] ? text_after(words.text, "the guest") != NULL : !words.has_halted);
    CHECK(text_is_utf8(span_of_text(words.text)) && !strpbrk(words.text, "\r\n\033"));
    return 0;
}
