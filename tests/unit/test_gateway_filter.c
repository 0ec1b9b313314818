/* Each call is aimed at the test's own listener, and is first shown to work without the filter. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "gateway/gateway.h"
#include "seeded.h"

static struct sockaddr_in listening = {.sin_family = AF_INET};

static long connect_socket(int fd)
{
    return connect(fd, (struct sockaddr *)&listening, sizeof(listening));
}

static long disconnect_socket(int fd)
{
    return connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

static long listen_on_socket(int fd)
{
    return listen(fd, 1);
}

static long fast_open_by_sendto(int fd)
{
    return sendto(fd, "x", 1, MSG_FASTOPEN, (struct sockaddr *)&listening, sizeof(listening));
}

static long fast_open_by_sendmsg(int fd)
{
    struct msghdr message = {.msg_name = &listening, .msg_namelen = sizeof(listening)};

    return sendmsg(fd, &message, MSG_FASTOPEN | MSG_NOSIGNAL);
}

/* It has the same number as TCP_NODELAY. */
static long set_type_of_service(int fd)
{
    return setsockopt(fd, IPPROTO_IP, IP_TOS, &(int){0}, sizeof(int));
}

static long list_interfaces(int fd)
{
    return ioctl(fd, SIOCGIFCONF, &(struct ifconf){0});
}

static long open_tcp_socket(UNUSED int fd)
{
    return socket(AF_INET, SOCK_STREAM, 0);
}

static long open_unix_socket(UNUSED int fd)
{
    return socket(AF_UNIX, SOCK_DGRAM, 0);
}

static long open_for_writing(UNUSED int fd)
{
    return open("/dev/null", O_WRONLY);
}

static long run_program(UNUSED int fd)
{
    return execl("/bin/true", "true", NULL);
}

static long map_code(UNUSED int fd)
{
    return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0;
}

static long set_no_delay(int fd)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static int open_loopback_socket(struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof(*address);

    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_return_code(bind(fd, (struct sockaddr *)address, size), errno);
    assert_return_code(getsockname(fd, (struct sockaddr *)address, &size), errno);
    return fd;
}

/* The call's errno, or 0. */
static int outcome_of(long (*call)(int fd), bool is_confined)
{
    AUTO_CLOSE int fd = open_loopback_socket(&(struct sockaddr_in){0});
    struct error error;
    int status;
    pid_t child = fork();

    if (child == 0) {
        CHECK(!is_confined || gateway_confine(&error) == 0);
        _exit(call(fd) < 0 ? errno : 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(test_a_gateway_can_do_nothing_else_with_a_socket_of_the_host)
{
    long (*const forbidden[])(int) = {
        connect_socket,       disconnect_socket,   listen_on_socket, fast_open_by_sendto,
        fast_open_by_sendmsg, set_type_of_service, list_interfaces,  open_tcp_socket,
        open_unix_socket,     open_for_writing,    run_program,      map_code,
    };
    AUTO_CLOSE int listener = open_loopback_socket(&listening);

    assert_return_code(listen(listener, SOMAXCONN), errno);
    assert_int_equal(outcome_of(set_no_delay, true), 0);
    for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++) {
        /* Not always 0, since a host may have switched Fast Open off. */
        assert_int_not_equal(outcome_of(forbidden[i], false), EPERM);
        assert_int_equal(outcome_of(forbidden[i], true), EPERM);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_gateway_can_do_nothing_else_with_a_socket_of_the_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
