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
char *egress_part_socket(const struct sandbox *sandbox, enum egress_part part);
/* Sets `cause` to what it said last, or else to the fact that it has ended. */
void egress_part_explain_end(const struct sandbox *sandbox, enum egress_part part,
                             struct error *cause);

/* No earlier one is left. It can be connected to at once. `on_launched` comes if this succeeds. */
int egress_part_launch(struct sandbox *sandbox, enum egress_part part, int *peer,
                       launcher_callback *on_launched, void *context, struct error *error);
/* Whether the sandbox's gateway was started with those tools. */
bool egress_part_uses(const struct sandbox *sandbox, const char *pinned_directory);

json_t *egress_part_configuration(struct sandbox *sandbox, enum egress_part part,
                                  struct error *error);
