/* The tools that make, save, copy and delete sandboxes. */
#include "api/mcp/tools.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/fork.h"
#include "core/operation.h"

/* A forgotten sandbox gives its memory back long before it is deleted. */
#define SUSPEND_AFTER_S 600
#define CHECKPOINT_NAME_MAX 64
/* Not a name, by which a model could pass its sandbox off as another in the operator's commands. */
#define NOTE_KEY "airlock.mcp.note"
#define NOTE_LENGTH_MAX 200

/* Operations. */

typedef void continuation(struct task *task, const struct operation_record *operation);

struct wait {
    struct task *task;
    continuation *then;
    struct operation_waiter waiter;
};

static void on_complete(struct operation_waiter *waiter, const struct operation_record *operation)
{
    const struct wait *wait = CONTAINER_OF(waiter, struct wait, waiter);
    struct error error;

    if (operation->state == OPERATION_SUCCEEDED) {
        wait->then(wait->task, operation);
        return;
    }
    error_set(&error, operation->error_code, "%s", operation->error_message);
    task_fail(wait->task, &error);
}

static void release_wait(void *work)
{
    struct wait *wait = work;

    operation_cancel_wait(&wait->waiter);
    free(wait);
}

static int await(struct task *task, const struct operation_record *operation, continuation *then)
{
    struct wait *wait = NEW(struct wait);

    call_audit_operation(task->call, operation);
    *wait = (struct wait){task, then, .waiter.on_complete = on_complete};
    task->work = wait;
    task->release_work = release_wait;
    if (!operation_wait(task->call->core, operation, &wait->waiter))
        on_complete(&wait->waiter, operation);
    return 0;
}

static int act(struct task *task, enum operation_kind kind,
               const struct operation_arguments *arguments, continuation *then, struct error *error)
{
    struct sandbox *sandbox = task_sandbox(task, error);
    /* To the core, these two are no use that would put off a deletion. */
    bool is_use = kind == OPERATION_CHECKPOINT || kind == OPERATION_FORK;
    struct operation_record operation;

    if (!sandbox || (is_use && sandbox_use(sandbox, ACTIVITY_ACCESS, error) < 0) ||
        sandbox_act(sandbox, kind, arguments, NULL, &operation, error) < 0)
        return -1;
    return await(task, &operation, then);
}

static bool is_kept(const struct task *task, const struct sandbox *sandbox)
{
    return task_owns(task, sandbox) && sandbox_destination(sandbox) != SANDBOX_DELETED;
}

static int check_room(const struct task *task, uint32_t wanted, struct error *error)
{
    uint32_t count = 0;

    LIST_EACH (sandbox, &task->call->core->sandboxes, struct sandbox, node) {
        if (task_owns(task, sandbox))
            count += is_kept(task, sandbox) + fork_expected_children(sandbox);
    }
    if (count + wanted <= task->profile.max_sandboxes)
        return 0;
    return FAIL(error, ERROR_QUOTA,
                "you may have %u sandboxes, and have %u; see list_sandboxes and delete_sandbox",
                task->profile.max_sandboxes, count);
}

/* Tools. */

static void on_created(struct task *task, const struct operation_record *operation)
{
    task_reply_object(task, json_pack("{ss}", "sandbox_id", operation->sandbox_id));
}

static int create_sandbox(struct task *task, struct error *error)
{
    const struct profile *profile = &task->profile;
    AUTO_JSON json_t *metadata =
        json_pack("{ss ss*}", LABEL_KEY, task->label, NOTE_KEY, task_text(task, "note", NULL));
    const struct idle_rules idle = {
        .wakes_on[ACTIVITY_ACCESS] = true,
        .after_s[ACTIVITY_ACCESS][IDLE_DELETE] = profile->idle_timeout_s,
        .after_s[ACTIVITY_GUEST][IDLE_SUSPEND] = SUSPEND_AFTER_S,
    };
    const struct sandbox_request request = {
        .tenant = task->call->tenant,
        .template_reference = profile->template_reference,
        .env = profile->env,
        .metadata = metadata,
        .shape = profile->shape,
        .network_policy = profile->network_policy,
        .secrets = profile->secrets,
        .idle = &idle,
    };
    struct operation_record operation;

    if (check_room(task, 1, error) < 0 ||
        sandbox_create(task->call->core, &request, NULL, &operation, error) < 0)
        return -1;
    return await(task, &operation, on_created);
}

static json_t *describe(const struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;

    return json_pack("{ss ss* ss so}", "sandbox_id", record->id, "note",
                     json_string_value(json_object_get(record->metadata, NOTE_KEY)), "state",
                     sandbox_state_name(sandbox_state(sandbox)), "created_at",
                     json_time(record->created_ms));
}

static int list_sandboxes(struct task *task, UNUSED struct error *error)
{
    json_t *sandboxes = json_array();

    LIST_EACH (sandbox, &task->call->core->sandboxes, struct sandbox, node) {
        if (is_kept(task, sandbox))
            json_array_append_new(sandboxes, describe(sandbox));
    }
    task_reply_object(task, json_pack("{so}", "sandboxes", sandboxes));
    return 0;
}

static void on_checkpoint(struct task *task, const struct operation_record *operation)
{
    char id[ID_SIZE];

    operation_snapshot_id(operation, id);
    task_reply_object(task, json_pack("{ss}", "checkpoint_id", id));
}

static int checkpoint_sandbox(struct task *task, struct error *error)
{
    struct operation_arguments arguments = {0};

    text_copy(arguments.snapshot, sizeof(arguments.snapshot), task_text(task, "name", ""));
    return act(task, OPERATION_CHECKPOINT, &arguments, on_checkpoint, error);
}

static void on_rolled_back(struct task *task, const struct operation_record *operation)
{
    task_reply_text(task, "Rolled %s back.", operation->sandbox_id);
}

static int rollback_sandbox(struct task *task, struct error *error)
{
    struct operation_arguments arguments = {.restarts = true};

    text_copy(arguments.snapshot, sizeof(arguments.snapshot), task_text(task, "checkpoint", ""));
    return act(task, OPERATION_ROLLBACK, &arguments, on_rolled_back, error);
}

static void on_forked(struct task *task, const struct operation_record *operation)
{
    json_t *ids = json_array();
    char id[ID_SIZE];

    for (uint32_t i = 0; i < operation->arguments.count; i++) {
        operation_child_id(operation, i, id);
        json_array_append_new(ids, json_string(id));
    }
    task_reply_object(task, json_pack("{so}", "sandbox_ids", ids));
}

static int fork_sandbox(struct task *task, struct error *error)
{
    const struct operation_arguments arguments = {.count = (uint32_t)task_integer(task, "count")};

    if (check_room(task, arguments.count, error) < 0)
        return -1;
    return act(task, OPERATION_FORK, &arguments, on_forked, error);
}

static void on_deleted(struct task *task, const struct operation_record *operation)
{
    task_reply_text(task, "Deleted %s.", operation->sandbox_id);
}

static int delete_sandbox(struct task *task, struct error *error)
{
    return act(task, OPERATION_DELETE, NULL, on_deleted, error);
}

const struct tool sandbox_tools[] = {
    {
        "create_sandbox",
        "Create a sandbox",
        create_sandbox,
        "Start a fresh Linux microVM, and get the sandbox_id that the other tools take. Its files "
        "and processes last from call to call, so use one for a whole task.",
        {{"note", "A few words on what it is for, which list_sandboxes shows.", PARAMETER_TEXT,
          .max = NOTE_LENGTH_MAX}},
        .describes_profile = true,
        .effect = TOOL_ADDS,
    },
    {
        "list_sandboxes",
        "List sandboxes",
        list_sandboxes,
        "List the sandboxes that these tools have made, perhaps in other conversations. One that "
        "is suspended wakes when it is used.",
        .effect = TOOL_READS,
    },
    {
        "checkpoint_sandbox",
        "Take a checkpoint",
        checkpoint_sandbox,
        "Save a sandbox's files, memory and running processes, so that rollback_sandbox can return "
        "to this moment. The sandbox runs on.",
        {SANDBOX_PARAMETER,
         {"name", "A name to roll back to.", PARAMETER_TEXT, .max = CHECKPOINT_NAME_MAX}},
        .effect = TOOL_ADDS,
    },
    {
        "rollback_sandbox",
        "Roll back to a checkpoint",
        rollback_sandbox,
        "Return a sandbox to one of its own checkpoints. All that has happened in it since is "
        "lost.",
        {SANDBOX_PARAMETER,
         {"checkpoint", "Its checkpoint_id or its name.", PARAMETER_TEXT, true, 1,
          CHECKPOINT_NAME_MAX}},
        .effect = TOOL_DESTROYS,
    },
    {
        "fork_sandbox",
        "Fork a sandbox",
        fork_sandbox,
        "Make independent copies of a sandbox, with its files, variables and running processes, to "
        "try several things from one starting point. The original runs on.",
        {SANDBOX_PARAMETER,
         {"count", "How many copies.", PARAMETER_INTEGER, .min = 1, FORK_COUNT_MAX, 1}},
        .effect = TOOL_ADDS,
    },
    {
        "delete_sandbox",
        "Delete a sandbox",
        delete_sandbox,
        "Delete a sandbox with its files and checkpoints. Its forks are not affected.",
        {SANDBOX_PARAMETER},
        .effect = TOOL_DESTROYS,
    },
    {0},
};
