/* Seccomp filters, as allowlists. */
#pragma once

#include <seccomp.h>

#include "base/buffer.h"
#include "base/error.h"

struct filter_rule {
    int syscall;
    /* The call is allowed only if (argument & mask) == value, for each test that has a mask. */
    struct filter_test {
        unsigned argument;
        uint64_t mask;
        uint64_t value;
    } tests[2];
};

// clang-format off
#define ALLOW(name) {.syscall = SCMP_SYS(name)}
#define ALLOW_IF(name, argument, mask, value) {SCMP_SYS(name), {{argument, mask, value}}}
#define ALLOW_IF_BOTH(name, first, first_mask, first_value, second, second_mask, second_value) \
    {SCMP_SYS(name), {{first, first_mask, first_value}, {second, second_mask, second_value}}}
// clang-format on

/* `otherwise` is a libseccomp action. A call through another ABI always kills the process. */
int filter_compile(const struct filter_rule *rules, size_t count, uint32_t otherwise,
                   struct buffer *program, struct error *error);
/* Also sets no_new_privs. */
int filter_install(struct span program, struct error *error);
/* Both of the above, for a process that confines itself. */
int filter_confine(const struct filter_rule *rules, size_t count, uint32_t otherwise,
                   struct error *error);
