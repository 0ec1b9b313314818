/* What VMMs answer, what keepers are told, and what a keeper may do. */
#include "seeded.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/string_list.h"
#include "keeper/keeper.h"

typedef struct reply reply_taker(struct span *input);

/* No beginning of a reply is taken for one, and the whole leaves what follows it. */
static void expect_reply(reply_taker *take, const char *text, enum reply_kind kind,
                         const char *reason)
{
    AUTO_FREE char *followed = xprintf("%snext", text);

    for (size_t length = 0; length < strlen(text); length++) {
        struct span part = span_of(text, length);
        assert_int_equal(take(&part).kind, REPLY_INCOMPLETE);
        assert_int_equal(part.length, length);
    }

    struct span input = span_of_text(followed);
    struct reply reply = take(&input);
    assert_int_equal(reply.kind, kind);
    assert_string_equal(reply.text, reason);
    assert_true(span_equal(input, span_of_text("next")));
}

static void test_qmp_replies(UNUSED void **state)
{
    expect_reply(reply_take_qmp, "{\"return\": {}}\r\n", REPLY_SUCCESS, "");
    expect_reply(reply_take_qmp, "{\"QMP\": {}}\r\n", REPLY_OTHER, "");
    expect_reply(reply_take_qmp, "{\"error\": {\"desc\": \"no\\u001b\"}}\n", REPLY_FAILURE, "no?");
    expect_reply(reply_take_qmp, "{\"event\": \"MIGRATION\", \"data\": {\"status\": \"failed\"}}\n",
                 REPLY_MIGRATION, "failed");
    expect_reply(reply_take_qmp, "[1]\n", REPLY_MALFORMED, "");
}

static void test_http_replies(UNUSED void **state)
{
    struct span endless = span_of_text("HTTP/1.1 200 \r\nContent-Length: 99999999999\r\n\r\n");
    struct span other = span_of_text("SSH-2.0\r\n");

    expect_reply(reply_take_http, "HTTP/1.1 204 \r\nServer: Firecracker API\r\n\r\n", REPLY_SUCCESS,
                 "");
    expect_reply(reply_take_http,
                 "HTTP/1.1 400 \r\ncontent-length: 22\r\n\r\n{\"fault_message\":\"no\"}",
                 REPLY_FAILURE, "no");
    assert_int_equal(reply_take_http(&endless).kind, REPLY_MALFORMED);
    assert_int_equal(reply_take_http(&other).kind, REPLY_MALFORMED);
}

static void test_a_machine_survives_being_arguments(UNUSED void **state)
{
    const struct machine machine = {{3, 512, 7}, {11, 0, UINT32_MAX}, .kvm = true};
    AUTO_BUFFER struct buffer list = {0};
    struct machine read = {0};

    machine_to_arguments(&machine, &list);
    AUTO_FREE char **arguments = strings_to_array(buffer_span(&list));
    assert_true(machine_from_arguments(arguments, &read));
    assert_memory_equal(&read.shape, &machine.shape, sizeof(machine.shape));
    assert_memory_equal(&read.rates, &machine.rates, sizeof(machine.rates));
    assert_true(read.kvm && !read.restore);
    assert_false(machine_from_arguments(arguments + 1, &read));
}

static void open_unix_socket(void)
{
    close(socket(AF_UNIX, SOCK_STREAM, 0));
}

static void open_network_socket(void)
{
    close(socket(AF_INET, SOCK_STREAM, 0));
}

static void run_program(void)
{
    execl("/bin/true", "true", NULL);
}

static void map_code(void)
{
    munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

/* The signal that ends a keeper which does this, or 0. */
static int fate_of(void (*action)(void))
{
    struct error error;
    int status;
    pid_t child = fork();

    if (child == 0) {
        CHECK(keeper_confine(&error) == 0);
        action();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
}

static void test_a_keeper_dies_of_a_forbidden_call(UNUSED void **state)
{
    assert_int_equal(fate_of(open_unix_socket), 0);
    assert_int_equal(fate_of(open_network_socket), SIGSYS);
    assert_int_equal(fate_of(run_program), SIGSYS);
    assert_int_equal(fate_of(map_code), SIGSYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_qmp_replies),
        cmocka_unit_test(test_http_replies),
        cmocka_unit_test(test_a_machine_survives_being_arguments),
        cmocka_unit_test(test_a_keeper_dies_of_a_forbidden_call),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
