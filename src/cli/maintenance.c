/* `airlock maintenance`: begins or ends it and waits for the sandboxes, or says where it stands. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/print.h"

#define MAINTENANCE_PATH "/v1/maintenance"
#define POLL_INTERVAL_MS 200

static bool has_state(const json_t *status, const char *state)
{
    return text_equal(reply_text(status, "state"), state);
}

static void print_status(const json_t *status, const struct arguments *arguments)
{
    static const struct column columns[] = {
        {"STATE", "state"}, {"BEGAN", "began_at"}, {"LIVE", "live"}, {"RETURNING", "returning"}};
    size_t index;
    json_t *failure;

    print_record(status, columns, ARRAY_SIZE(columns), arguments);
    if (arguments->wants_json)
        return;
    json_array_foreach (json_object_get(status, "failures"), index, failure)
        print_complaint("%s: %s", reply_text(failure, "sandbox_id"),
                        reply_text(failure, "message"));
}

/* Prints and returns the status, once its state is no longer `passing`. */
static json_t *ask(struct client *client, const struct arguments *arguments, const char *method,
                   const char *passing, struct error *error)
{
    AUTO_JSON json_t *status = NULL;

    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        client_send(client, &(struct request){method, MAINTENANCE_PATH}, &status, error) < 0)
        return NULL;
    while (passing && has_state(status, passing)) {
        json_decref(status);
        status = NULL;
        interrupt_wait(POLL_INTERVAL_MS);
        if (client_send(client, &(struct request){"GET", MAINTENANCE_PATH}, &status, error) < 0)
            return NULL;
    }
    print_status(status, arguments);
    return json_incref(status);
}

int command_maintenance_status(struct client *client, const struct arguments *arguments,
                               struct error *error)
{
    AUTO_JSON json_t *status = ask(client, arguments, "GET", NULL, error);

    return status ? 0 : -1;
}

int command_maintenance_begin(struct client *client, const struct arguments *arguments,
                              struct error *error)
{
    AUTO_JSON json_t *status = ask(client, arguments, "PUT", "suspending", error);

    if (!status)
        return -1;
    if (!has_state(status, "on"))
        return FAIL(error, ERROR_CONFLICT, "maintenance was ended meanwhile");
    if (reply_number(status, "live") > 0)
        return FAIL(error, ERROR_CONFLICT,
                    "some sandboxes are not suspended; run this again to try them once more");
    return 0;
}

int command_maintenance_end(struct client *client, const struct arguments *arguments,
                            struct error *error)
{
    AUTO_JSON json_t *status = ask(client, arguments, "DELETE", "waking", error);

    if (!status)
        return -1;
    if (!has_state(status, "off"))
        return FAIL(error, ERROR_CONFLICT, "maintenance was begun again meanwhile");
    if (json_array_size(json_object_get(status, "failures")) > 0)
        return FAIL(error, ERROR_CONFLICT, "some sandboxes could not be woken, and stay suspended");
    return 0;
}
