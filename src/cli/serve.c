/* `airlock serve`: all that needs privilege first, then without it the core and the API. */
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/front/front.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/socket.h"
#include "cli/cache.h"
#include "cli/commands.h"
#include "cli/config_file.h"
#include "cli/data_directory.h"
#include "cli/lease.h"
#include "cli/mcp_profile.h"
#include "cli/network.h"
#include "cli/print.h"
#include "cli/settings.h"
#include "core/key.h"
#include "core/launcher.h"
#include "core/secret.h"

/* E2B's Python SDK reuses a connection for 300 s, and does not retry if we have just closed it. */
#define IDLE_CONNECTION_MS 330000
#define LAUNCHER_EXIT_TIMEOUT_MS 5000

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct server {
    struct settings settings;
    struct buffer config_text; /* which the settings point into */
    json_t *mcp_profile;
    char *path;
    int directory;
    struct http_listener *listener;
    struct launcher_link launcher;

    uv_loop_t loop;
    uv_signal_t signals[ARRAY_SIZE(stop_signals)];
    struct core core;
    struct api *api;
    struct http_server *http;
    struct leases leases;
    bool has_leases;
    int status;
};

/* With the handlers gone, a second signal ends the process at once. */
static void stop(struct server *server)
{
    if (server->core.stopping)
        return;
    core_stop(&server->core);
    http_server_stop(TAKE(server->http));
    if (server->has_leases)
        leases_close(&server->leases);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
}

static void fail(struct server *server, const struct error *error)
{
    log_error("%s", error->message);
    server->status = EXIT_FAILURE;
    stop(server);
}

static void on_signal(uv_signal_t *handle, UNUSED int number)
{
    log_info("stopping; sandboxes go on, and the next server takes them over");
    stop(handle->data);
}

static void on_no_lease(struct leases *leases)
{
    stop(CONTAINER_OF(leases, struct server, leases));
}

/* To the runs that share an embedded server, or else to systemd. */
static void announce_ready(struct server *server)
{
    const char *path = getenv("NOTIFY_SOCKET");

    if (server->has_leases) {
        leases_announce_ready(&server->leases);
        return;
    }

    AUTO_CLOSE int manager = path ? unix_connect(path, SOCK_DGRAM) : -1;
    if (manager >= 0)
        unix_send(manager, span_of_text("READY=1"), NULL, 0);
}

static void on_ready(struct core *core, const struct error *error)
{
    struct server *server = CONTAINER_OF(core, struct server, core);

    if (error) {
        fail(server, error);
        return;
    }
    log_info("ready");
    if (server->http)
        announce_ready(server);
}

static void report_isolation(const struct server *server)
{
    const struct choice *choice = &server->core.platform.choice;

    log_info("runtime %s %s, %s: %s", choice->runtime->name, choice->installation.version,
             choice->kvm ? "on KVM" : "emulated", choice->reason);
    if (!choice->kvm)
        log_warning("emulation is for development and CI: it is no security boundary, so only the "
                    "jail around each VM contains a hostile guest");
    if (!server->launcher.is_root)
        log_warning("without root, all jails run as this user, in user namespaces; that is weaker "
                    "than a uid for each");
    if (server->launcher.limits_problem[0])
        log_warning("jails get no cgroup limits: %s", server->launcher.limits_problem);
    if (!server->settings.certificate && !http_listener_is_loopback(server->listener))
        log_warning("keys will cross the network in the clear; see --tls-cert");
}

/* Ends in the data directory, as its owner. */
static int acquire(struct server *server, struct error *error)
{
    const struct settings *settings = &server->settings;
    AUTO_FREE char *cache = cache_directory_default();
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return FAIL_ERRNO(error, "cannot raise the limit on open files");
    if (settings->ceiling_path &&
        network_read_ceiling(settings->ceiling_path, &server->core.config.egress_ceiling, error) <
            0)
        return FAIL_WRAP(error, "--egress-ceiling");
    if (mcp_profile_of_settings(&settings->mcp, &server->mcp_profile, error) < 0)
        return FAIL_WRAP(error, "--mcp-policy");
    if (runtime_choose(settings->runtime, &server->core.platform.choice, error) < 0)
        return -1;
    server->directory = data_directory_open(server->path, settings->core.ephemeral, error);
    if (server->directory < 0 || data_directory_lock(server->directory, error) < 0)
        return -1;
    unlinkat(server->directory, URL_FILE, 0);
    unlinkat(server->directory, TLS_PIN_FILE, 0);
    server->listener =
        http_listener_open(settings->listen, settings->certificate, settings->key, error);
    if (!server->listener || cache_prepare(cache, error) < 0 ||
        core_gather(&server->core, cache, error) < 0)
        return -1;

    if (fchdir(server->directory) < 0)
        return FAIL_ERRNO(error, "cannot start in %s", server->path);
    if (launcher_connect(&server->launcher, error) < 0)
        return -1;
    umask(077);
    return data_directory_drop_privilege(server->directory, error);
}

static int start(struct server *server, struct error *error)
{
    AUTO_FREE char *url = xprintf("%s\n", http_listener_url(server->listener));
    AUTO_FREE char *pin = http_listener_key_digest(server->listener);
    struct http_server_options options = {front_on_request, front_on_refusal,
                                          .limits.idle_ms = IDLE_CONNECTION_MS,
                                          .is_passed_on = front_is_for_port};

    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, stop_signals[i]);
    }
    if (core_start(&server->core, &server->loop, fd_take(&server->launcher.socket), error) < 0)
        return -1;

    log_info("listening on %s; the admin's key is in %s/" ADMIN_KEY_FILE,
             http_listener_url(server->listener), server->path);
    /* A key appears with the first secret. */
    if (access(EMBEDDED_DIRECTORY "/" SECRETS_KEY_FILE, F_OK) == 0 &&
        access(SECRETS_KEY_FILE, F_OK) < 0)
        log_info("secrets that were set while no server ran are only for runs without a server; "
                 "set them again to use them here");
    options.context = server->api = api_new(&server->core, server->settings.domain, error);
    if (!server->api)
        return -1;
    server->api->mcp_profile = server->mcp_profile;
    server->api->has_public_metrics = server->settings.has_public_metrics;
    server->http = http_server_start(&server->loop, TAKE(server->listener), &options, error);
    if (!server->http ||
        (pin && file_replace(AT_FDCWD, TLS_PIN_FILE, span_of_text(pin), 0644, error) < 0) ||
        file_replace(AT_FDCWD, URL_FILE, span_of_text(url), 0644, error) < 0)
        return -1;

    server->has_leases = server->settings.core.ephemeral;
    if (server->has_leases && leases_open(&server->leases, &server->loop, on_no_lease, error) < 0)
        return -1;
    if (server->core.ready)
        announce_ready(server);
    return 0;
}

/* A launcher with no server and no jail exits; whoever waits for us can then count on that. */
static void await_launcher(const struct server *server)
{
    pid_t child = server->launcher.child;
    AUTO_CLOSE int pidfd = child > 0 ? pidfd_open(child, 0) : -1;

    if (pidfd >= 0 && list_is_empty(&server->core.sandboxes) &&
        poll(&(struct pollfd){pidfd, POLLIN}, 1, LAUNCHER_EXIT_TIMEOUT_MS) > 0)
        waitpid(child, NULL, 0);
}

static void run(struct server *server)
{
    struct error error;

    CHECK(uv_loop_init(&server->loop) == 0);
    report_isolation(server);
    if (start(server, &error) < 0)
        fail(server, &error);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    unlink(URL_FILE);
    await_launcher(server);
}

static int read_settings(struct server *server, int argc, char **argv, struct error *error)
{
    struct settings *settings = &server->settings;
    struct buffer *text = &server->config_text;

    if (settings_parse(settings, argc, argv, error) < 0)
        return -1;
    if (!settings->config_path || settings->wants_help)
        return 0;
    if (file_read(AT_FDCWD, settings->config_path, CONFIG_FILE_MAX, text, error) < 0)
        return -1;
    return settings_parse_file(settings, (char *)buffer_text(text), text->length, error);
}

int command_serve(int argc, char **argv)
{
    static struct server server = {.directory = -1};
    struct settings *settings = &server.settings;
    struct error error;

    if (read_settings(&server, argc, argv, &error) < 0) {
        print_complaint("%s; see `airlock serve --help`", error.message);
        return EXIT_USAGE;
    }
    if (settings->wants_help) {
        printf("usage: airlock serve [OPTION]...\n\nRun the server. Defaults are in brackets.\n\n");
        settings_describe(stdout);
        return EXIT_SUCCESS;
    }
    if (settings->wants_check)
        return EXIT_SUCCESS;

    log_configure(settings->log);
    signal(SIGPIPE, SIG_IGN);
    settings->core.on_ready = on_ready;
    core_init(&server.core, &settings->core);
    server.path =
        settings->data_directory ? xstrdup(settings->data_directory) : data_directory_default();
    if (acquire(&server, &error) == 0) {
        run(&server);
    } else {
        log_error("%s", error.message);
        server.status = settings->core.ephemeral && error.code == ERROR_CONFLICT
                            ? EXIT_DIRECTORY_TAKEN
                            : EXIT_FAILURE;
    }

    api_free(server.api);
    http_listener_free(server.listener);
    core_release(&server.core);
    json_decref(server.core.config.egress_ceiling);
    json_decref(server.mcp_profile);
    fd_close(&server.directory);
    free(server.path);
    return server.status;
}
