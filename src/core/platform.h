/* What every VM on this host has in common: the VMM, the keeper, and the guest's kernel and agent.
 */
#pragma once

#include "core/bundle.h"
#include "runtime/choose.h"

/* Below the cache directory, as templates/airlock-prepare lays it out. */
#define CACHE_KERNEL "v1/kernel"
#define CACHE_TEMPLATES "v1/templates"
#define CACHE_FORMAT 1

/* In the `boot` bundle. */
#define KERNEL_FILE "vmlinux"
#define INITRAMFS_FILE "initramfs"

struct platform {
    struct choice choice;
    char *cpu; /* its model, and a hash of its features */
    char *kernel_release;
    struct bundle vmm;
    struct bundle keeper;
    struct bundle boot;
};

/* `choice` is set. Opens the files, wherever they are, and changes nothing. */
int platform_gather(struct platform *platform, const char *cache, struct error *error);
/* Copies them into the working directory. */
int platform_pin(struct platform *platform, struct error *error);
void platform_release(struct platform *platform);
