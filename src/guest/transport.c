#include "guest/transport.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/boot.h"
#include "guest/listing.h"
#include "guest/loop.h"
#include "proto/jail.h"

#define PORTS "/sys/class/virtio-ports"
#define PORTS_MAX 32
#define PORT_NAME "airlock"
#define VSOCK_BACKLOG 8
#define READ_SIZE KIB(64)

static struct channel *channel;
static struct watch listener = {.fd = -1};
static struct watch connection = {.fd = -1};

/* A serial port stays open: the keeper's next greeting comes through the same descriptor. */
static void end_connection(void)
{
    if (listener.fd >= 0)
        watch_close(&connection);
}

static void on_connection_ready(struct watch *watch)
{
    struct buffer *input = &channel->link.input;
    struct error error;
    ssize_t got;

    /* The streams' windows bound this loop, since no credit is returned while it runs. */
    while ((got = read(watch->fd, buffer_reserve(input, READ_SIZE), READ_SIZE)) > 0) {
        buffer_commit(input, (size_t)got);
        if (channel_process_input(channel, &error) < 0) {
            log_warning("the keeper broke the protocol: %s", error.message);
            link_connect(&channel->link, NULL);
            end_connection();
        }
    }
    if (got == 0 || errno != EAGAIN)
        end_connection();
}

/* Edge-triggered, because a serial port reports a hang-up for as long as the host is away. */
static void use_connection(int fd)
{
    watch_close(&connection);
    link_connect(&channel->link, NULL);
    connection = (struct watch){.fd = fd, .on_ready = on_connection_ready};
    watch_set(&connection, EPOLLIN | EPOLLET);
}

void transport_flush(void)
{
    struct span output;

    while ((output = link_output(&channel->link)).length > 0) {
        ssize_t written = write(connection.fd, output.data, output.length);
        if (written <= 0)
            break;
        link_output_done(&channel->link, (size_t)written);
    }
    watch_set(&connection, EPOLLIN | EPOLLET | (output.length > 0 ? EPOLLOUT : 0));
}

static bool open_port(void *fd)
{
    AUTO_LISTING struct listing ports = {0};
    struct error ignored;

    if (listing_read(&ports, PORTS, PORTS_MAX) < 0)
        return false;
    for (size_t i = 0; i < ports.count; i++) {
        AUTO_FREE char *attribute = xprintf(PORTS "/%s/name", ports.names[i]);
        AUTO_FREE char *device = xprintf("/dev/%s", ports.names[i]);
        AUTO_BUFFER struct buffer name = {0};

        if (file_read(AT_FDCWD, attribute, KIB(4), &name, &ignored) == 0 &&
            text_equal(buffer_text(&name), PORT_NAME "\n"))
            return (*(int *)fd = open(device, O_RDWR | O_NONBLOCK | O_CLOEXEC)) >= 0;
    }
    return false;
}

static int open_serial(struct error *error)
{
    int fd = -1;

    if (boot_await(open_port, &fd, "the virtio-serial port \"" PORT_NAME "\"", error) < 0)
        return -1;
    use_connection(fd);
    return 0;
}

static void on_listener_ready(struct watch *watch)
{
    struct sockaddr_vm peer = {0};
    socklen_t size = sizeof(peer);
    AUTO_CLOSE int fd =
        accept4(watch->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

    /* Anyone else is a process in this guest, which would become root by connecting. */
    if (fd >= 0 && peer.svm_cid == VMADDR_CID_HOST)
        use_connection(fd_take(&fd));
}

static int listen_vsock(struct error *error)
{
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_port = AGENT_VSOCK_PORT, .svm_cid = VMADDR_CID_ANY};

    listener.fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    listener.on_ready = on_listener_ready;
    if (listener.fd < 0 || bind(listener.fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener.fd, VSOCK_BACKLOG) < 0)
        return FAIL_ERRNO(error, "cannot listen on vsock port %d", AGENT_VSOCK_PORT);
    watch_set(&listener, EPOLLIN);
    return 0;
}

int transport_open(const char *kind, struct channel *served, struct error *error)
{
    channel = served;
    if (kind && text_equal(kind, "serial"))
        return open_serial(error);
    if (kind && text_equal(kind, "vsock"))
        return listen_vsock(error);
    return FAIL(error, ERROR_INVALID, "the kernel command line needs airlock_channel=serial|vsock");
}
