/*
 * The floor under every start: a restore by the VMM alone. Prints the milliseconds from starting
 * the VMM to the agent's first reply. A snapshot names its files by their paths in a jail, so this
 * enters one, but before the clock starts, and with no keeper, seccomp filter or change of user.
 *
 * Unless BYTES is 0, it then writes a file of that size over the bare channel, reads it back, and
 * prints the milliseconds of each: the floors under uploads and downloads.
 *
 *     bare-restore BYTES VMM_TOOLS KEEPER_TOOLS MODULES IMAGE MEMORY STATE DISK RUNTIME MACHINE...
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
#define READ_SIZE STREAM_WINDOW
#define TRANSFERRED_FILE "/home/user/transferred"

enum argument {
    BYTES = 1,
    VMM_TOOLS,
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
    int output[2];
    pid_t pid;

    runtime->command(&vmm->machine, &arguments, &environment);
    STRINGS_ADD(&environment, "LD_LIBRARY_PATH=" JAIL_VMM_TOOLS);
    AUTO_FREE char **argv = strings_to_array(buffer_span(&arguments));
    AUTO_FREE char **envp = strings_to_array(buffer_span(&environment));

    if (pipe2(output, O_CLOEXEC | O_NONBLOCK) < 0)
        return FAIL_ERRNO(error, "cannot make a pipe");
    posix_spawn_file_actions_init(&actions);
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

static int talk_to_agent(const struct runtime *runtime, uint64_t size, int64_t start_ns,
                         struct error *error)
{
    static const struct message requests[] = {
        {MESSAGE_PING},
        {MESSAGE_FILE_WRITE, .file = {.path = TRANSFERRED_FILE, .mode = FILE_MODE_DEFAULT}},
        {MESSAGE_FILE_READ, .file = {.path = TRANSFERRED_FILE, .length = UINT64_MAX}},
    };
    AUTO_CLOSE int transport = unix_connect(VMM_CHANNEL_SOCKET, SOCK_STREAM);
    __attribute__((cleanup(channel_release))) struct channel channel;
    uint8_t nonce[LINK_NONCE_SIZE];

    channel_init(&channel, LINK_HOST, (uint64_t)clock_wall_ns());
    if (transport < 0 || fd_write_all(transport, span_of_text(runtime->channel_preamble)) < 0)
        return FAIL_ERRNO(error, "cannot reach the agent");
    random_fill(nonce, sizeof(nonce));
    link_connect(&channel.link, nonce);

    for (size_t i = 0; i < (size > 0 ? ARRAY_SIZE(requests) : 1); i++) {
        bool has_content = requests[i].type == MESSAGE_FILE_WRITE;

        if (ask(&channel, transport, &requests[i], has_content ? size : 0, error) < 0)
            return -1;
        printf("%.3f\n", (double)(clock_wall_ns() - start_ns) / NS_PER_MS);
        start_ns = clock_wall_ns();
    }
    return 0;
}

static int measure(char **argv, struct vmm *vmm, struct error *error)
{
    const struct runtime *runtime = runtime_find(argv[RUNTIME]);
    uint64_t size;

    if (!text_parse_number(span_of_text(argv[BYTES]), UINT64_MAX, &size))
        return FAIL(error, ERROR_INVALID, "BYTES must be a number");
    if (!runtime || !machine_from_arguments(argv + MACHINE, &vmm->machine))
        return FAIL(error, ERROR_INVALID, "no such runtime or machine");
    if (enter_jail(argv, &vmm->machine, error) < 0)
        return -1;

    int64_t start_ns = clock_wall_ns();
    vmm->deadline_ms = clock_monotonic_ms() + TIMEOUT_MS;
    if (spawn(runtime, vmm, error) < 0 || runtime->restore(vmm, error) < 0)
        return -1;
    return talk_to_agent(runtime, size, start_ns, error);
}

int main(int argc, char **argv)
{
    static struct vmm vmm = {.pidfd = -1, .control = -1};
    struct error error = {.message = "scripts/bench runs this"};

    int result = argc > MACHINE ? measure(argv, &vmm, &error) : -1;
    if (pidfd_send_signal(vmm.pidfd, SIGKILL, NULL, 0) == 0)
        wait(NULL);
    if (result < 0)
        fprintf(stderr, "bare-restore: %s\n", error.message);
    return result < 0;
}
