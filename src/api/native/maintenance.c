/* Host maintenance: its state, its beginning and its end. For admins. */
#include "api/common/call.h"
#include "api/native/routes.h"

static int get_maintenance(struct call *call, UNUSED struct error *error)
{
    static const char *const names[] = {
        [MAINTENANCE_OFF] = "off",
        [MAINTENANCE_SUSPENDING] = "suspending",
        [MAINTENANCE_ON] = "on",
        [MAINTENANCE_WAKING] = "waking",
    };
    const struct maintenance *maintenance = &call->core->maintenance;
    struct maintenance_status status = maintenance_status(call->core);

    // clang-format off
    return call_reply(call, 200, json_pack("{ss so so so sO}",
                                           "state", names[status.state],
                                           "began_at", json_time(maintenance->began_ms),
                                           "live", json_unsigned(status.live),
                                           "returning", json_unsigned(status.returning),
                                           "failures", maintenance->failures));
    // clang-format on
}

static int begin_maintenance(struct call *call, struct error *error)
{
    if (maintenance_begin(call->core, error) < 0)
        return -1;
    call_audit(call, "maintenance.begin", NULL, json_object());
    return get_maintenance(call, error);
}

static int end_maintenance(struct call *call, struct error *error)
{
    if (maintenance_end(call->core, error) < 0)
        return -1;
    call_audit(call, "maintenance.end", NULL, json_object());
    return get_maintenance(call, error);
}

const struct route maintenance_routes[] = {
    {"GET", "/v1/maintenance", get_maintenance, BODY_UNREAD, ACCESS_ADMIN},
    {"PUT", "/v1/maintenance", begin_maintenance, BODY_UNREAD, ACCESS_ADMIN},
    {"DELETE", "/v1/maintenance", end_maintenance, BODY_UNREAD, ACCESS_ADMIN},
    {0},
};
