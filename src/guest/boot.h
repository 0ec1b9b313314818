/*
 * From a bare initramfs to a running system. Nothing in the image is needed or run. Calls here
 * block; they are made before the event loop starts.
 */
#pragma once

#include "base/error.h"

/* Loads the modules, and makes the image with the disk over it the root. */
int boot_file_systems(struct error *error);
int boot_network(struct error *error);

/* Drivers announce devices some time after they load. `exists` is asked until it agrees. */
int boot_await(bool (*exists)(void *context), void *context, const char *what, struct error *error);
