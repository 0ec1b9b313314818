#include "api/common/secrets.h"

#include "base/memory.h"
#include "base/text.h"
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

int call_delete_secret(struct call *call, struct secret_record *secret, struct error *error)
{
    if (secret_delete(call->core, secret, error) < 0)
        return -1;
    call_audit_secret(call, "secret.delete", secret);
    return call_reply_when_in_force(call, NULL);
}

json_t *call_list_secrets(const struct call *call, const char *after, int limit,
                          json_t *(*describe)(const struct secret_record *secret),
                          char next[SECRET_NAME_SIZE], struct error *error)
{
    AUTO_FREE struct secret_record *secrets = xzalloc(sizeof(*secrets) * (size_t)(limit + 1));
    int count =
        store_list_secrets(call->core->store, call->tenant, after, limit + 1, secrets, error);
    json_t *items = count < 0 ? NULL : json_array();

    for (int i = 0; i < LESSER(count, limit); i++)
        json_array_append_new(items, describe(&secrets[i]));
    text_copy(next, SECRET_NAME_SIZE, count > limit ? secrets[limit - 1].name : "");
    for (int i = 0; i <= limit; i++)
        secret_record_release(&secrets[i]);
    return items;
}
