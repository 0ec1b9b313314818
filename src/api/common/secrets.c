#include "api/common/secrets.h"

#include "base/memory.h"
#include "core/egress.h"

void call_audit_secret(struct call *call, const char *action, const struct secret_record *secret)
{
    call_audit(call, action, NULL,
               json_pack("{ss ss}", "target", secret->id, "secret", secret->name));
}

struct pending_reply {
    struct egress_refresh refresh;
    struct call *call;
    json_t *body;
};

static int reply_changed(struct call *call, json_t *body)
{
    return call_reply(call, body ? 200 : 204, body);
}

static void on_in_force(struct egress_refresh *refresh)
{
    struct pending_reply *pending = CONTAINER_OF(refresh, struct pending_reply, refresh);

    reply_changed(pending->call, TAKE(pending->body));
}

static void end_pending(void *context)
{
    struct pending_reply *pending = context;

    egress_refresh_cancel(&pending->refresh);
    json_decref(pending->body);
    free(pending);
}

int call_reply_when_in_force(struct call *call, json_t *body)
{
    static const struct call_watcher watcher = {.on_close = end_pending};
    struct pending_reply *pending = NEW(struct pending_reply);

    *pending = (struct pending_reply){{.on_done = on_in_force}, call, body};
    call_watch(call, &watcher, pending);
    if (!egress_refresh_tenant(call->core, call->tenant, &pending->refresh))
        on_in_force(&pending->refresh);
    return 0;
}
