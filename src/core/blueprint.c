#include "core/blueprint.h"

#include <unistd.h>

#include "base/text.h"
#include "core/authority.h"
#include "core/cpu.h"
#include "core/release.h"
#include "proto/link.h"

struct blueprint blueprint_read(const json_t *json)
{
    struct blueprint read;
    int format;

    // clang-format off
    if (json_unpack((json_t *)json, "{si si ss ss ss ss ss ss ss so s{si si si} s[iii] s[sss] ss}",
            "format", &format,
            "machine", &read.machine,
            "runtime", &read.runtime,
            "isolation", &read.isolation,
            "cpu", &read.cpu,
            "cpu_features", &read.cpu_features,
            "template_tenant", &read.template_tenant,
            "template", &read.template_name,
            "template_digest", &read.template_digest,
            "config", &read.config,
            "shape", "vcpu", &read.shape.vcpu, "memory_mib", &read.shape.memory_mib,
                     "disk_mib", &read.shape.disk_mib,
            "rate_limits", &read.rates.disk_mib, &read.rates.disk_operations,
                           &read.rates.network_mib,
            "pinned", &read.vmm, &read.boot, &read.image,
            "base", &read.base) == 0 && format == BLUEPRINT_FORMAT)
        return read;
    // clang-format on
    return (struct blueprint){0, "", "", "", "", "", "", "", NULL, {0}, {0}, "", "", "", ""};
}

struct release_config blueprint_config(const json_t *json)
{
    return release_config_read(json_object_get(json, "config"));
}

/* Takes the release, the shape and the base from `chosen`, and the rest from the host. */
static json_t *describe(struct core *core, const struct blueprint *chosen)
{
    const struct platform *platform = &core->platform;
    const struct rate_limits *rates = &core->config.rates;
    const struct shape *shape = &chosen->shape;
    char authority[SHA256_HEX_SIZE];

    sha256_hex(authority, span_of_text(authority_root_pem(core)));
    // clang-format off
    return json_pack(
        "{si si ss ss ss ss ss ss si ss ss ss ss sO? s{si si si} s[iii] s[sss] ss}",
        "format", BLUEPRINT_FORMAT,
        "machine", MACHINE_VERSION,
        "runtime", core_runtime_name(core),
        "runtime_version", platform->choice.installation.version,
        "isolation", core_isolation_name(core),
        "cpu", platform->cpu.model,
        "cpu_features", platform->cpu.features,
        "kernel", platform->kernel_release,
        "agent_protocol", GUEST_PROTOCOL_VERSION,
        "authority", authority,
        "template_tenant", chosen->template_tenant,
        "template", chosen->template_name,
        "template_digest", chosen->template_digest,
        "config", chosen->config,
        "shape", "vcpu", shape->vcpu, "memory_mib", shape->memory_mib, "disk_mib", shape->disk_mib,
        "rate_limits", rates->disk_mib, rates->disk_operations, rates->network_mib,
        "pinned", platform->vmm.directory, platform->boot.directory, chosen->image,
        "base", chosen->base);
    // clang-format on
}

json_t *blueprint_new(const struct release *release, struct shape shape, const char *base)
{
    return describe(release->core, &(struct blueprint){.template_tenant = release->tenant,
                                                       .template_name = release->name,
                                                       .template_digest = release->digest,
                                                       .config = release->config_json,
                                                       .image = release->image,
                                                       .shape = shape,
                                                       .base = base});
}

json_t *blueprint_renew(struct core *core, const json_t *earlier)
{
    struct blueprint chosen = blueprint_read(earlier);

    chosen.base = "";
    return describe(core, &chosen);
}

bool blueprint_pins(const json_t *json, const char *pinned_directory)
{
    struct blueprint blueprint = blueprint_read(json);

    return text_equal(blueprint.vmm, pinned_directory) ||
           text_equal(blueprint.boot, pinned_directory) ||
           text_equal(blueprint.image, pinned_directory);
}

static int compare_with_host(const struct core *core, const struct blueprint *saved,
                             struct error *error)
{
    const struct cpu *cpu = &core->platform.cpu;

    if (saved->machine == 0 || saved->machine > MACHINE_VERSION)
        return FAIL(error, ERROR_PRECONDITION, "it was saved by a later release of Airlock");
    if (!text_equal(saved->runtime, core_runtime_name(core)) ||
        !text_equal(saved->isolation, core_isolation_name(core)))
        return FAIL(error, ERROR_PRECONDITION, "it ran on %s (%s), and this server uses %s (%s)",
                    saved->runtime, saved->isolation, core_runtime_name(core),
                    core_isolation_name(core));
    if (!text_equal(saved->cpu, cpu->model))
        return FAIL(error, ERROR_PRECONDITION, "it ran on the CPU %s, and this one is %s",
                    saved->cpu, cpu->model);
    if (!cpu_has_features(cpu, saved->cpu_features))
        return FAIL(error, ERROR_PRECONDITION, "it ran on a CPU with features that this one lacks");
    if (access(saved->vmm, F_OK) < 0)
        return FAIL(error, ERROR_PRECONDITION, "the version of %s that it ran on is gone from %s",
                    saved->runtime, saved->vmm);
    return 0;
}

int blueprint_check_host(const struct core *core, const json_t *json, struct error *error)
{
    struct blueprint saved = blueprint_read(json);

    if (compare_with_host(core, &saved, error) == 0)
        return 0;
    error_add_detail(error, "reason", "host_changed");
    return FAIL_WRAP(error, "the host has changed, so the saved memory cannot be restored");
}
