#include "core/build_vm.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/release.h"
#include "core/sandbox.h"
#include "core/vm.h"
#include "proto/build_job.h"

/* A file on its way to the guest. */
struct delivery {
    struct list node;
    char *from;
    char *to;
    int fd; /* once it has begun */
    uint64_t offset;
    uint64_t left;
};

struct build_vm {
    /* What gateways and quotas know it by. It is in core->builders, where no API looks. */
    struct sandbox sandbox;
    const struct build_vm_handler *handler;
    void *owner;
    struct base_waiter base_waiter;
    struct egress_waiter egress_waiter;
    bool is_ready;

    json_t *placed; /* the digests of what the guest has, or is about to get */
    struct list deliveries;
    struct guest_stream *stream;

    json_t *job;
    struct buffer reply;
    json_t *result;
    struct blob *layer;
};

static void advance(struct build_vm *builder);

static void fail(struct build_vm *builder, const struct error *error)
{
    builder->handler->on_done(builder->owner, NULL, NULL, error);
}

static void fail_on_surprise(struct build_vm *builder)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the builder's VM gave an answer that makes no sense");
    fail(builder, &error);
}

static void on_vm_failure(struct vm *vm, const struct error *error)
{
    struct error failure = *error;

    error_wrap(&failure, "the builder's VM failed");
    fail(vm->owner, &failure);
}

static void on_stream_failure(void *owner, const struct error *error)
{
    struct build_vm *builder = owner;

    builder->stream = NULL;
    on_vm_failure(builder->sandbox.vm, error);
}

static void open_stream(struct build_vm *builder, const struct message *request,
                        const struct guest_handler *handler)
{
    struct list waiting;

    list_init(&waiting);
    guest_stream_close(builder->stream);
    builder->stream =
        guest_stream_new(builder->sandbox.core->loop, &waiting, request, handler, builder);
    /* The build's own deadline covers it. */
    guest_stream_set_timeout(builder->stream, 0);
    guest_streams_connect(&waiting, builder->sandbox.vm->socket_path, NULL);
}

/* Taking a job's outcome. */

static void finish_job(struct build_vm *builder)
{
    AUTO_JSON json_t *result = TAKE(builder->result);
    struct blob *layer = TAKE(builder->layer);

    builder->handler->on_done(builder->owner, result, layer, NULL);
    blob_free(layer);
}

static void on_layer_named(struct vm *vm)
{
    finish_job(vm->owner);
}

static void on_layer_message(void *owner, const struct message *message)
{
    struct build_vm *builder = owner;
    struct error error;

    if (message->type == MESSAGE_DATA) {
        if (blob_write(builder->layer, message->data, &error) < 0) {
            error_wrap(&error, "the layer");
            fail(builder, &error);
        }
    } else if (message->type == MESSAGE_END) {
        const char *digest = blob_digest(builder->layer);
        AUTO_FREE char *path = xprintf(BUILDER_HOME "/%s", digest);
        struct message rename = {MESSAGE_FILE_RENAME,
                                 .file = {.path = BUILDER_NEW_LAYER, .other = path}};

        guest_stream_close(TAKE(builder->stream));
        json_object_set_new(builder->placed, digest, json_true());
        vm_request(builder->sandbox.vm, &rename, on_layer_named);
    } else if (message->type != MESSAGE_ENTRY) {
        fail_on_surprise(builder);
    }
}

static void fetch_layer(struct build_vm *builder)
{
    static const struct guest_handler handler = {on_layer_message, .on_failure = on_stream_failure};
    struct message read = {MESSAGE_FILE_READ,
                           .file = {.path = BUILDER_NEW_LAYER, .length = UINT64_MAX}};
    const struct sandbox_record *record = &builder->sandbox.record;
    struct error error;

    builder->layer =
        blob_new(builder->sandbox.core, record->tenant, MIB(record->shape.disk_mib), &error);
    if (builder->layer)
        open_stream(builder, &read, &handler);
    else
        fail(builder, &error);
}

static void on_exit_of_job(struct build_vm *builder, uint32_t code)
{
    struct error error;

    guest_stream_close(TAKE(builder->stream));
    builder->result = json_loads(buffer_text(&builder->reply), 0, NULL);
    buffer_release(&builder->reply);

    const char *problem = json_string_value(json_object_get(builder->result, "error"));
    if (problem) {
        error_set(&error, ERROR_INVALID, "%s", problem);
        fail(builder, &error);
    } else if (!json_is_object(builder->result)) {
        error_set(&error, ERROR_UNAVAILABLE, "the builder ended with %u, and left no result", code);
        fail(builder, &error);
    } else if (json_is_true(json_object_get(builder->result, "changed"))) {
        fetch_layer(builder);
    } else {
        finish_job(builder);
    }
}

static void on_job_message(void *owner, const struct message *message)
{
    struct build_vm *builder = owner;
    bool is_output = message->type == MESSAGE_OUTPUT;

    if (is_output && message->output.is_stderr)
        builder->handler->on_output(builder->owner, message->output.bytes);
    else if (is_output && builder->reply.length < BUILD_RESULT_MAX)
        buffer_append_span(&builder->reply, message->output.bytes);
    else if (message->type == MESSAGE_EXITED)
        on_exit_of_job(builder, message->exited.code);
    else if (message->type != MESSAGE_STARTED && message->type != MESSAGE_GAP)
        fail_on_surprise(builder);
}

static void on_job_written(struct vm *vm)
{
    static const struct guest_handler handler = {on_job_message, .on_failure = on_stream_failure};
    static const char program[] = BUILDER_TOOLS "/" BUILDER_PROGRAM;
    struct build_vm *builder = vm->owner;
    char id[ID_SIZE];

    id_generate(id, "job_");
    open_stream(builder,
                &(struct message){MESSAGE_SPAWN, .spawn = {id, .cwd = "/", .argument_count = 1}},
                &handler);
    guest_stream_send_data(builder->stream, span_of(program, sizeof(program)));
    guest_stream_send(builder->stream, &(struct message){MESSAGE_END});
}

/* Bringing files in. */

static void deliver(struct build_vm *builder, const struct layer *bytes, const char *directory,
                    const char *name)
{
    struct delivery *delivery = NEW(struct delivery);

    *delivery = (struct delivery){
        .from = xstrdup(bytes->path),
        .to = xprintf("%s/%s", directory, name),
        .fd = -1,
        .offset = bytes->offset,
        .left = bytes->size,
    };
    list_append(&builder->deliveries, &delivery->node);
}

static void delivery_free(struct delivery *delivery)
{
    list_remove(&delivery->node);
    fd_close(&delivery->fd);
    free(delivery->from);
    free(delivery->to);
    free(delivery);
}

static void deliver_tools(struct build_vm *builder, const struct bundle *tools, const char *to)
{
    AUTO_FREE char *pattern = xprintf("%s/*", tools->directory);
    glob_t found = {0};
    struct stat status;

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];

        if (stat(path, &status) == 0)
            deliver(builder, &(struct layer){path, 0, (uint64_t)status.st_size}, to,
                    basename(path));
    }
    globfree(&found);
}

json_t *build_vm_place(struct build_vm *builder, const struct layer *bytes)
{
    const struct release *own = builder->sandbox.core->default_base->release;

    if (own->layer_count == 1 && text_equal(own->layers[0].digest, bytes->digest))
        return json_string(BUILDER_BASE_LAYER);
    if (!json_object_get(builder->placed, bytes->digest))
        deliver(builder, bytes, BUILDER_HOME, bytes->digest);
    json_object_set_new(builder->placed, bytes->digest, json_true());
    return json_sprintf(BUILDER_HOME "/%s", bytes->digest);
}

static void send_more(void *owner)
{
    struct build_vm *builder = owner;
    struct delivery *delivery = LIST_FIRST(&builder->deliveries, struct delivery, node);
    uint8_t block[MESSAGE_DATA_MAX];
    struct error error;

    while (delivery->left > 0) {
        size_t size = LESSER(delivery->left, sizeof(block));

        if (fd_read_at(delivery->fd, block, size, delivery->offset) < 0) {
            error_set_errno(&error, "cannot read %s", delivery->from);
            fail(builder, &error);
            return;
        }
        delivery->offset += size;
        delivery->left -= size;
        if (!guest_stream_send_data(builder->stream, span_of(block, size)))
            return;
    }
    if (delivery->fd >= 0)
        guest_stream_send(builder->stream, &(struct message){MESSAGE_END});
    fd_close(&delivery->fd);
}

static void on_delivered(void *owner, const struct message *message)
{
    struct build_vm *builder = owner;

    if (message->type != MESSAGE_OK) {
        fail_on_surprise(builder);
        return;
    }
    guest_stream_close(TAKE(builder->stream));
    delivery_free(LIST_FIRST(&builder->deliveries, struct delivery, node));
    advance(builder);
}

/* Only ever from the loop, since it may fail. */
static void advance(struct build_vm *builder)
{
    static const struct guest_handler handler = {on_delivered, send_more, on_stream_failure};
    struct delivery *delivery = LIST_FIRST(&builder->deliveries, struct delivery, node);
    struct error error;

    if (!delivery) {
        AUTO_JSON json_t *job = TAKE(builder->job);
        AUTO_WIPE char *text = json_dumps(job, JSON_COMPACT);

        vm_write_file(builder->sandbox.vm, BUILDER_JOB, span_of_text(text), false, on_job_written);
        return;
    }
    delivery->fd = open(delivery->from, O_RDONLY | O_CLOEXEC);
    if (delivery->fd < 0) {
        error_set_errno(&error, "cannot open %s", delivery->from);
        fail(builder, &error);
        return;
    }
    open_stream(builder,
                &(struct message){MESSAGE_FILE_WRITE,
                                  .file = {.path = delivery->to, .mode = 0700, .parents = true}},
                &handler);
    send_more(builder);
}

static void on_clock_set(struct vm *vm)
{
    advance(vm->owner);
}

void build_vm_run(struct build_vm *builder, json_t *job)
{
    builder->job = json_incref(job);
    if (builder->is_ready)
        vm_set_clock(builder->sandbox.vm, on_clock_set);
}

/* Starting and stopping. */

static void on_connected(struct egress_waiter *waiter, const struct error *error)
{
    struct build_vm *builder = CONTAINER_OF(waiter, struct build_vm, egress_waiter);

    builder->is_ready = !error;
    if (error)
        fail(builder, error);
    else
        advance(builder);
}

static void on_identified(struct vm *vm)
{
    struct build_vm *builder = vm->owner;

    builder->egress_waiter.on_done = on_connected;
    egress_update(&builder->sandbox, &builder->egress_waiter);
}

static void on_restored(struct vm *vm)
{
    vm_identify(vm, on_identified);
}

static void on_base_done(struct base_waiter *waiter, const struct error *error)
{
    struct build_vm *builder = CONTAINER_OF(waiter, struct build_vm, base_waiter);
    struct sandbox *sandbox = &builder->sandbox;
    struct vm_source source = {VM_RESTORE, sandbox->base->blueprint, sandbox->base};

    if (error)
        fail(builder, error);
    else
        sandbox->vm = vm_start(sandbox->core, sandbox->record.id, &source, builder, on_vm_failure,
                               on_restored);
}

static int admit(struct core *core, const struct build_vm_request *request, struct error *error)
{
    struct quota wanted = quota_of_shape(request->shape, 1);
    const char *missing = platform_missing_build_tool(&core->platform, request->pulls);

    if (missing)
        return FAIL(error, ERROR_PRECONDITION, "the server's host had no %s when it started",
                    missing);
    wanted.sandboxes = 0;
    return admission_check(core, request->tenant, wanted, error);
}

struct build_vm *build_vm_start(struct core *core, const struct build_vm_request *request,
                                const struct build_vm_handler *handler, void *owner,
                                struct error *error)
{
    if (admit(core, request, error) < 0)
        return NULL;

    struct build_vm *builder = NEW(struct build_vm);
    struct sandbox *sandbox = &builder->sandbox;
    builder->handler = handler;
    builder->owner = owner;
    builder->placed = json_object();
    builder->base_waiter.on_done = on_base_done;
    list_init(&builder->base_waiter.node);
    list_init(&builder->egress_waiter.node);
    list_init(&builder->deliveries);

    sandbox->core = core;
    id_generate(sandbox->record.id, VM_ID_PREFIX);
    sandbox->record.tenant = xstrdup(request->tenant);
    sandbox->record.shape = request->shape;
    sandbox->record.network_policy = json_incref(request->network_policy);
    sandbox->record.grants = json_incref(request->grants);
    sandbox->base = base_get_for(request->tenant, core->default_base->release, request->shape);
    list_append(&core->builders, &sandbox->node);

    deliver_tools(builder, &core->platform.builder, BUILDER_TOOLS);
    if (request->pulls)
        deliver_tools(builder, &core->platform.puller, BUILDER_PULL_TOOLS);
    if (sandbox->base->state == BASE_READY)
        on_base_done(&builder->base_waiter, NULL);
    else
        base_wait(sandbox->base, &builder->base_waiter);
    return builder;
}

static void on_disconnected(struct egress_waiter *waiter, UNUSED const struct error *error)
{
    struct build_vm *builder = CONTAINER_OF(waiter, struct build_vm, egress_waiter);
    struct sandbox *sandbox = &builder->sandbox;

    list_remove(&sandbox->node);
    egress_close(sandbox);
    if (sandbox->vm)
        vm_stop(sandbox->vm, NULL);
    base_release(sandbox->base);
    json_decref(sandbox->record.network_policy);
    json_decref(sandbox->record.grants);
    free(sandbox->record.tenant);
    free(builder);
}

static void ignore_failure(UNUSED struct vm *vm, UNUSED const struct error *error)
{
}

void build_vm_stop(struct build_vm *builder)
{
    if (!builder)
        return;

    struct sandbox *sandbox = &builder->sandbox;
    list_remove(&builder->base_waiter.node);
    list_remove(&builder->egress_waiter.node);
    guest_stream_close(builder->stream);
    LIST_EACH (delivery, &builder->deliveries, struct delivery, node)
        delivery_free(delivery);
    json_decref(builder->placed);
    json_decref(builder->job);
    json_decref(builder->result);
    buffer_release(&builder->reply);
    blob_free(builder->layer);

    /* The next VM of the build starts at once, and must not be refused for this one. */
    sandbox->record.shape = (struct shape){0};
    if (!sandbox->egress) {
        on_disconnected(&builder->egress_waiter, NULL);
        return;
    }
    sandbox->vm->next = NULL;
    sandbox->vm->on_failure = ignore_failure;
    builder->egress_waiter.on_done = on_disconnected;
    egress_finish(sandbox, &builder->egress_waiter);
}
