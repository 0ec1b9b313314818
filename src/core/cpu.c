#include "core/cpu.h"

#include <cpuid.h>
#include <stdlib.h>

#include "base/text.h"

#define LEAF_BRAND 0x80000002

enum {
    EAX,
    EBX,
    ECX,
    EDX,
    REGISTER_COUNT
};

/* Blueprints store them in this order. */
static const struct {
    unsigned leaf;
    unsigned subleaf;
    int holder;
} feature_words[CPU_FEATURE_WORDS] = {
    {1, 0, ECX},   {1, 0, EDX},   {7, 0, EBX},          {7, 0, ECX},          {7, 0, EDX},
    {0xd, 0, EAX}, {0xd, 1, EAX}, {0x80000001, 0, ECX}, {0x80000001, 0, EDX},
};

/* A leaf that the CPU lacks leaves the registers as they are. */
static void ask(unsigned leaf, unsigned subleaf, unsigned registers[REGISTER_COUNT])
{
    __get_cpuid_count(leaf, subleaf, &registers[EAX], &registers[EBX], &registers[ECX],
                      &registers[EDX]);
}

void cpu_identify(struct cpu *cpu)
{
    unsigned brand[4][REGISTER_COUNT] = {0};

    for (unsigned i = 0; i < 3; i++)
        ask(LEAF_BRAND + i, 0, brand[i]);
    struct span model = span_trim(span_of_text((const char *)brand));
    text_format(cpu->model, sizeof(cpu->model), "%.*s", (int)model.length, model.data);
    text_make_printable(cpu->model);

    cpu->features[0] = '\0';
    for (size_t i = 0; i < CPU_FEATURE_WORDS; i++) {
        unsigned registers[REGISTER_COUNT] = {0};
        size_t length = strlen(cpu->features);

        ask(feature_words[i].leaf, feature_words[i].subleaf, registers);
        text_format(cpu->features + length, sizeof(cpu->features) - length, "%s%08x", i ? " " : "",
                    registers[feature_words[i].holder]);
    }
}

bool cpu_has_features(const struct cpu *cpu, const char *features)
{
    char *ours = (char *)cpu->features;
    char *wanted = (char *)features;

    for (size_t i = 0; i < CPU_FEATURE_WORDS; i++) {
        if (strtoul(wanted, &wanted, 16) & ~strtoul(ours, &ours, 16))
            return false;
    }
    return true;
}
