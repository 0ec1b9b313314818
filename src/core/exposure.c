#include "core/exposure.h"

#include "base/clock.h"

static int check_room(const struct sandbox *sandbox, bool is_open, struct error *error)
{
    int limit = is_open ? EXPOSURES_OPEN_MAX : EXPOSURES_CLOSED_MAX;
    int count = store_count_exposures(sandbox->core->store, sandbox->record.id, is_open, error);

    if (count >= limit)
        return FAIL(error, ERROR_CONFLICT, "the sandbox has %d %s ports already", limit,
                    is_open ? "open" : "closed");
    return count;
}

static int put(const struct sandbox *sandbox, struct exposure_record *record,
               const struct idempotency *idempotency, struct error *error)
{
    struct store *store = sandbox->core->store;
    const char *id = sandbox->record.id;
    struct exposure_record earlier;

    int found = store_get_exposure(store, id, record->port, &earlier, error);
    if (found < 0)
        return -1;
    if ((!found || earlier.is_open != record->is_open) &&
        check_room(sandbox, record->is_open, error) < 0)
        return -1;
    record->updated_ms = clock_wall_ms();
    record->created_ms = found ? earlier.created_ms : record->updated_ms;
    if (store_put_exposure(store, id, record, error) < 0)
        return -1;
    return store_put_idempotent(store, idempotency, id, IDEMPOTENCY_LIFETIME_MS, error);
}

int exposure_set(struct sandbox *sandbox, struct exposure_record *record,
                 const struct idempotency *idempotency, struct error *error)
{
    struct store *store = sandbox->core->store;

    /* A suspended sandbox outlives the host, and its port must not come back open. */
    if (store_begin(store, SURVIVES_POWER_CUT, error) < 0 ||
        store_end(store, put(sandbox, record, idempotency, error), error) < 0)
        return -1;
    if (!record->is_open || !record->is_public)
        ports_withdraw(sandbox, record->port, PORT_BY_ANYONE);
    if (!record->is_open)
        ports_withdraw(sandbox, record->port, PORT_BY_TOKEN);
    return 0;
}

int exposure_admit(const struct sandbox *sandbox, const struct port_request *request,
                   bool is_public, struct error *error)
{
    struct exposure_record record = {.is_open = true, .is_public = is_public};

    if (store_get_exposure(sandbox->core->store, sandbox->record.id, request->port, &record,
                           error) < 0)
        return -1;
    if (request->authority == PORT_BY_ANYONE && !record.is_public)
        return FAIL(error, ERROR_FORBIDDEN, "port %u of the sandbox is not public", request->port);
    return record.is_open ? 0 : port_fail_as_not_open(request->port, error);
}
