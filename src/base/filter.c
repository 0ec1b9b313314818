#include "base/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"

static int add_rule(scmp_filter_ctx context, const struct filter_rule *rule)
{
    struct scmp_arg_cmp tests[ARRAY_SIZE(rule->tests)];
    unsigned count = 0;

    for (; count < ARRAY_SIZE(tests) && rule->tests[count].mask != 0; count++) {
        const struct filter_test *test = &rule->tests[count];

        tests[count] =
            (struct scmp_arg_cmp){test->argument, SCMP_CMP_MASKED_EQ, test->mask, test->value};
    }
    return seccomp_rule_add_array(context, SCMP_ACT_ALLOW, rule->syscall, count, tests);
}

int filter_compile(const struct filter_rule *rules, size_t count, uint32_t otherwise,
                   struct buffer *program, struct error *error)
{
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0)
        return FAIL_ERRNO(error, "cannot compile a seccomp filter");

    scmp_filter_ctx context = seccomp_init(otherwise);
    int result = context ? seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)
                         : -ENOSYS;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = add_rule(context, &rules[i]);
    if (result == 0)
        result = seccomp_export_bpf(context, file);
    seccomp_release(context);

    errno = -result;
    if (result < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        fd_read_all(file, BPF_MAXINSNS * sizeof(struct sock_filter), program) < 0)
        return FAIL_ERRNO(error, "cannot compile a seccomp filter");
    return 0;
}

int filter_install(struct span program, struct error *error)
{
    struct sock_fprog filter = {
        .len = (unsigned short)(program.length / sizeof(struct sock_filter)),
        .filter = (struct sock_filter *)program.data,
    };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) < 0)
        return FAIL_ERRNO(error, "cannot install a seccomp filter");
    return 0;
}

int filter_confine(const struct filter_rule *rules, size_t count, uint32_t otherwise,
                   struct error *error)
{
    AUTO_BUFFER struct buffer program = {0};

    if (filter_compile(rules, count, otherwise, &program, error) < 0)
        return -1;
    return filter_install(buffer_span(&program), error);
}
