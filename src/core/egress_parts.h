/* A gateway and a dialer, taken one at a time: how each is started, and what it is told. */
#pragma once

#include "core/launcher.h"
#include "core/sandbox.h"

enum egress_part {
    PART_DIALER,
    PART_GATEWAY,
    PART_COUNT,
};

const char *egress_part_name(enum egress_part part);
/* The caller frees it. */
char *egress_part_socket(const char *vm_id, enum egress_part part);
/* Sets `cause` to what it said last, or else to the fact that it has ended. */
void egress_part_explain_end(const char *vm_id, enum egress_part part, struct error *cause);

/*
 * No earlier ones are left. They can be connected to at once. Even a failure may add to `calls`,
 * which is how often `on_launched` is to come.
 */
int egress_parts_launch(struct core *core, const char *vm_id, launcher_callback *on_launched,
                        void *context, unsigned *calls, struct error *error);
/* Whether the VM's gateway was started with those tools. */
bool egress_part_uses(const char *vm_id, const char *pinned_directory);
/* It changes when the host's resolv.conf or hosts is replaced, which a running dialer misses. */
uint64_t egress_host_files(void);

json_t *egress_part_configuration(struct sandbox *sandbox, enum egress_part part,
                                  struct error *error);
