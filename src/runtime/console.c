#include "runtime/console.h"

#include "base/text.h"

static const struct {
    const char *kernel_says;
    const char *meaning;
    bool halts;
    bool has_cause; /* in the rest of the line */
} endings[] = {
    {"Kernel panic - not syncing: ", "the guest's kernel panicked: ", .has_cause = true},
    {"reboot: Restarting system", "the guest rebooted"},
    {"reboot: System halted", "the guest shut down", .halts = true},
    /* Firecracker has no power switch, so these only halt too. */
    {"reboot: Power down", "the guest shut down", .halts = true},
    {"reboot: Power off not available", "the guest shut down", .halts = true},
};

void console_find_last_words(struct span console, struct last_words *words)
{
    for (size_t i = 0; i < ARRAY_SIZE(endings) && console.length > 0; i++) {
        struct span said = span_of_text(endings[i].kernel_says);
        const uint8_t *found = memmem(console.data, console.length, said.data, said.length);
        struct span rest = console;
        struct span skipped;
        struct span cause;

        if (!found || !span_take(&rest, (size_t)(found - console.data) + said.length, &skipped) ||
            !span_take_until(&rest, '\r', &cause))
            continue;
        text_format(words->text, sizeof(words->text), "%s%.*s", endings[i].meaning,
                    endings[i].has_cause ? (int)cause.length : 0, (const char *)cause.data);
        text_make_printable(words->text);
        words->has_halted = words->has_halted || endings[i].halts;
    }
}
