/* The host's CPU. A guest keeps using the features and the clock rate that it found at boot. */
#pragma once

#include "base/macro.h"

#define CPU_MODEL_SIZE 49
#define CPU_FEATURE_WORDS 9

struct cpu {
    char model[CPU_MODEL_SIZE];
    char features[CPU_FEATURE_WORDS * sizeof("01234567") + 1]; /* words of CPUID, in hex */
};

void cpu_identify(struct cpu *cpu);
/* Whether it has at least these. New microcode may add some, which does no harm. */
bool cpu_has_features(const struct cpu *cpu, const char *features);
