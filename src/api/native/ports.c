/* Exposures: who may reach a port by its host name or by the routing headers. */
#include "api/common/call.h"
#include "api/common/fields.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/exposure.h"

#define EXPOSURES_MAX (EXPOSURES_OPEN_MAX + EXPOSURES_CLOSED_MAX)

/* By `is_public`. */
static const char *const visibilities[] = {"private", "public", NULL};

/* There is no bridge to set up, so an exposure is applied as soon as it is stored. */
static json_t *exposure_to_json(const struct call *call, const struct sandbox *sandbox,
                                const struct exposure_record *record)
{
    AUTO_FREE char *domain = call_domain(call);
    char id[ID_DIGITS + 1];

    id_digits(sandbox->record.id, id);
    json_t *host = json_sprintf("%u-%s.%s", record->port, id, domain);
    return json_pack("{si ss ss so ss ss sn sn sn sn so so}", "port", record->port, "protocol",
                     port_protocol_names[record->protocol], "visibility",
                     visibilities[record->is_public], "host", host, "desired_state",
                     record->is_open ? "open" : "closed", "apply_state", "applied", "last_error",
                     "last_bridge_status", "last_applied_bridge_generation", "last_observed_at",
                     "created_at", json_time(record->created_ms), "updated_at",
                     json_time(record->updated_ms));
}

static int list_exposures(struct call *call, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox)
        return -1;

    AUTO_FREE struct exposure_record *records = xzalloc(EXPOSURES_MAX * sizeof(*records));
    int count =
        store_list_exposures(call->core->store, sandbox->record.id, EXPOSURES_MAX, records, error);
    if (count < 0)
        return -1;

    json_t *exposures = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(exposures, exposure_to_json(call, sandbox, &records[i]));
    return call_reply(call, 200, json_pack("{so}", "exposures", exposures));
}

static int read_exposure(const struct call *call, struct exposure_record *record,
                         struct error *error)
{
    int protocol = PORT_PROTOCOL_TCP;
    int is_public = false;
    uint64_t port;

    if (!text_parse_number(span_of_text(call_parameter(call, "port")), UINT16_MAX, &port) ||
        port == 0)
        return FAIL(error, ERROR_INVALID, "the port must be a number from 1 to 65535");
    if (field_choice(call->body, "protocol", port_protocol_names, &protocol, error) < 0 ||
        (record->is_open &&
         field_choice(call->body, "visibility", visibilities, &is_public, error) < 0))
        return -1;
    record->port = (uint16_t)port;
    record->protocol = protocol;
    record->is_public = is_public;
    return 0;
}

static int apply(struct call *call, struct sandbox *sandbox, struct exposure_record *record,
                 struct error *error)
{
    if (exposure_set(sandbox, record, call->idempotency, error) < 0)
        return -1;
    call_audit(call, record->is_open ? "port.open" : "port.close", sandbox->record.id,
               json_pack("{ss si ss}", "target", sandbox->record.id, "port", record->port,
                         "visibility", visibilities[record->is_public]));
    return 0;
}

/* A replay reports the present state: repeating an old `open` must not undo a later `close`. */
static int set_exposure(struct call *call, bool is_open, struct error *error)
{
    struct exposure_record record = {.is_open = is_open};
    char earlier[ID_SIZE];

    struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox || read_exposure(call, &record, error) < 0)
        return -1;

    int result = call_find_replay(call, earlier, error);
    if (result > 0)
        result =
            store_get_exposure(call->core->store, sandbox->record.id, record.port, &record, error);
    else if (result == 0)
        result = apply(call, sandbox, &record, error);
    if (result < 0)
        return -1;
    return call_reply(call, 200,
                      json_pack("{so}", "exposure", exposure_to_json(call, sandbox, &record)));
}

static int open_port(struct call *call, struct error *error)
{
    return set_exposure(call, true, error);
}

static int close_port(struct call *call, struct error *error)
{
    return set_exposure(call, false, error);
}

const struct route port_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/ports", list_exposures},
    {"POST", "/v1/sandboxes/{sandbox_id}/ports/{port}/open", open_port, BODY_JSON_OPTIONAL},
    {"POST", "/v1/sandboxes/{sandbox_id}/ports/{port}/close", close_port, BODY_JSON_OPTIONAL},
    {0},
};
