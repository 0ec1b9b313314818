/* Reading the selectors of a policy's document: what a rule applies to. For policy*.c. */
#pragma once

#include "proto/policy_element.h"

#define HOST_MEMBERS "domain", "wildcard_domain", "ip", "cidr"

/* Each item of `list` may have only these `members`. */
int selectors_read(const struct element *list, const char *const *members,
                   struct selectors *selectors, json_t *normal, struct error *error);

/* The parts of one. */
int selector_read_name(const struct element *element, bool is_wildcard, struct selector *selector,
                       json_t *normal, struct error *error);
int selector_read_host(const struct element *object, struct selector *selector, json_t *normal,
                       struct error *error);
int selector_read_methods(const struct element *list, struct selector *selector, json_t *normal,
                          struct error *error);
int selector_read_path_prefix(const struct element *object, struct selector *selector,
                              json_t *normal, struct error *error);
