/* The native routes, as one table for each file of handlers. Each is described in openapi/. */
#pragma once

#include "api/common/route.h"

#define PROXY_SEGMENT "/proxy"
#define PROXY_ROUTE "/v1/sessions/{session_id}" PROXY_SEGMENT "*"

extern const struct route action_routes[];
extern const struct route audit_routes[];
extern const struct route automation_routes[];
extern const struct route build_routes[];
extern const struct route discovery_routes[];
extern const struct route file_change_routes[];
extern const struct route file_routes[];
extern const struct route key_routes[];
extern const struct route maintenance_routes[];
extern const struct route metrics_routes[];
extern const struct route network_policy_routes[];
extern const struct route operation_routes[];
extern const struct route pool_routes[];
extern const struct route port_routes[];
extern const struct route process_routes[];
extern const struct route sandbox_routes[];
extern const struct route secret_routes[];
extern const struct route session_routes[];
extern const struct route snapshot_routes[];
extern const struct route stream_routes[];
extern const struct route template_routes[];
extern const struct route tenant_routes[];
extern const struct route upload_routes[];
extern const struct route usage_routes[];

/* All of the above, then NULL. */
extern const struct route *const route_tables[];
