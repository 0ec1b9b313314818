/* The half of the qemu runtime that runs in the server. */
#pragma once

#include "runtime/runtime.h"

int qemu_probe(struct installation *installation, struct error *error);
void qemu_command(const struct machine *machine, struct buffer *arguments,
                  struct buffer *environment);
int qemu_save_memory(const struct vmm *vmm, struct error *error);
