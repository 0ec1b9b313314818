/* Tenants and their quotas. Names come straight from clients and are checked here. */
#pragma once

#include "core/core.h"
#include "store/tenants.h"

/* Fails with ERROR_INVALID. */
int tenant_check_name(const char *name, struct error *error);

/* The tenant's own limits, and the server's default for each that it does not set. */
int tenant_quota(struct core *core, const char *tenant, struct quota *quota, struct error *error);
struct quota tenant_effective_quota(const struct core *core, const struct tenant_limits *limits);
/* What a tenant's sandboxes, saved states and releases add up to, or with NULL everyone's. */
struct quota tenant_usage(struct core *core, const char *tenant);
/* With what it is charged for the bases that it needs and no tag keeps. */
struct quota tenant_full_usage(struct core *core, const char *tenant);

/* Fails with ERROR_NOT_FOUND. */
int tenant_get(struct core *core, const char *name, struct tenant_record *record,
               struct error *error);
/* Makes the tenant if it is new. Sandboxes that exist are not affected. */
int tenant_set_limits(struct core *core, const char *name, const struct tenant_limits *limits,
                      struct error *error);
