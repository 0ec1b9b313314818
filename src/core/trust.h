/* Which certificates are trusted: by guests, the installation's root; by gateways, the host's. */
#pragma once

#include "base/json.h"
#include "core/bundle.h"

#define GUEST_FILES_COUNT 6
#define GUEST_RESOLVER_PATH "/etc/resolv.conf"

struct guest_file {
    char path[64];
    const char *content;
    bool append;
};

/* What a template gets before its snapshot, since running programs keep the roots that they have.
 */
void trust_guest_files(const char *root_pem, struct guest_file files[GUEST_FILES_COUNT]);
/* Points programs that carry roots of their own at the guest's, unless `env` says otherwise. */
void trust_guest_variables(json_t *env);

/* These add files that make the bundle's directory a CApath. */
int trust_add_host_roots(struct bundle *bundle, struct error *error);
int trust_add_roots_from(struct bundle *bundle, const char *pem_path, struct error *error);
