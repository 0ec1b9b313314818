#include "core/platform.h"

#include "base/crypto.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"
#include "core/manifest.h"
#include "core/trust.h"
#include "proto/build_job.h"

#define INITRAMFS_PART_MAX MIB(64)

static int gather_vmm(struct platform *platform, struct error *error)
{
    const struct installation *installation = &platform->choice.installation;
    const char *path;

    if (bundle_add_program(&platform->vmm, JAIL_PROGRAM, installation->program, error) < 0)
        return -1;
    for (struct span rest = buffer_span(&installation->files); span_take_text(&rest, &path);) {
        if (bundle_add(&platform->vmm, basename(path), path, error) < 0)
            return -1;
    }
    bundle_seal(&platform->vmm, platform->choice.runtime->name);
    return 0;
}

static int gather_own_program(struct bundle *bundle, const char *kind, struct error *error)
{
    AUTO_FREE char *name = xprintf("airlock-%s", kind);
    AUTO_FREE char *path = program_sibling(name);

    if (bundle_add_program(bundle, JAIL_PROGRAM, path, error) < 0)
        return -1;
    bundle_seal(bundle, kind);
    return 0;
}

static int gather_gateway(struct bundle *bundle, const struct texts *upstream_roots,
                          struct error *error)
{
    if (trust_add_host_roots(bundle, error) < 0)
        return -1;
    for (size_t i = 0; i < upstream_roots->count; i++) {
        if (trust_add_roots_from(bundle, upstream_roots->items[i], error) < 0)
            return FAIL_WRAP(error, "--upstream-ca");
    }
    return gather_own_program(bundle, "gateway", error);
}

/* The kernel unpacks cpio archives that follow one another. */
static int gather_boot(struct platform *platform, const char *cache, struct error *error)
{
    AUTO_FREE char *directory = xprintf("%s/" CACHE_KERNEL, cache);
    AUTO_FREE char *kernel = xprintf("%s/" KERNEL_FILE, directory);
    AUTO_FREE char *modules = xprintf("%s/" MODULES_FILE, directory);
    AUTO_FREE char *boot_modules = xprintf("%s/modules.cpio", directory);
    AUTO_FREE char *agent = program_sibling("airlock-agent.cpio");
    AUTO_JSON json_t *manifest = manifest_read(directory, CACHE_FORMAT, error);
    AUTO_BUFFER struct buffer initramfs = {0};

    if (!manifest || bundle_add(&platform->boot, KERNEL_FILE, kernel, error) < 0 ||
        bundle_add(&platform->boot, MODULES_FILE, modules, error) < 0 ||
        file_read(AT_FDCWD, boot_modules, INITRAMFS_PART_MAX, &initramfs, error) < 0 ||
        file_read(AT_FDCWD, agent, INITRAMFS_PART_MAX, &initramfs, error) < 0 ||
        bundle_add_bytes(&platform->boot, INITRAMFS_FILE, buffer_span(&initramfs), error) < 0)
        return -1;
    bundle_seal(&platform->boot, "boot");

    const char *release = json_string_value(json_object_get(manifest, "release"));
    platform->kernel_release = xstrdup(release ? release : "unknown");
    return 0;
}

static int gather_build_tools(struct platform *platform, struct error *error)
{
    AUTO_FREE char *builder = program_sibling(BUILDER_PROGRAM);
    AUTO_FREE char *mkfs = program_find(BUILDER_MKFS);
    AUTO_FREE char *puller = program_find(BUILDER_PULLER);

    platform->has_mkfs = mkfs != NULL;
    platform->has_puller = puller != NULL;
    if (bundle_add(&platform->builder, BUILDER_PROGRAM, builder, error) < 0 ||
        (mkfs && bundle_add_program(&platform->builder, BUILDER_MKFS, mkfs, error) < 0) ||
        (puller && bundle_add_program(&platform->puller, BUILDER_PULLER, puller, error) < 0))
        return -1;
    bundle_seal(&platform->builder, "builder");
    bundle_seal(&platform->puller, "puller");
    return 0;
}

const char *platform_missing_build_tool(const struct platform *platform, bool pulls)
{
    if (!platform->has_mkfs)
        return BUILDER_MKFS;
    return pulls && !platform->has_puller ? BUILDER_PULLER : NULL;
}

int platform_gather(struct platform *platform, const char *cache,
                    const struct texts *upstream_roots, struct error *error)
{
    if (gather_vmm(platform, error) < 0 || gather_boot(platform, cache, error) < 0 ||
        gather_own_program(&platform->keeper, "keeper", error) < 0 ||
        gather_own_program(&platform->dialer, "dialer", error) < 0 ||
        gather_gateway(&platform->gateway, upstream_roots, error) < 0 ||
        gather_build_tools(platform, error) < 0)
        return -1;
    cpu_identify(&platform->cpu);
    return 0;
}

#define BUNDLES_OF(platform)                                                                       \
    {                                                                                              \
        &(platform)->vmm, &(platform)->keeper, &(platform)->boot, &(platform)->gateway,            \
            &(platform)->dialer, &(platform)->builder, &(platform)->puller                         \
    }

int platform_pin(struct platform *platform, struct error *error)
{
    struct bundle *bundles[] = BUNDLES_OF(platform);

    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        if (bundle_pin(bundles[i], error) < 0)
            return -1;
    }
    return 0;
}

bool platform_uses(const struct platform *platform, const char *pinned_directory)
{
    const struct bundle *bundles[] = BUNDLES_OF(platform);

    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        if (text_equal(bundles[i]->directory, pinned_directory))
            return true;
    }
    return false;
}

void platform_release(struct platform *platform)
{
    struct bundle *bundles[] = BUNDLES_OF(platform);

    installation_release(&platform->choice.installation);
    free(TAKE(platform->kernel_release));
    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++)
        bundle_release(bundles[i]);
}
