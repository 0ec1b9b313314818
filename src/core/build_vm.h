/*
 * A VM that does a build's jobs (proto/build_job.h), one at a time. It is a restore of `base`
 * behind a gateway. Nothing that it says or sends is trusted.
 */
#pragma once

#include "core/build_cache.h"
#include "core/image.h"

#define BUILD_RESULT_MAX KIB(256)

struct build_vm;

struct build_vm_request {
    const char *tenant;
    struct shape shape;
    json_t *network_policy;
    json_t *grants; /* or NULL */
    bool pulls;
};

/* Both are called from the loop. */
struct build_vm_handler {
    void (*on_output)(void *owner, struct span bytes);
    /* With a result, and its new layer or NULL; or with an error, and then the VM must be stopped.
     */
    void (*on_done)(void *owner, json_t *result, struct blob *layer, const struct error *error);
};

/* Fails as admission_check does. A job follows in the same turn of the loop. */
struct build_vm *build_vm_start(struct core *core, const struct build_vm_request *request,
                                const struct build_vm_handler *handler, void *owner,
                                struct error *error);
/* The path in the guest at which the next job finds these bytes, as a JSON string. */
json_t *build_vm_place(struct build_vm *builder, const struct layer *bytes);
void build_vm_run(struct build_vm *builder, json_t *job);
/* No call to the handler follows. Harmless on NULL. */
void build_vm_stop(struct build_vm *builder);
