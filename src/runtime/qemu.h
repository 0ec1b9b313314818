/* What the qemu runtime's table takes from its other files. */
#pragma once

#include "runtime/runtime.h"

/* In the server. */
int qemu_probe(struct installation *installation, struct error *error);
void qemu_command(const struct machine *machine, struct buffer *arguments,
                  struct buffer *environment);

/* In the keeper. */
int qemu_save_memory(const struct vmm *vmm, struct error *error);
