/* Files, sockets, programs and filters. Each test runs in an empty directory of its own. */
#include "seeded.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/filter.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/socket.h"

static struct error error;

static int enter_scratch(void **state)
{
    *state = xstrdup("/tmp/airlock-unit-XXXXXX");
    umask(077);
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_scratch(void **state)
{
    AUTO_FREE char *path = *state;

    return tree_remove(path, &error);
}

static void expect_file(const char *path, struct span expected, mode_t mode)
{
    AUTO_BUFFER struct buffer content = {0};
    struct stat status;

    assert_int_equal(file_read(AT_FDCWD, path, expected.length, &content, &error), 0);
    assert_span_equal(buffer_span(&content), expected);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, mode);
}

TEST(a_file_is_replaced_whole_and_read_within_a_limit)
{
    AUTO_BUFFER struct buffer content = {0};

    assert_int_equal(file_replace(AT_FDCWD, "f", LITERAL("the first"), 0600, &error), 0);
    assert_int_equal(file_replace(AT_FDCWD, "f", LITERAL("next"), 0644, &error), 0);
    expect_file("f", LITERAL("next"), 0644);
    assert_int_equal(file_read(AT_FDCWD, "f", 3, &content, &error), -1);
    assert_int_equal(errno, EFBIG);
    assert_int_equal(file_write(AT_FDCWD, "missing", "x", &error), -1);
    assert_string_equal(error.message, "cannot write missing: No such file or directory");
}

TEST(a_failed_replacement_leaves_nothing)
{
    assert_int_equal(directory_make("d/occupied", 0700, &error), 0);
    assert_int_equal(file_replace(AT_FDCWD, "d/occupied", LITERAL("x"), 0600, &error), -1);
    assert_int_equal(rmdir("d/occupied"), 0);
    assert_int_equal(rmdir("d"), 0);
}

TEST(a_clone_keeps_its_holes)
{
    static uint8_t expected[MIB(8)];
    AUTO_CLOSE int source = open("source", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct stat status;

    for (size_t offset = MIB(1); offset < sizeof(expected); offset += MIB(3)) {
        expected[offset] = 'x';
        assert_int_equal(pwrite(source, "x", 1, (off_t)offset), 1);
    }
    assert_int_equal(ftruncate(source, sizeof(expected)), 0);
    assert_int_equal(file_clone(source, AT_FDCWD, "clone", 0640, &error), 0);
    assert_int_equal(file_clone(source, AT_FDCWD, "clone", 0640, &error), -1);
    expect_file("clone", span_of(expected, sizeof(expected)), 0640);
    assert_int_equal(stat("clone", &status), 0);
    assert_true((size_t)status.st_blocks * 512 < sizeof(expected));
}

TEST(removing_a_tree_follows_no_link)
{
    assert_int_equal(directory_make("tree/a//b/", 0700, &error), 0);
    assert_int_equal(directory_make("outside", 0700, &error), 0);
    assert_int_equal(file_replace(AT_FDCWD, "outside/f", LITERAL("kept"), 0600, &error), 0);
    assert_int_equal(symlink("../../../outside", "tree/a/b/link"), 0);
    assert_int_equal(tree_remove("tree", &error), 0);
    assert_int_equal(access("tree", F_OK), -1);
    assert_int_equal(tree_remove("tree", &error), 0);
    expect_file("outside/f", LITERAL("kept"), 0600);
}

TEST(messages_carry_descriptors_and_are_never_cut)
{
    AUTO_CLOSE int listener = unix_listen("socket", SOCK_SEQPACKET);
    AUTO_CLOSE int client = unix_connect("socket", SOCK_SEQPACKET);
    AUTO_CLOSE int server = accept(listener, NULL, NULL);
    int fds[PASSED_FDS_MAX];
    char bytes[4];

    assert_int_equal(unix_send(client, LITERAL("four"), &listener, 1), 0);
    assert_int_equal(unix_receive(server, bytes, sizeof(bytes), fds), 4);
    assert_memory_equal(bytes, "four", 4);
    assert_int_equal(fcntl(fds[0], F_GETFD), FD_CLOEXEC);
    assert_int_equal(fds[1], -1);
    fd_close(&fds[0]);

    assert_int_equal(unix_send(client, LITERAL("longer"), &listener, 1), 0);
    assert_int_equal(unix_receive(server, bytes, sizeof(bytes), fds), -1);
    assert_int_equal(errno, EMSGSIZE);
    assert_int_equal(fds[0], -1);
}

TEST(a_program_s_failure_is_explained)
{
    AUTO_BUFFER struct buffer output = {0};

    assert_int_equal(PROGRAM_RUN(&output, &error, "printf", "%s", "a b;$c"), 0);
    assert_string_equal(buffer_text(&output), "a b;$c");
    buffer_clear(&output);
    assert_int_equal(PROGRAM_RUN(&output, &error, "sh", "-c", "printf why >&2; exit 1"), -1);
    assert_string_equal(error.message, "sh failed: why");
    assert_int_equal(PROGRAM_RUN(NULL, &error, "airlock-no-such-program"), -1);
    assert_int_equal(error.code, ERROR_PRECONDITION);
}

TEST(a_filter_allows_only_what_it_lists)
{
    const struct filter_rule rules[] = {ALLOW(exit_group), ALLOW_IF(umask, 0, 07, 02)};
    AUTO_BUFFER struct buffer program = {0};
    int status;

    assert_int_equal(
        filter_compile(rules, ARRAY_SIZE(rules), SCMP_ACT_ERRNO(EPERM), &program, &error), 0);
    pid_t pid = fork();
    if (pid == 0) {
        bool held = filter_install(buffer_span(&program), &error) == 0 &&
                    syscall(SYS_umask, 022) >= 0 && syscall(SYS_umask, 023) < 0 &&
                    syscall(SYS_getppid) < 0;
        syscall(SYS_exit_group, !held);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, remove_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_file_is_replaced_whole_and_read_within_a_limit),
        IN_SCRATCH(a_failed_replacement_leaves_nothing),
        IN_SCRATCH(a_clone_keeps_its_holes),
        IN_SCRATCH(removing_a_tree_follows_no_link),
        IN_SCRATCH(messages_carry_descriptors_and_are_never_cut),
        IN_SCRATCH(a_program_s_failure_is_explained),
        IN_SCRATCH(a_filter_allows_only_what_it_lists),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
