/* A policy as it is held: written by policy*.c, and read by verdict.c. */
#pragma once

#include "proto/policy.h"

/* Text and arrays belong to the policy's document. NULL stands for "any". */
struct selector {
    const char *pattern; /* or NULL, and then `range` applies */
    struct cidr range;
    const json_t *ports;
    const json_t *methods;
    const char *path_prefix;
};

struct selectors {
    struct selector *items;
    size_t count;
};

struct credential_rule {
    struct selector destination;
    uint16_t port;
    struct policy_binding *bindings;
    size_t binding_count;
};

struct header_rule {
    char id[sizeof("header_rules[000]")];
    struct selector destination;
    struct policy_binding *bindings;
    size_t binding_count;
};

struct policy {
    json_t *document; /* in normal form */
    bool allows_by_default;
    bool allow_wins;
    bool intercepts_tls;
    struct selectors allow;
    struct selectors deny;
    struct selectors exemptions;
    struct credential_rule *credential_rules;
    size_t credential_rule_count;
    struct header_rule *header_rules;
    size_t header_rule_count;
    struct policy *ceiling; /* or NULL */
};
