/* Reading the rules that set headers: credential rules, and header rules. For policy.c. */
#pragma once

#include "proto/policy_element.h"

int policy_read_headers(const struct element *root, struct policy *policy, struct error *error);
