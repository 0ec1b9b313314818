#include "base/socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

union control_space {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(PASSED_FDS_MAX * sizeof(int))];
};

static int new_socket(const char *path, int type, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!text_copy(address->sun_path, sizeof(address->sun_path), path)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int unix_listen(const char *path, int type)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = new_socket(path, type, &address);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

int unix_connect(const char *path, int type)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = new_socket(path, type, &address);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -1;
    return fd_take(&fd);
}

int unix_send(int socket, struct span bytes, const int *fds, size_t fd_count)
{
    struct iovec vector = {(void *)bytes.data, bytes.length};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    union control_space control = {0};

    CHECK(fd_count <= PASSED_FDS_MAX);
    if (fd_count > 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.alignment = (struct cmsghdr){.cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
                                             .cmsg_level = SOL_SOCKET,
                                             .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    if (sent >= 0 && (size_t)sent < bytes.length) {
        errno = EMSGSIZE;
        return -1;
    }
    return sent < 0 ? -1 : 0;
}

void passed_fds_close(int fds[PASSED_FDS_MAX])
{
    for (size_t i = 0; i < PASSED_FDS_MAX; i++)
        fd_close(&fds[i]);
}

long unix_receive(int socket, void *bytes, size_t size, int fds[PASSED_FDS_MAX])
{
    union control_space control;
    struct iovec vector = {bytes, size};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = CMSG_LEN(PASSED_FDS_MAX * sizeof(int))};

    for (size_t i = 0; i < PASSED_FDS_MAX; i++)
        fds[i] = -1;
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (received < 0)
        return -1;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        passed_fds_close(fds);
        errno = EMSGSIZE;
        return -1;
    }
    return received;
}
