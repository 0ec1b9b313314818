/* What all sandboxes on this host have in common: the programs in their jails, and the kernel. */
#pragma once

#include "core/bundle.h"
#include "core/cpu.h"
#include "runtime/choose.h"

/* Below the cache directory, as templates/airlock-prepare lays it out. */
#define CACHE_KERNEL "v1/kernel"
#define CACHE_TEMPLATES "v1/templates"
#define CACHE_FORMAT 1

/* In the `boot` bundle. */
#define KERNEL_FILE "vmlinux"
#define INITRAMFS_FILE "initramfs"
#define MODULES_FILE "modules.erofs"

#define TEXTS_MAX 64

/* The values of an option that may be repeated. */
struct texts {
    const char *items[TEXTS_MAX];
    size_t count;
};

struct platform {
    struct choice choice;
    struct cpu cpu;
    char *kernel_release;
    struct bundle vmm;
    struct bundle keeper;
    struct bundle boot;
    struct bundle gateway;
    struct bundle dialer;
    /* What is sent into the VMs of builds. A host may lack either tool. */
    struct bundle builder;
    struct bundle puller;
    bool has_mkfs;
    bool has_puller;
};

/* `choice` is set. Opens the files, wherever they are, and changes nothing. */
int platform_gather(struct platform *platform, const char *cache,
                    const struct texts *upstream_roots, struct error *error);
/* Copies them into the working directory. */
int platform_pin(struct platform *platform, struct error *error);
/* The name of a program that such a build needs and the host lacks, or NULL. */
const char *platform_missing_build_tool(const struct platform *platform, bool pulls);
bool platform_uses(const struct platform *platform, const char *pinned_directory);
void platform_release(struct platform *platform);
