/* Stacks of layers. The mounts are the job's own, and end with it. */
#pragma once

#include "builder/builder.h"

/* Mounts an array of layers, lowest first, and lists them in `lowers` as overlayfs wants them. */
int layers_mount(const json_t *layers, struct buffer *lowers, struct error *error);
/* Makes `target`, and `upper`, where changes go. */
int overlay_mount(const char *lowers, const char *upper, const char *target, struct error *error);
/* Both of the above. */
int stack_mount(const json_t *layers, const char *upper, const char *target, struct error *error);
