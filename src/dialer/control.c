/* The server's connection, over which configurations come. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/socket.h"
#include "dialer/dialer.h"
#include "dialer/watch.h"

static struct watch *server;

/* A server that does not read its few replies is gone. It configures anew when it is back. */
static void tell(const struct egress_message *message)
{
    AUTO_BUFFER struct buffer bytes = {0};

    egress_encode(message, &bytes);
    if (unix_send(watch_fd(server), buffer_span(&bytes), NULL, 0) < 0)
        watch_close(&server);
}

static json_t *read_configuration(int file)
{
    AUTO_BUFFER struct buffer content = {0};

    if (lseek(file, 0, SEEK_SET) < 0 || fd_read_all(file, EGRESS_CONFIGURATION_MAX, &content) < 0)
        return NULL;
    return json_loadb(buffer_text(&content), content.length, 0, NULL);
}

static void configure(uint32_t serial, int file)
{
    AUTO_JSON json_t *configuration = read_configuration(file);
    struct error error;
    int result = rules_configure(configuration, &error);

    requests_review();
    udp_review();
    tell(&(struct egress_message){.type = EGRESS_CONFIGURED,
                                  .serial = serial,
                                  .configured.problem = result < 0 ? error.message : ""});
}

static void on_message(UNUSED void *owner, int fd, UNUSED int events)
{
    uint8_t bytes[EGRESS_MESSAGE_MAX];
    int files[PASSED_FDS_MAX];
    struct egress_message message;
    long size = unix_receive(fd, bytes, sizeof(bytes), files);

    if (size < 0 && errno == EAGAIN)
        return;
    /* What does not decode is of a newer server. */
    if (size <= 0)
        watch_close(&server);
    else if (egress_decode(span_of(bytes, (size_t)size), &message) &&
             message.type == EGRESS_CONFIGURE)
        configure(message.serial, files[0]);
    passed_fds_close(files);
}

static void on_connection(UNUSED void *owner, int listener, UNUSED int events)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct error error;

    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED))
        return;
    if (fd < 0) {
        error_set_errno(&error, "cannot accept the server's connection");
        dialer_fail(&error);
    }
    watch_close(&server);
    server = watch_start(fd, UV_READABLE, on_message, NULL);
    tell(&(struct egress_message){.type = EGRESS_GREETING,
                                  .greeting.version = EGRESS_PROTOCOL_VERSION});
}

void control_start(void)
{
    watch_start(EGRESS_FD_LISTENER, UV_READABLE, on_connection, NULL);
}
