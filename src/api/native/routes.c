#include "api/native/routes.h"

// clang-format off
const struct route *const route_tables[] = {
    sandbox_routes,
    operation_routes,
    network_policy_routes,
    session_routes,
    stream_routes,
    port_routes,
    process_routes,
    usage_routes,
    file_routes,
    file_change_routes,
    template_routes,
    pool_routes,
    build_routes,
    upload_routes,
    secret_routes,
    action_routes,
    automation_routes,
    snapshot_routes,
    audit_routes,
    key_routes,
    tenant_routes,
    maintenance_routes,
    metrics_routes,
    discovery_routes,
    NULL,
};
// clang-format on
