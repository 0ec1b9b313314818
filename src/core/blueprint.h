/*
 * A blueprint says all that a VM's memory depends on: its VMM, CPU, kernel, release, shape and
 * base. It is JSON, never changes, and is stored with each base, sandbox and saved state. A VM is
 * always restored by the pinned files of its own blueprint, whatever has been installed since.
 */
#pragma once

#include "base/json.h"
#include "core/core.h"
#include "core/release_config.h"

#define BLUEPRINT_FORMAT 1

struct release;

/* Borrows its strings from the JSON. */
struct blueprint {
    int machine;
    const char *runtime;
    const char *isolation;
    const char *cpu;
    const char *cpu_features;
    const char *template_tenant; /* "" if it is built in */
    const char *template_name;
    const char *template_digest;
    json_t *config;
    struct shape shape;
    struct rate_limits rates;
    /* Pinned directories. */
    const char *vmm;
    const char *boot;
    const char *image;
    const char *base; /* its key; "" for a VM that was booted, whose memory began empty */
};

/* One that is damaged reads as empty strings and zeros, which no host matches. */
struct blueprint blueprint_read(const json_t *json);
/* That of its release, which may have been deleted since. */
struct release_config blueprint_config(const json_t *json);

/* For this host as it is today. */
json_t *blueprint_new(const struct release *release, struct shape shape, const char *base);
/* The same, with no base, for the release and the shape of an earlier one. */
json_t *blueprint_renew(struct core *core, const json_t *earlier);

bool blueprint_pins(const json_t *json, const char *pinned_directory);
/* Whether memory saved under it can run here. Fails with the reason `host_changed`. */
int blueprint_check_host(const struct core *core, const json_t *json, struct error *error);
