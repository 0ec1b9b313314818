/* Getting a build's jobs done: from the cache, or else in a VM. */
#include "base/memory.h"
#include "base/text.h"
#include "core/authority.h"
#include "core/build_log.h"
#include "core/build_work.h"
#include "core/trust.h"

struct layer work_read_layer(const json_t *json)
{
    struct layer layer = {
        .path = json_string_value(json_object_get(json, "path")),
        .offset = (uint64_t)json_integer_value(json_object_get(json, "offset")),
        .size = (uint64_t)json_integer_value(json_object_get(json, "size")),
    };

    text_copy(layer.digest, sizeof(layer.digest), json_string_value(json_object_get(json, "blob")));
    return layer;
}

void work_locate(struct build_work *work, json_t *entry)
{
    const char *digest = json_string_value(json_object_get(entry, "blob"));

    if (!digest)
        return;
    json_object_set_new(entry, "path", json_sprintf("%s/%s", work->directory, digest));
    work->held_size += work_read_layer(entry).size;
}

json_t *work_run_extras(const struct build_work *work, const json_t *env)
{
    struct guest_file files[GUEST_FILES_COUNT];
    json_t *variables = env ? json_deep_copy(env) : json_object();
    json_t *list = json_array();

    trust_guest_variables(variables);
    json_object_update(variables, work->placeholders);
    trust_guest_files(authority_root_pem(work->core), files);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        json_array_append_new(list, json_pack("{ss ss sb}", "path", files[i].path, "content",
                                              files[i].content, "append", files[i].append));
    return json_pack("{so so}", "env", variables, "files", list);
}

/* With a builder, where it finds each; without, their digests. Takes one, an array or NULL. */
static json_t *name_blobs(struct build_vm *builder, const json_t *blobs)
{
    AUTO_JSON json_t *names = json_array();
    size_t count = json_is_object(blobs) ? 1 : json_array_size(blobs);

    for (size_t i = 0; i < count; i++) {
        struct layer blob =
            work_read_layer(json_is_object(blobs) ? blobs : json_array_get(blobs, i));

        json_array_append_new(names,
                              builder ? build_vm_place(builder, &blob) : json_string(blob.digest));
    }
    return json_incref(json_is_object(blobs) ? json_array_get(names, 0) : names);
}

static void remember(struct build_work *work, const char *key, json_t *entry)
{
    work_locate(work, entry);
    json_object_set_new(entry, "key", json_string(key));
    json_object_set(work->outcomes, key, entry);
}

void work_log_output(void *owner, struct span bytes)
{
    const struct build_work *work = owner;

    build_log_output(work->build, bytes);
}

static void on_done(void *owner, json_t *result, struct blob *layer, const struct error *error)
{
    struct build_work *work = owner;
    /* Only these members, so that a guest cannot name a blob. */
    AUTO_JSON json_t *entry = json_pack("{sO* sO*}", "config", json_object_get(result, "config"),
                                        "digest", json_object_get(result, "digest"));
    struct error failure;

    if (!error && build_cache_put(work->core, work->build->tenant, work->awaited_key, entry, layer,
                                  work->directory, &failure) < 0)
        error = &failure;
    if (error) {
        build_end(work->build, error);
        return;
    }
    if (work->builder_pulls)
        build_vm_stop(TAKE(work->builder));
    work->build->steps_run += work->awaits_step;
    remember(work, work->awaited_key, entry);
    work_advance(work);
}

/* A pull has a VM to itself, so that a registry's credentials never meet a RUN step. */
static int need_builder(struct build_work *work, bool pulls, struct error *error)
{
    static const struct build_vm_handler handler = {work_log_output, on_done};
    AUTO_JSON json_t *open = json_pack("{s{ss}}", "egress", "default_action", "allow");
    struct build_vm_request request = {
        .tenant = work->build->tenant,
        .shape = work->builder_shape,
        .network_policy = work->network_policy && !pulls ? work->network_policy : open,
        .grants = pulls ? NULL : work->grants,
        .pulls = pulls,
    };

    if (pulls)
        build_vm_stop(TAKE(work->builder));
    if (!work->builder)
        work->builder = build_vm_start(work->core, &request, &handler, work, error);
    work->builder_pulls = pulls;
    return work->builder ? 0 : -1;
}

static bool does(const struct build_job *job, const char *what)
{
    return text_equal(json_string_value(json_object_get(job->action, "do")), what);
}

static int start_job(struct build_work *work, const struct build_job *job, struct error *error)
{
    if (need_builder(work, does(job, "pull"), error) < 0)
        return -1;

    AUTO_JSON json_t *sent = json_copy(job->action);
    json_object_update(sent, job->extras);
    json_object_set_new(sent, "layers", name_blobs(work->builder, job->layers));
    json_object_set_new(sent, "source", name_blobs(work->builder, job->source));
    build_vm_run(work->builder, sent);
    return WORK_WAITS;
}

int work_get_done(struct build_work *work, const struct build_job *job, json_t **outcome,
                  struct error *error)
{
    json_t *source =
        job->source_digest ? json_string(job->source_digest) : name_blobs(NULL, job->source);
    bool is_step = !does(job, "scan");
    char key[SHA256_HEX_SIZE];

    build_cache_key(
        key, work->build->tenant,
        json_pack("[OooO*]", job->action, name_blobs(NULL, job->layers), source, job->history));
    *outcome = json_object_get(work->outcomes, key);
    if (*outcome)
        return 0;

    AUTO_JSON json_t *entry =
        job->ignores_cache ? NULL : build_cache_get(work->build->tenant, key, work->directory);
    if (!entry) {
        text_copy(work->awaited_key, sizeof(work->awaited_key), key);
        work->awaits_step = is_step;
        return start_job(work, job, error);
    }
    remember(work, key, entry);
    work->build->steps_cached += is_step;
    if (is_step)
        build_log_say(work->build, "Cached");
    *outcome = entry;
    return 0;
}
