#include "core/egress_parts.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "core/authority.h"
#include "core/secret.h"

const char *egress_part_name(enum egress_part part)
{
    return part == PART_GATEWAY ? GATEWAY_RECORD : DIALER_RECORD;
}

static char *path_of(const char *vm_id, enum egress_part part, const char *suffix)
{
    return xprintf(VMS_DIRECTORY "/%s/%s%s", vm_id, egress_part_name(part), suffix);
}

char *egress_part_socket(const char *vm_id, enum egress_part part)
{
    return path_of(vm_id, part, ".sock");
}

void egress_part_explain_end(const char *vm_id, enum egress_part part, struct error *cause)
{
    AUTO_FREE char *path = path_of(vm_id, part, ".log");
    AUTO_CLOSE int log = open(path, O_RDONLY | O_CLOEXEC);
    char text[ERROR_MESSAGE_MAX] = {0};
    bool has_spoken = log >= 0 && read(log, text, sizeof(text) - 1) > 0;

    text_make_printable(text);
    error_set(cause, ERROR_UNAVAILABLE, "the %s has ended%s%s", egress_part_name(part),
              has_spoken ? ": " : "", text);
}

static int note_tools(const char *vm_id, const char *tools)
{
    AUTO_FREE char *path = path_of(vm_id, PART_GATEWAY, ".tools");
    AUTO_FREE char *target = xprintf("../../%s", tools);

    unlink(path);
    return symlink(target, path);
}

bool egress_part_uses(const char *vm_id, const char *pinned_directory)
{
    AUTO_FREE char *path = path_of(vm_id, PART_GATEWAY, ".tools");
    char target[PATH_MAX] = {0};

    return readlink(path, target, sizeof(target) - 1) > 0 &&
           text_equal(basename(target), basename(pinned_directory));
}

static uint32_t inode_of(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? 0 : (uint32_t)status.st_ino;
}

uint64_t egress_host_files(void)
{
    return (uint64_t)inode_of(DIALER_RESOLV_CONF) << 32 | inode_of(DIALER_HOSTS);
}

static int launch(struct core *core, const char *vm_id, enum egress_part part, int *peer,
                  launcher_callback *on_launched, void *context, struct error *error)
{
    const struct platform *platform = &core->platform;
    bool is_gateway = part == PART_GATEWAY;
    struct launch_message request = {
        is_gateway ? LAUNCH_START_GATEWAY : LAUNCH_START_DIALER,
        .id = vm_id,
        .start_network = {is_gateway ? platform->gateway.directory : platform->dialer.directory},
    };
    AUTO_FREE char *record = path_of(vm_id, part, "");
    AUTO_FREE char *log_path = path_of(vm_id, part, ".log");
    AUTO_FREE char *socket_path = egress_part_socket(vm_id, part);

    unlink(record);
    unlink(socket_path);
    AUTO_CLOSE int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    AUTO_CLOSE int listener = log < 0 ? -1 : unix_listen(socket_path, SOCK_SEQPACKET);
    if (listener < 0 || (is_gateway && note_tools(vm_id, request.start_network.tools) < 0))
        return FAIL_ERRNO(error, "cannot set up the %s", egress_part_name(part));

    int fds[] = {fd_take(&listener), fd_take(&log), fd_take(peer)};
    launcher_call(core->launcher, request, fds, ARRAY_SIZE(fds), on_launched, context);
    return 0;
}

int egress_parts_launch(struct core *core, const char *vm_id, launcher_callback *on_launched,
                        void *context, unsigned *calls, struct error *error)
{
    int peers[PART_COUNT];
    int result = 0;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, peers) < 0)
        return FAIL_ERRNO(error, "cannot make a socket pair");
    for (enum egress_part part = 0; part < PART_COUNT; part++) {
        if (result == 0)
            result = launch(core, vm_id, part, &peers[part], on_launched, context, error);
        *calls += result == 0;
        fd_close(&peers[part]);
    }
    return result;
}

static json_t *dialer_configuration(const struct sandbox *sandbox)
{
    const struct core_config *config = &sandbox->core->config;
    json_t *ranges = json_array();

    for (size_t i = 0; i < config->allow_private.count; i++)
        json_array_append_new(ranges, json_string(config->allow_private.items[i]));
    return json_pack("{sO so}", "policy", sandbox->record.network_policy, "allow_private", ranges);
}

static json_t *gateway_configuration(const struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_record *record = &sandbox->record;
    AUTO_JSON json_t *secrets = secrets_for_gateway(sandbox->core, record->tenant, record->grants,
                                                    record->network_policy, error);
    AUTO_JSON json_t *policy =
        secrets ? secrets_open_policy(sandbox->core, record->tenant, record->network_policy, error)
                : NULL;
    AUTO_FREE char *certificate = NULL;
    AUTO_FREE char *key = NULL;

    if (!policy || authority_issue(sandbox->core, record->id, &certificate, &key, error) < 0)
        return NULL;

    json_t *configuration = json_pack("{sO ss ss sO}", "policy", policy, "certificate", certificate,
                                      "key", key, "secrets", secrets);
    explicit_bzero(key, strlen(key));
    return configuration;
}

json_t *egress_part_configuration(struct sandbox *sandbox, enum egress_part part,
                                  struct error *error)
{
    json_t *ceiling = sandbox->core->config.egress_ceiling;
    json_t *configuration = part == PART_GATEWAY ? gateway_configuration(sandbox, error)
                                                 : dialer_configuration(sandbox);

    if (configuration && ceiling)
        CHECK(json_object_set(configuration, "ceiling", ceiling) == 0);
    return configuration;
}
