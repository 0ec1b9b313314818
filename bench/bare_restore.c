/*
 * The floor under every start: the VMM alone. A snapshot names its files by their paths in a jail,
 * so this enters one, but with no keeper, seccomp filter or change of user. It then prints 0, and
 * for each order on standard input the milliseconds that it took:
 *
 *     restore          from starting the VMM to the agent's first reply
 *     pause, resume
 *     set-clock        one request to the agent, and its reply
 *     write BYTES      a file, over the bare channel
 *     read             that file
 *
 *     bare-restore VMM_TOOLS KEEPER_TOOLS MODULES IMAGE MEMORY STATE DISK RUNTIME MACHINE...
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/string_list.h"
#include "base/text.h"
#include "launcher/confine.h"
#include "proto/channel.h"
#include "runtime/runtime.h"

#define TIMEOUT_MS 60000
#define ORDER_SIZE 64
#define READ_SIZE STREAM_WINDOW
#define TRANSFERRED_FILE "/home/user/transferred"

enum argument {
    VMM_TOOLS = 1,
    KEEPER_TOOLS,
    MODULES,
    IMAGE,
    MEMORY,
    STATE,
    DISK,
    RUNTIME,
    MACHINE,
};

static int enter_jail(char **argv, const struct machine *machine, struct error *error)
{
    AUTO_BUFFER struct buffer read_only = {0};
    AUTO_BUFFER struct buffer writable = {0};

    STRINGS_ADD(&read_only, JAIL_MODULES, argv[MODULES], JAIL_IMAGE, argv[IMAGE], JAIL_MEMORY,
                argv[MEMORY], JAIL_STATE, argv[STATE]);
    STRINGS_ADD(&writable, JAIL_DISK, argv[DISK]);

    struct launch_message request = {LAUNCH_START,
                                     .start = {.vmm_tools = argv[VMM_TOOLS],
                                               .keeper_tools = argv[KEEPER_TOOLS],
                                               .read_only_files = buffer_span(&read_only),
                                               .writable_files = buffer_span(&writable),
                                               .kvm = machine->kvm}};
    struct confinement confinement = {&request, .is_root = geteuid() == 0, geteuid(), getegid()};
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | (confinement.is_root ? 0 : CLONE_NEWUSER)) < 0)
        return FAIL_ERRNO(error, "cannot make namespaces");
    return confine_enter(&confinement, error);
}

static int spawn(const struct runtime *runtime, struct vmm *vmm, struct error *error)
{
    AUTO_BUFFER struct buffer arguments = {0};
    AUTO_BUFFER struct buffer environment = {0};
    posix_spawn_file_actions_t actions;
    int no_input[2]; /* Firecracker would pass our orders on to the guest's console */
    int output[2];
    pid_t pid;

    runtime->command(&vmm->machine, &arguments, &environment);
    STRINGS_ADD(&environment, "LD_LIBRARY_PATH=" JAIL_VMM_TOOLS);
    AUTO_FREE char **argv = strings_to_array(buffer_span(&arguments));
    AUTO_FREE char **envp = strings_to_array(buffer_span(&environment));

    if (pipe2(no_input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC | O_NONBLOCK) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, no_input[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDERR_FILENO);
    int cause = posix_spawn(&pid, JAIL_VMM_TOOLS "/" JAIL_PROGRAM, &actions, NULL, argv, envp);
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0)
        return FAIL(error, ERROR_INTERNAL, "cannot run the VMM: %s", strerror(cause));
    vmm->output = output[0];
    vmm->pidfd = pidfd_open(pid, 0);
    return 0;
}

static int exchange(struct channel *channel, int transport, struct error *error)
{
    struct link *link = &channel->link;
    struct span output = link_output(link);
    struct pollfd ready = {transport, output.length > 0 ? POLLIN | POLLOUT : POLLIN};

    if (poll(&ready, 1, TIMEOUT_MS) <= 0)
        return FAIL(error, ERROR_UNAVAILABLE, "the agent did not answer");
    if (ready.revents & POLLOUT) {
        ssize_t sent = write(transport, output.data, output.length);
        if (sent < 0)
            return FAIL_ERRNO(error, "cannot write to the agent");
        link_output_done(link, (size_t)sent);
    }
    if (ready.revents == POLLOUT)
        return 0;

    ssize_t got = read(transport, buffer_reserve(&link->input, READ_SIZE), READ_SIZE);
    if (got <= 0)
        return FAIL(error, ERROR_UNAVAILABLE, "the agent has hung up");
    buffer_commit(&link->input, (size_t)got);
    return channel_process_input(channel, error);
}

/* Sends the request with `size` bytes of content, and takes replies up to the last. */
static int ask(struct channel *channel, int transport, const struct message *request, uint64_t size,
               struct error *error)
{
    static const uint8_t content[MESSAGE_DATA_MAX];
    struct stream *stream = channel_open(channel);
    struct message reply = {0};
    struct span encoded;
    bool is_sending = size > 0;

    stream_send(stream, request);
    while (reply.type != MESSAGE_OK && reply.type != MESSAGE_END) {
        while (is_sending && stream_can_send(stream)) {
            struct span piece = span_of(content, LESSER(size, sizeof(content)));

            is_sending = size > 0;
            size -= piece.length;
            stream_send(stream,
                        &(struct message){is_sending ? MESSAGE_DATA : MESSAGE_END, .data = piece});
        }
        if (exchange(channel, transport, error) < 0)
            return -1;
        for (; stream_peek(stream, &encoded); stream_consume(stream)) {
            CHECK(message_decode(encoded, &reply));
            if (reply.type == MESSAGE_ERROR)
                return FAIL(error, ERROR_INTERNAL, "the agent says: %s", reply.error.text);
        }
    }
    stream_close(stream);
    return 0;
}

struct bare_vm {
    const struct runtime *runtime;
    struct vmm vmm;
    struct channel channel;
    int transport;
};

static int restore(struct bare_vm *vm, struct error *error)
{
    uint8_t nonce[LINK_NONCE_SIZE];

    if (spawn(vm->runtime, &vm->vmm, error) < 0 || vm->runtime->restore(&vm->vmm, error) < 0)
        return -1;
    vm->transport = unix_connect(VMM_CHANNEL_SOCKET, SOCK_STREAM);
    if (vm->transport < 0 ||
        fd_write_all(vm->transport, span_of_text(vm->runtime->channel_preamble)) < 0)
        return FAIL_ERRNO(error, "cannot reach the agent");
    channel_init(&vm->channel, LINK_HOST, (uint64_t)clock_wall_ns());
    random_fill(nonce, sizeof(nonce));
    link_connect(&vm->channel.link, nonce);
    return ask(&vm->channel, vm->transport, &(struct message){MESSAGE_PING}, 0, error);
}

static int obey(struct bare_vm *vm, const char *order, struct error *error)
{
    const char *bytes = text_after(order, "write ");
    struct message request = {
        .file = {.path = TRANSFERRED_FILE, .mode = FILE_MODE_DEFAULT, .length = UINT64_MAX}};
    uint64_t size = 0;

    vm->vmm.deadline_ms = clock_monotonic_ms() + TIMEOUT_MS;
    if (text_equal(order, "restore"))
        return restore(vm, error);
    if (text_equal(order, "pause"))
        return vm->runtime->pause(&vm->vmm, error);
    if (text_equal(order, "resume"))
        return vm->runtime->resume(&vm->vmm, error);

    if (text_equal(order, "set-clock"))
        request = (struct message){MESSAGE_SET_CLOCK, .set_clock = {clock_wall_ns()}};
    else if (text_equal(order, "read"))
        request.type = MESSAGE_FILE_READ;
    else if (bytes && text_parse_number(span_of_text(bytes), UINT64_MAX, &size))
        request.type = MESSAGE_FILE_WRITE;
    else
        return FAIL(error, ERROR_INVALID, "no order is called '%s'", order);
    return ask(&vm->channel, vm->transport, &request, size, error);
}

static int measure(char **argv, struct bare_vm *vm, struct error *error)
{
    char order[ORDER_SIZE];

    vm->runtime = runtime_find(argv[RUNTIME]);
    if (!vm->runtime || !machine_from_arguments(argv + MACHINE, &vm->vmm.machine))
        return FAIL(error, ERROR_INVALID, "no such runtime or machine");
    if (enter_jail(argv, &vm->vmm.machine, error) < 0)
        return -1;

    dprintf(STDOUT_FILENO, "0\n");
    while (fgets(order, sizeof(order), stdin)) {
        int64_t start_ns = clock_wall_ns();

        order[strcspn(order, "\n")] = '\0';
        if (obey(vm, order, error) < 0)
            return -1;
        dprintf(STDOUT_FILENO, "%.3f\n", (double)(clock_wall_ns() - start_ns) / NS_PER_MS);
    }
    return 0;
}

int main(int argc, char **argv)
{
    static struct bare_vm vm = {.vmm = {.pidfd = -1, .control = -1}};
    struct error error = {.message = "scripts/bench runs this"};

    int result = argc > MACHINE ? measure(argv, &vm, &error) : -1;
    if (pidfd_send_signal(vm.vmm.pidfd, SIGKILL, NULL, 0) == 0)
        wait(NULL);
    if (result < 0)
        fprintf(stderr, "bare-restore: %s\n", error.message);
    return result < 0;
}
