#include "core/vm.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/job.h"
#include "core/session.h"
#include "core/trust.h"

#define LOG_READ_MAX KIB(8)
#define SANITIZER_PREFIX "=="
#define MACHINE_ID_DIGITS 32
/* The random end of the id. */
#define HOSTNAME_DIGITS 12
#define WARM_UP_TIMEOUT_MS (GUEST_REPLY_TIMEOUT_MS / 2)

static void close_streams(struct vm *vm)
{
    guest_stream_close(TAKE(vm->watch));
    guest_stream_close(TAKE(vm->request));
}

static void fail(struct vm *vm, const struct error *error)
{
    close_streams(vm);
    vm->failure = *error;
    vm->on_failure(vm, error);
}

static void take_next_step(struct vm *vm)
{
    vm_step *next = TAKE(vm->next);

    if (next)
        next(vm);
}

/* A keeper that ends leaves the cause in its log, and after that the VMM's last output. */
static void fail_with_cause(struct vm *vm, const struct error *symptom)
{
    AUTO_FREE char *path = xprintf("%s/" VM_LOG, vm->directory);
    AUTO_CLOSE int log = open(path, O_RDONLY | O_CLOEXEC);
    char text[LOG_READ_MAX] = {0};
    char *rest = log >= 0 && read(log, text, sizeof(text) - 1) > 0 ? text : NULL;
    struct error cause = *symptom;
    bool has_cause = false;

    for (char *line; (line = strsep(&rest, "\r\n"));) {
        text_make_printable(line);
        if (!line[0])
            continue;
        if (has_cause || text_after(line, SANITIZER_PREFIX)) {
            log_info("%s said: %s", vm->id, line);
        } else {
            error_set(&cause, ERROR_UNAVAILABLE, "%s", line);
            has_cause = true;
        }
    }
    fail(vm, &cause);
}

static void fail_on_surprise(struct vm *vm, const struct message *message)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the VM sent message %d out of turn", message->type);
    fail(vm, &error);
}

struct guest_stream *vm_open_stream(struct vm *vm, const struct message *request,
                                    const struct guest_handler *handler, void *owner)
{
    struct list waiting;

    list_init(&waiting);
    struct guest_stream *stream =
        guest_stream_new(vm->core->loop, &waiting, request, handler, owner);
    guest_stream_set_timeout(stream, 0);
    guest_streams_connect(&waiting, vm->socket_path, NULL);
    return stream;
}

static void on_watch_message(void *owner, const struct message *message)
{
    struct vm *vm = owner;

    if (message->type != MESSAGE_READY) {
        fail_on_surprise(vm, message);
        return;
    }
    guest_stream_set_timeout(vm->watch, 0);
    if (!vm->request)
        take_next_step(vm);
}

static void on_watch_failure(void *owner, UNUSED const struct error *error)
{
    struct vm *vm = owner;
    struct error symptom;

    vm->watch = NULL;
    error_set(&symptom, ERROR_UNAVAILABLE, "the VM was killed, or the host has restarted");
    fail_with_cause(vm, &symptom);
}

static void watch(struct vm *vm)
{
    static const struct guest_handler handler = {on_watch_message, .on_failure = on_watch_failure};

    vm->watch = vm_open_stream(vm, &(struct message){MESSAGE_WATCH}, &handler, vm);
    guest_stream_set_timeout(vm->watch, VM_STEP_TIMEOUT_MS);
}

char *vm_directory(const char *id)
{
    return xprintf(VMS_DIRECTORY "/%s", id);
}

uint64_t vm_disk_usage(const char *id)
{
    AUTO_FREE char *path = xprintf(VMS_DIRECTORY "/%s/" VM_DISK, id);

    return file_usage(path);
}

static struct vm *vm_new(struct core *core, const char *id, void *owner, vm_failure *on_failure)
{
    struct vm *vm = NEW(struct vm);

    vm->owner = owner;
    vm->on_failure = on_failure;
    vm->core = core;
    text_copy(vm->id, sizeof(vm->id), id);
    vm->directory = vm_directory(id);
    vm->socket_path = xprintf("%s/" VM_SOCKET, vm->directory);
    list_append(&core->vms, &vm->node);
    return vm;
}

void vm_detach(struct vm *vm)
{
    close_streams(vm);
    list_remove(&vm->node);
    json_decref(vm->source.blueprint);
    base_release(vm->source.base);
    free(vm->directory);
    free(vm->socket_path);
    free(vm);
}

/* Freeing a merged file's pages takes tens of milliseconds, which no operation need wait for. */
static int clear(void *context, struct error *error)
{
    struct vm *vm = context;
    AUTO_FREE char *memory = xprintf("%s/" VM_MEMORY, vm->directory);

    vm->unlinked_memory = open(memory, O_PATH | O_CLOEXEC);
    return vm_clear_directory(vm, error);
}

static int free_memory(void *fd, UNUSED struct error *error)
{
    fd_close(fd);
    return 0;
}

static void on_memory_freed(void *fd, UNUSED const struct error *error)
{
    free(fd);
}

static void on_cleared(void *context, const struct error *error)
{
    struct vm *vm = context;
    int *memory = NEW(int);

    if (error)
        log_error("%s", error->message);
    *memory = vm->unlinked_memory;
    job_start(vm->core, free_memory, on_memory_freed, memory);
    take_next_step(vm);
    vm_detach(vm);
}

static void on_jail_stopped(void *context, const struct error *error)
{
    struct vm *vm = context;

    if (error)
        log_error("cannot stop %s: %s", vm->id, error->message);
    job_start(vm->core, clear, on_cleared, vm);
}

static void stop_jail(struct vm *vm)
{
    launcher_call(vm->core->launcher, (struct launch_message){LAUNCH_STOP, .id = vm->id}, NULL, 0,
                  on_jail_stopped, vm);
}

void vm_stop(struct vm *vm, vm_step *next)
{
    CHECK(!vm->is_stopping);
    close_streams(vm);
    vm->is_stopping = true;
    vm->next = next;
    if (!vm->is_preparing)
        stop_jail(vm);
}

void vm_halt(struct vm *vm, vm_step *next)
{
    vm->keeps_disk = true;
    vm_stop(vm, next);
}

static void on_launched(void *context, const struct error *error)
{
    struct vm *vm = context;

    if (vm->is_stopping)
        return;
    if (error)
        fail(vm, error);
    else
        watch(vm);
}

static int prepare(void *vm, struct error *error)
{
    return vm_prepare_directory(vm, error);
}

static void on_prepared(void *context, const struct error *error)
{
    struct vm *vm = context;
    struct error failure;

    vm->is_preparing = false;
    saved_release(TAKE(vm->source.saved));
    if (vm->is_stopping)
        stop_jail(vm);
    else if (error)
        fail(vm, error);
    else if (vm_launch(vm, on_launched, &failure) < 0)
        fail(vm, &failure);
}

struct vm *vm_start(struct core *core, const char *id, const struct vm_source *source, void *owner,
                    vm_failure *on_failure, vm_step *next)
{
    struct vm *vm = vm_new(core, id, owner, on_failure);

    vm->source = *source;
    json_incref(source->blueprint);
    base_hold(source->base);
    saved_hold(source->saved);
    vm->next = next;
    vm->is_preparing = true;
    job_start_for(core, source->saved ? source->saved->tenant : "", prepare, on_prepared, vm);
    return vm;
}

struct vm *vm_adopt(struct core *core, const char *id, void *owner, vm_failure *on_failure)
{
    struct vm *vm = vm_new(core, id, owner, on_failure);

    if (on_failure)
        watch(vm);
    return vm;
}

static void on_reply(void *owner, const struct message *message)
{
    struct vm *vm = owner;

    /* Each message renews the stream's timeout, so a guest could talk for ever. */
    if ((message->type == MESSAGE_STARTED || message->type == MESSAGE_OUTPUT) &&
        clock_monotonic_ms() < vm->request_deadline_ms)
        return;
    if (message->type != MESSAGE_OK && message->type != MESSAGE_EXITED) {
        fail_on_surprise(vm, message);
        return;
    }
    guest_stream_close(TAKE(vm->request));
    take_next_step(vm);
}

static void on_request_failure(void *owner, const struct error *error)
{
    struct vm *vm = owner;

    vm->request = NULL;
    fail_with_cause(vm, error);
}

static void on_refusal(void *owner, const struct error *error)
{
    struct vm *vm = owner;

    vm->request = NULL;
    vm->refusal = *error;
    take_next_step(vm);
}

static void send_request(struct vm *vm, const struct message *request,
                         const struct guest_handler *handler, uint64_t timeout_ms, vm_step *next)
{
    CHECK(!vm->request && !vm->is_stopping);
    vm->next = next;
    vm->refusal.code = 0;
    vm->request = vm_open_stream(vm, request, handler, vm);
    vm->request_deadline_ms = clock_monotonic_ms() + (int64_t)timeout_ms;
    guest_stream_set_timeout(vm->request, timeout_ms);
}

void vm_request(struct vm *vm, const struct message *request, vm_step *next)
{
    static const struct guest_handler handler = {on_reply, .on_failure = on_request_failure};
    bool is_for_guest = message_is_guest_request(request->type);

    send_request(vm, request, &handler, is_for_guest ? GUEST_REPLY_TIMEOUT_MS : VM_STEP_TIMEOUT_MS,
                 next);
}

void vm_try(struct vm *vm, const struct message *request, uint64_t timeout_ms, vm_step *next)
{
    static const struct guest_handler handler = {on_reply, .on_failure = on_refusal};

    send_request(vm, request, &handler, timeout_ms, next);
}

void vm_set_clock(struct vm *vm, vm_step *next)
{
    vm_request(vm, &(struct message){MESSAGE_SET_CLOCK, .set_clock = {clock_wall_ns()}}, next);
}

void vm_reseed(struct vm *vm, vm_step *next)
{
    uint8_t seed[GUEST_SEED_SIZE];

    random_fill(seed, sizeof(seed));
    vm_request(vm,
               &(struct message){MESSAGE_SET_CLOCK,
                                 .set_clock = {clock_wall_ns(), span_of(seed, sizeof(seed))}},
               next);
}

/* The names follow from the id, so that they are the same after each boot. */
void vm_identify(struct vm *vm, vm_step *next)
{
    AUTO_FREE char *hostname = xprintf("sbx-%s", vm->id + strlen(vm->id) - HOSTNAME_DIGITS);
    char machine_id[SHA256_HEX_SIZE];
    uint8_t seed[GUEST_SEED_SIZE];

    sha256_hex(machine_id, span_of_text(vm->id));
    machine_id[MACHINE_ID_DIGITS] = '\0';
    random_fill(seed, sizeof(seed));
    vm_request(vm,
               &(struct message){
                   MESSAGE_IDENTIFY,
                   .identify = {clock_wall_ns(), hostname, machine_id, span_of(seed, sizeof(seed))},
               },
               next);
}

static void send_content(struct guest_stream *stream, struct span content)
{
    guest_stream_send_data(stream, content);
    guest_stream_send(stream, &(struct message){MESSAGE_END});
}

void vm_write_file(struct vm *vm, const char *path, struct span content, bool append, vm_step *next)
{
    vm_request(
        vm,
        &(struct message){
            MESSAGE_FILE_WRITE,
            .file = {.path = path, .mode = FILE_MODE_DEFAULT, .append = append, .parents = true},
        },
        next);
    send_content(vm->request, content);
}

static void send_command(struct guest_stream *stream, const json_t *arguments,
                         const struct release_config *config)
{
    AUTO_JSON json_t *env = json_copy(config->env);
    AUTO_BUFFER struct buffer strings = {0};
    const char *name;
    json_t *value;

    for (size_t i = 0; i < json_array_size(arguments); i++)
        STRINGS_ADD(&strings, json_string_value(json_array_get(arguments, i)));
    trust_guest_variables(env);
    json_object_foreach (env, name, value)
        strings_add(&strings, "%s=%s", name, json_string_value(value));
    send_content(stream, buffer_span(&strings));
}

void vm_warm_up(struct vm *vm, const char *script, vm_step *next)
{
    struct release_config config = blueprint_config(vm->source.blueprint);
    AUTO_JSON json_t *arguments = json_pack("[sss]", "sh", "-c", script);
    char id[ID_SIZE];

    id_generate(id, "warm_");
    vm_request(vm,
               &(struct message){
                   MESSAGE_SPAWN,
                   .spawn = {id, config.user, "/", (uint32_t)json_array_size(arguments),
                             .timeout_ns = (uint64_t)WARM_UP_TIMEOUT_MS * NS_PER_MS},
               },
               next);
    send_command(vm->request, arguments, &config);
}

struct guest_stream *vm_spawn(struct vm *vm, const json_t *arguments, const char *tag,
                              const struct guest_handler *handler, void *owner)
{
    struct release_config config = blueprint_config(vm->source.blueprint);
    char id[ID_SIZE];

    id_generate(id, PROCESS_ID_PREFIX);

    struct message request = {
        MESSAGE_SPAWN,
        .spawn = {id, config.user, config.workdir, (uint32_t)json_array_size(arguments),
                  .tag = tag},
    };
    struct guest_stream *stream = vm_open_stream(vm, &request, handler, owner);
    send_command(stream, arguments, &config);
    return stream;
}

void vm_promote(struct vm *vm)
{
    launcher_call(vm->core->launcher, (struct launch_message){LAUNCH_PROMOTE, .id = vm->id}, NULL,
                  0, NULL, NULL);
}

void vm_set_cpu_quota(struct vm *vm, uint32_t vcpu)
{
    launcher_call(vm->core->launcher,
                  (struct launch_message){LAUNCH_SET_CPU, .id = vm->id, .set_cpu = {vcpu}}, NULL, 0,
                  NULL, NULL);
}
