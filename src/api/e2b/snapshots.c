/*
 * E2B's snapshots are the checkpoints that outlive their sandboxes. A name stands for the newest
 * that has it; the older ones keep their ids.
 */
#include "api/e2b/snapshots.h"

#include "api/common/fields.h"
#include "api/e2b/control.h"
#include "api/e2b/members.h"
#include "api/e2b/templates.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/snapshot.h"
#include "core/template.h"

#define DEFAULT_TAG ":default"

static char *without_default_tag(const char *name)
{
    const char *tag = strchr(name, ':');

    return tag && text_equal(tag, DEFAULT_TAG) ? xstrndup(name, (size_t)(tag - name))
                                               : xstrdup(name);
}

/* JavaScript escapes the colon before a tag, and Python does not. */
static char *name_in_path(const struct call *call)
{
    const char *name = call_parameter(call, "name");
    AUTO_FREE char *whole = strchr(call->route->path, ':')
                                ? xprintf("%s:%s", name, call_parameter(call, "tag"))
                                : xstrdup(name);

    return without_default_tag(whole);
}

static bool is_visible(const struct call *call, const struct snapshot_record *record)
{
    return record->tier == SNAPSHOT_LASTING && text_equal(record->tenant, call->tenant);
}

static bool answers_to(const struct snapshot_record *record, const char *name)
{
    return text_equal(record->id, name) || (record->name && text_equal(record->name, name));
}

static struct snapshot *find(const struct call *call, const char *name)
{
    struct snapshot *newest = NULL;

    LIST_EACH (snapshot, &call->core->snapshots, struct snapshot, node) {
        if (is_visible(call, &snapshot->record) && answers_to(&snapshot->record, name))
            newest = snapshot;
    }
    return newest;
}

bool e2b_snapshot_has_name(const struct call *call, const char *name)
{
    AUTO_FREE char *plain = without_default_tag(name);

    return find(call, plain) != NULL;
}

char *e2b_template_reference(const struct call *call, const char *name)
{
    AUTO_FREE char *plain = without_default_tag(name);
    const struct snapshot *snapshot = find(call, plain);
    char *special = snapshot ? xstrdup(snapshot->record.id) : e2b_resolve_build_tag(call, plain);

    return special ? special : TAKE(plain);
}

static json_t *describe(const struct call *call, const struct snapshot *snapshot)
{
    const char *name = snapshot->record.name;
    json_t *names = json_array();

    if (name && find(call, name) == snapshot)
        json_array_append_new(names,
                              json_sprintf("%s%s", name, strchr(name, ':') ? "" : DEFAULT_TAG));
    return json_pack("{ss so}", "snapshotID", snapshot->record.id, "names", names);
}

static int reply_taken(struct call *call, const struct operation_record *operation,
                       struct error *error)
{
    char id[ID_SIZE];

    operation_snapshot_id(operation, id);
    const struct snapshot *snapshot = snapshot_find(call->core, call->tenant, id, error);
    return snapshot ? call_reply(call, 201, describe(call, snapshot)) : -1;
}

static int read_name(const struct call *call, char name[SNAPSHOT_NAME_SIZE], struct error *error)
{
    const char *text = "";

    if (field_text(call->body, "name", 0, SNAPSHOT_NAME_SIZE - 1, &text, error) < 0)
        return -1;
    if (*text && (!template_reference_is_valid(text) || strchr(text, '@') ||
                  text_after(text, SNAPSHOT_ID_PREFIX)))
        return FAIL_FIELD(error, ERROR_INVALID, "name",
                          "must be NAME or NAME:TAG, of letters, digits and \"._-\", and not begin "
                          "with " SNAPSHOT_ID_PREFIX);

    AUTO_FREE char *plain = without_default_tag(text);
    if (template_name_is_built_in(plain))
        return FAIL_FIELD(error, ERROR_INVALID, "name", "is that of a built-in template");
    if (template_resolve(call->core, call->tenant, plain, &(struct error){0}))
        return FAIL_FIELD(error, ERROR_INVALID, "name", "is that of a template");
    text_copy(name, SNAPSHOT_NAME_SIZE, plain);
    return 0;
}

static int take_snapshot(struct call *call, struct error *error)
{
    struct sandbox *sandbox = e2b_sandbox(call, error);
    struct operation_arguments arguments = {.is_lasting = true};
    struct operation_record operation;
    bool keeps_memory = true;

    if (!sandbox ||
        e2b_check_members(call->body, "a snapshot", MEMBERS("name", "memory"), error) < 0 ||
        field_boolean(call->body, "memory", &keeps_memory, error) < 0 ||
        read_name(call, arguments.snapshot, error) < 0)
        return -1;
    if (!keeps_memory)
        return FAIL(error, ERROR_INVALID, "Airlock does not support a snapshot without `memory`");
    if (sandbox_act(sandbox, OPERATION_CHECKPOINT, &arguments, NULL, &operation, error) < 0)
        return -1;
    return e2b_await(call, &operation, reply_taken, error);
}

static int list_snapshots(struct call *call, struct error *error)
{
    const struct list *head = &call->core->snapshots;
    const char *source = call_query(call, "sandboxID");
    const char *name = call_query(call, "name");
    AUTO_FREE char *plain = name && *name ? without_default_tag(name) : NULL;
    AUTO_JSON json_t *items = json_array();
    char source_id[ID_SIZE];
    struct e2b_page page;
    int64_t last = INT64_MAX;

    if (e2b_check_filters(http_request_target(call->exchange),
                          MEMBERS("sandboxID", "name", "limit", "nextToken"), error) < 0 ||
        e2b_page_read(call, &page, error) < 0 || e2b_page_ordinal(&page, &last, error) < 0)
        return -1;
    if (source && !e2b_id_parse(source, SANDBOX_ID_PREFIX, source_id))
        return e2b_page_reply(call, TAKE(items), NULL);

    for (const struct list *node = head->previous; node != head; node = node->previous) {
        const struct snapshot *snapshot = CONTAINER_OF(node, struct snapshot, node);
        const struct snapshot_record *record = &snapshot->record;

        if (!is_visible(call, record) || record->ordinal >= last ||
            (source && !text_equal(record->sandbox_id, source_id)) ||
            (plain && !answers_to(record, plain)))
            continue;
        if (json_array_size(items) == (size_t)page.limit)
            return e2b_page_reply_at(call, TAKE(items), last);
        json_array_append_new(items, describe(call, snapshot));
        last = record->ordinal;
    }
    return e2b_page_reply(call, TAKE(items), NULL);
}

static int delete_template(struct call *call, const char *name, struct error *error)
{
    struct template *template = template_find(call->core, call->tenant, name, error);

    if (!template)
        return FAIL(error, ERROR_NOT_FOUND, "there is no snapshot or template '%s'", name);
    if (template_delete(template, error) < 0)
        return -1;
    call_audit(call, "template.delete", NULL, json_pack("{ss}", "target", name));
    return call_reply(call, 204, NULL);
}

/* By a name, it deletes all that have had it. */
static int delete_snapshots(struct call *call, struct error *error)
{
    AUTO_FREE char *name = name_in_path(call);
    struct snapshot *snapshot = find(call, name);

    if (!snapshot && template_name_is_built_in(name))
        return FAIL(error, ERROR_FORBIDDEN, "the template '%s' is built in", name);
    if (!snapshot)
        return delete_template(call, name, error);
    for (; snapshot; snapshot = find(call, name)) {
        AUTO_JSON json_t *details = json_pack("{ss}", "target", snapshot->record.id);

        if (snapshot_delete(call->core, snapshot, error) < 0)
            return -1;
        call_audit(call, "snapshot.delete", NULL, TAKE(details));
    }
    return call_reply(call, 204, NULL);
}

static int look_up_template(struct call *call, struct error *error)
{
    AUTO_FREE char *name = name_in_path(call);
    const struct snapshot *snapshot = find(call, name);
    const struct release *release = template_resolve(call->core, call->tenant, name, error);

    if (!snapshot && !release)
        return FAIL(error, ERROR_NOT_FOUND, "there is no template '%s'", name);
    return call_reply(call, 200,
                      json_pack("{ss sb}", "templateID",
                                snapshot ? snapshot->record.id : release->name, "public",
                                !snapshot && template_is_built_in(release->template)));
}

const struct route e2b_snapshot_routes[] = {
    {"POST", "/sandboxes/{sandbox_id}/snapshots", take_snapshot, BODY_JSON_OPTIONAL},
    {"GET", "/snapshots", list_snapshots},
    {"GET", "/templates/aliases/{name}", look_up_template},
    {"GET", "/templates/aliases/{name}:{tag}", look_up_template},
    {"DELETE", "/templates/{name}", delete_snapshots},
    {"DELETE", "/templates/{name}:{tag}", delete_snapshots},
    {0},
};
