/*
 * Sessions, attachments, input, ports and queries, on a real store. The test plays the guest, so it
 * can say what no honest agent would, and it can age records.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/text.h"
#include "core/attachment.h"
#include "core/blueprint.h"
#include "core/file_change.h"
#include "core/input.h"
#include "core/query.h"
#include "store/query.h"

#define STREAMS_MAX (2 * FILE_CHANGES_MAX + PORT_CONNECTIONS_MAX)
#define MESSAGES_MAX 4

// clang-format off
#define OK {MESSAGE_OK}
#define END {MESSAGE_END}
#define DATA(size) {MESSAGE_DATA, .data = {(const uint8_t *)"abc", size}}
#define ENTRY {MESSAGE_ENTRY, .entry = {"/", ""}}
#define PROCESS(size) {MESSAGE_PROCESS, .process = {.strings_size = size}}
#define CHANGE {MESSAGE_CHANGE, .change = {CHANGE_CREATED, "", {"/"}}}
#define STARTED {MESSAGE_STARTED, .started = {7}}
#define OUTPUT(sequence) {MESSAGE_OUTPUT, .output = {sequence}}
#define GAP(after) {MESSAGE_GAP, .gap = {after}}
#define EXITED {MESSAGE_EXITED, .exited = {EXIT_STATUS_EXITED}}
// clang-format on

struct guest_stream {
    enum message_type request;
    const struct guest_handler *handler;
    void *owner;
    bool is_closed;
};

static struct core the_core;
static struct sandbox the_sandbox;
static struct error last_error;

static struct world {
    struct guest_stream streams[STREAMS_MAX];
    size_t stream_count;
    int successes;
    int failures;
    int drains;
    enum attachment_end end;
} world;

/* The parts of the core that lead to a guest. */

int64_t core_next_ordinal(struct core *core)
{
    return ++core->last_ordinal;
}

struct sandbox *sandbox_find(UNUSED struct core *core, UNUSED const char *tenant,
                             UNUSED const char *id, UNUSED struct error *error)
{
    return &the_sandbox;
}

int sandbox_use(UNUSED struct sandbox *sandbox, UNUSED enum activity activity,
                UNUSED struct error *error)
{
    return 0;
}

struct release_config blueprint_config(UNUSED const json_t *json)
{
    return (struct release_config){0};
}

struct guest_stream *sandbox_open_stream(UNUSED struct sandbox *sandbox,
                                         const struct message *request,
                                         const struct guest_handler *handler, void *owner,
                                         UNUSED struct error *error)
{
    CHECK(world.stream_count < STREAMS_MAX);
    world.streams[world.stream_count] = (struct guest_stream){request->type, handler, owner};
    return &world.streams[world.stream_count++];
}

bool guest_stream_send(struct guest_stream *stream, UNUSED const struct message *message)
{
    return !stream->is_closed;
}

bool guest_stream_send_data(struct guest_stream *stream, UNUSED struct span bytes)
{
    return !stream->is_closed;
}

void guest_stream_pause(UNUSED struct guest_stream *stream)
{
}

void guest_stream_resume(UNUSED struct guest_stream *stream)
{
}

void guest_stream_set_timeout(UNUSED struct guest_stream *stream, UNUSED uint64_t timeout_ms)
{
}

void guest_stream_close(struct guest_stream *stream)
{
    if (stream)
        stream->is_closed = true;
}

static struct guest_stream *newest_stream(void)
{
    return &world.streams[world.stream_count - 1];
}

static void say(struct guest_stream *stream, struct message message)
{
    assert_false(stream->is_closed);
    stream->handler->on_message(stream->owner, &message);
}

/* The last of them, and no earlier one, has to end the exchange. */
static void say_all(const struct message messages[MESSAGES_MAX])
{
    for (size_t i = 0; i < MESSAGES_MAX && messages[i].type; i++)
        say(newest_stream(), messages[i]);
    assert_true(newest_stream()->is_closed);
    world.stream_count--;
}

/* The owners. */

static void on_done(UNUSED void *owner, const struct error *failure)
{
    ++*(failure ? &world.failures : &world.successes);
}

static void on_item_done(void *owner, UNUSED const struct input_item *item,
                         const struct error *failure)
{
    on_done(owner, failure);
}

static void on_drain(UNUSED void *owner)
{
    world.drains++;
}

static void on_started(UNUSED void *owner, UNUSED uint32_t pid)
{
}

static void on_output(UNUSED void *owner, UNUSED uint64_t sequence, UNUSED bool is_stderr,
                      UNUSED struct span bytes)
{
}

static void on_gap(UNUSED void *owner, UNUSED uint64_t after)
{
}

static void on_end(UNUSED void *owner, const struct attachment_outcome *outcome)
{
    world.end = outcome->end;
}

static const struct query_handler query_handler = {.on_done = on_done};
static const struct attachment_handler attachment_handler = {on_started, on_output, on_gap, on_end};
static const struct input_handler input_handler = {on_item_done, on_drain};

static int set_up(UNUSED void **state)
{
    static char tenant[] = "tenant";
    static char user[] = "user";

    world = (struct world){0};
    the_core = (struct core){.store = store_open(":memory:", &last_error)};
    the_sandbox = (struct sandbox){{.id = "sbx_1", .tenant = tenant, .user = user}, &the_core};
    sessions_init(&the_core);
    return !the_core.store;
}

static int tear_down(UNUSED void **state)
{
    sessions_release(&the_core);
    store_close(the_core.store);
    return 0;
}

static int try_create(struct session_grant *grant)
{
    AUTO_JSON json_t *arguments = json_pack("[s]", "cat");
    AUTO_JSON json_t *env = json_pack("{ss}", "SECRET", "value");
    struct command command = {arguments, env, .open_stdin = true};

    return session_create(&the_sandbox, SESSION_PROCESS, &command, NULL, grant, &last_error);
}

static struct session_grant create(void)
{
    struct session_grant grant;

    assert_int_equal(try_create(&grant), 0);
    return grant;
}

static struct attachment *attach(const struct session_grant *grant)
{
    struct session_record session;

    assert_int_equal(
        session_authenticate(&the_core, grant->record.id, grant->token, &session, &last_error), 0);
    struct attachment *attachment = attachment_open(
        &the_core, &(struct attachment_request){&session}, &attachment_handler, NULL, &last_error);
    assert_non_null(attachment);
    return attachment;
}

static bool exists(const struct session_grant *grant)
{
    struct session_record session;

    return session_get(&the_sandbox, grant->record.id, &session, &last_error) == 0;
}

static void a_query_takes_only_the_answer_that_it_asked_for(UNUSED void **state)
{
    static const struct {
        enum message_type request;
        bool is_sound;
        struct message replies[MESSAGES_MAX];
    } cases[] = {
        {MESSAGE_FILE_READ, true, {ENTRY, DATA(2), DATA(1), END}},
        {MESSAGE_FILE_READ, false, {ENTRY, DATA(2), DATA(2)}},
        {MESSAGE_FILE_READ, false, {ENTRY, DATA(0)}},
        {MESSAGE_FILE_READ, false, {ENTRY, ENTRY}},
        {MESSAGE_FILE_READ, false, {END}},
        {MESSAGE_FILE_STAT, true, {ENTRY}},
        {MESSAGE_FILE_STAT, false, {OK}},
        {MESSAGE_FILE_WRITE, false, {OK}},    /* before it has all of the content */
        {MESSAGE_FILE_BATCH, false, {ENTRY}}, /* of a file that it was not sent */
        {MESSAGE_FILE_WATCH, false, {CHANGE}},
        {MESSAGE_FILE_WATCH, false, {ENTRY, CHANGE, OK}},
        {MESSAGE_WATCHER_POLL, true, {CHANGE, CHANGE, OK}},
        {MESSAGE_INPUT, false, {OK}},
        {MESSAGE_PROCESSES, false, {ENTRY}},
        {MESSAGE_PROCESSES, true, {PROCESS(3), DATA(3), PROCESS(0), OK}},
        {MESSAGE_PROCESSES, false, {PROCESS(3), DATA(2), OK}},
        {MESSAGE_PROCESSES, false, {PROCESS(3), DATA(2), DATA(2)}},
        {MESSAGE_PROCESSES, false, {PROCESS(3), DATA(0)}},
        {MESSAGE_PROCESSES, false, {PROCESS(3), DATA(3), DATA(1)}},
        {MESSAGE_GET_PROCESS, true, {PROCESS(3), DATA(1), DATA(2)}},
        {MESSAGE_FILE_STAT, false, {PROCESS(1), DATA(1)}},
        {MESSAGE_GET_USAGE, false, {EXITED}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct message request = {cases[i].request, .file.length = 3};

        world = (struct world){0};
        assert_non_null(query_start(&the_sandbox, &request, &query_handler, NULL, &last_error));
        say_all(cases[i].replies);
        assert_int_equal(world.successes, cases[i].is_sound);
        assert_int_equal(world.failures, !cases[i].is_sound);
    }
}

static void an_endless_listing_is_cut_off(UNUSED void **state)
{
    assert_non_null(query_start(&the_sandbox,
                                &(struct message){MESSAGE_FILE_LIST, .file.entries_max = 100},
                                &query_handler, NULL, &last_error));
    for (int i = 0; i <= 100; i++)
        say(newest_stream(), (struct message)ENTRY);
    assert_int_equal(world.failures, 1);
}

static void output_must_come_in_order(UNUSED void **state)
{
    static const struct {
        enum attachment_end end;
        struct message replies[MESSAGES_MAX];
    } cases[] = {
        {ATTACHMENT_EXITED, {STARTED, GAP(5), OUTPUT(6), EXITED}},
        {ATTACHMENT_BROKEN, {OUTPUT(1)}},
        {ATTACHMENT_BROKEN, {EXITED}},
        {ATTACHMENT_BROKEN, {STARTED, STARTED}},
        {ATTACHMENT_BROKEN, {STARTED, OUTPUT(2)}},
        {ATTACHMENT_BROKEN, {STARTED, OUTPUT(1), OUTPUT(1)}},
        {ATTACHMENT_BROKEN, {STARTED, ENTRY}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct session_grant grant = create();

        world.end = ATTACHMENT_REVOKED;
        attach(&grant);
        say_all(cases[i].replies);
        assert_int_equal(world.end, cases[i].end);
    }
}

static void a_stream_that_ends_with_its_sandbox_says_so(UNUSED void **state)
{
    struct session_grant grant = create();
    struct error stopped;

    attach(&grant);
    say(newest_stream(), (struct message)STARTED);
    the_sandbox.record.state = SANDBOX_DELETING;
    error_set(&stopped, ERROR_UNAVAILABLE, "stopped");
    newest_stream()->handler->on_failure(newest_stream()->owner, &stopped);
    assert_int_equal(world.end, ATTACHMENT_SANDBOX_DELETED);
}

/* Attaches until that is refused, each time to another sandbox, and returns how often. */
static int attach_all(const char *tenant)
{
    struct session_record session = create().record;
    const struct attachment_request request = {&session};
    int count = 0;

    session.state = SESSION_OPEN;
    text_copy(session.tenant, sizeof(session.tenant), tenant);
    for (;; count++) {
        id_generate(session.id, PROCESS_ID_PREFIX);
        id_generate(session.sandbox_id, SANDBOX_ID_PREFIX);
        if (!attachment_open(&the_core, &request, &attachment_handler, NULL, &last_error))
            break;
    }
    assert_int_equal(last_error.code, ERROR_BUSY);
    return count;
}

static void one_tenant_cannot_take_every_attachment(UNUSED void **state)
{
    assert_int_equal(attach_all("greedy"), ATTACHMENTS_MAX - ATTACHMENTS_RESERVED);
    assert_int_equal(attach_all("other"), ATTACHMENTS_FEW);
}

static int start_unanswered_change(void)
{
    AUTO_FILE_STEPS struct file_steps steps = {0};
    struct file_waiter waiter;

    file_steps_add(&steps, &(struct message){MESSAGE_FILE_REMOVE});
    if (file_change_start(&the_sandbox, &steps, NULL, &waiter, &last_error) < 0)
        return -1;
    list_remove(&waiter.node);
    return 0;
}

static void one_tenant_cannot_take_every_file_change(UNUSED void **state)
{
    static char other[] = "other";

    for (int i = 0; i < FILE_CHANGES_MAX / 2; i++)
        assert_int_equal(start_unanswered_change(), 0);
    assert_int_equal(start_unanswered_change(), -1);
    the_sandbox.record.tenant = other;
    assert_int_equal(start_unanswered_change(), 0);
}

static void an_unanswered_start_is_repeated_only_while_that_is_safe(UNUSED void **state)
{
    struct session_grant grant = create();

    attachment_close(attach(&grant));
    attachment_close(attach(&grant));
    assert_int_equal(newest_stream()->request, MESSAGE_SPAWN);
    assert_int_equal(
        STORE_RUN(the_core.store, &last_error, "UPDATE sessions SET first_attached_at = 1"), 1);
    attachment_close(attach(&grant));
    assert_int_equal(newest_stream()->request, MESSAGE_ATTACH);
}

static void a_cursor_is_honoured_though_the_start_went_unrecorded(UNUSED void **state)
{
    struct session_grant grant = create();
    struct session_record session;
    struct attachment_request resumption = {&session, .after = 3};

    attachment_close(attach(&grant));
    assert_int_equal(store_get_session(the_core.store, grant.record.id, &session, &last_error), 1);
    attachment_close(
        attachment_open(&the_core, &resumption, &attachment_handler, NULL, &last_error));
    assert_int_equal(newest_stream()->request, MESSAGE_ATTACH);
}

static void a_started_command_is_never_sent_again_and_loses_its_variables(UNUSED void **state)
{
    struct session_grant grant = create();
    AUTO_COMMAND struct command command = {0};

    struct attachment *first = attach(&grant);
    say(newest_stream(), (struct message)STARTED);
    attachment_close(first);
    attach(&grant);
    assert_int_equal(newest_stream()->request, MESSAGE_ATTACH);
    assert_int_equal(
        store_get_command(the_core.store, "sbx_1", grant.record.id, &command, &last_error), 1);
    assert_null(command.env);
}

static void expiry_spares_the_record_of_a_running_process(UNUSED void **state)
{
    struct session_grant unused = create();
    struct session_grant running = create();

    attach(&running);
    say(newest_stream(), (struct message)STARTED);
    assert_int_equal(STORE_RUN(the_core.store, &last_error, "UPDATE sessions SET expires_at = 1"),
                     2);
    struct session_grant recent = create();
    sessions_expire(&the_core);
    assert_false(exists(&unused));
    assert_true(exists(&running) && exists(&recent));
    assert_int_equal(session_renew(&the_core, "tenant", running.record.id, &unused, &last_error),
                     -1);
    assert_true(error_has_reason(&last_error, "session_ended"));
}

static void only_an_ended_session_makes_room(UNUSED void **state)
{
    struct session_grant oldest = create();
    struct session_grant revoked = create();
    struct session_grant extra;

    for (int i = 2; i < SESSIONS_PER_SANDBOX_MAX; i++)
        create();
    assert_int_equal(try_create(&extra), -1);
    assert_int_equal(last_error.code, ERROR_BUSY);
    assert_int_equal(session_revoke(&the_core, &revoked.record, &last_error), 0);
    assert_int_equal(try_create(&extra), 0);
    assert_true(exists(&oldest) && !exists(&revoked));
}

static void large_commands_make_room_among_themselves(UNUSED void **state)
{
    AUTO_FREE char *word = xprintf("%*s", (int)(SESSION_COMMANDS_SIZE_MAX / 64), "");
    AUTO_JSON json_t *arguments = json_pack("[s]", word);
    struct command command = {arguments};
    struct session_grant small = create();
    struct session_grant large;
    struct session_grant extra;

    assert_int_equal(session_revoke(&the_core, &small.record, &last_error), 0);
    for (int i = 0; i < 64; i++)
        assert_int_equal(
            session_create(&the_sandbox, SESSION_PROCESS, &command, NULL, &large, &last_error), 0);
    assert_int_equal(try_create(&extra), -1);
    assert_int_equal(last_error.code, ERROR_BUSY);
    assert_int_equal(session_revoke(&the_core, &large.record, &last_error), 0);
    assert_int_equal(try_create(&extra), 0);
    assert_true(exists(&small) && !exists(&large));
}

static void bytes_wait_for_a_resize_but_a_signal_not_for_bytes(UNUSED void **state)
{
    struct session_grant grant = create();
    struct input *input = input_new(&the_core, &grant.record, &input_handler, NULL);

    input_send(input, &(struct input_item){INPUT_RESIZE});
    input_send(input, &(struct input_item){INPUT_BYTES, .bytes = span_of_text("x")});
    input_send(input, &(struct input_item){INPUT_SIGNAL});
    assert_int_equal(world.stream_count, 0);
    input_start(input);
    assert_int_equal(world.stream_count, 1);
    say(&world.streams[0], (struct message)OK);
    assert_int_equal(world.streams[1].request, MESSAGE_STDIN);
    assert_int_equal(world.streams[2].request, MESSAGE_SIGNAL);
    input_free(input);
    assert_true(world.streams[1].is_closed && world.streams[2].is_closed);
}

static void input_is_acknowledged_whole_and_only_once(UNUSED void **state)
{
    static const uint8_t bytes[INPUT_BACKLOG_MAX];
    struct input_item item = {INPUT_BYTES, .bytes = span_of(bytes, sizeof(bytes))};
    struct session_grant grant = create();
    struct input *input = input_new(&the_core, &grant.record, &input_handler, NULL);

    input_start(input);
    assert_false(input_send(input, &item));
    for (size_t sent = 0; sent < sizeof(bytes); sent += MESSAGE_DATA_MAX) {
        assert_int_equal(world.successes + world.drains, 0);
        say(newest_stream(), (struct message)OK);
    }
    assert_int_equal(world.drains, 1);
    say(newest_stream(), (struct message)OK);
    assert_true(newest_stream()->is_closed);
    assert_true(input_send(input, &item));
    assert_int_equal(world.successes, 1);
    assert_int_equal(world.failures, 1);
    input_free(input);
}

static void ignore(UNUSED void *owner)
{
}

static void ignore_bytes(UNUSED void *owner, UNUSED struct span bytes)
{
}

static struct port_connection *connect_to_port(void)
{
    static const struct port_handler handler = {ignore, ignore_bytes, ignore, on_drain, on_done};
    static const struct port_request request = {80, PORT_BY_TOKEN};

    return port_connect(&the_sandbox, &request, &handler, NULL, &last_error);
}

static void a_port_takes_its_messages_only_in_order(UNUSED void **state)
{
    static const struct message flawed[][MESSAGES_MAX] = {
        {DATA(1)}, {END}, {OK, OK}, {OK, ENTRY}, {OK, END, DATA(1)}, {OK, END, END}, {OK, END, OK},
    };

    for (size_t i = 0; i < ARRAY_SIZE(flawed); i++) {
        assert_non_null(connect_to_port());
        say_all(flawed[i]);
    }
    assert_int_equal(world.failures, ARRAY_SIZE(flawed));

    port_send_end(connect_to_port());
    say_all((struct message[MESSAGES_MAX]){OK, DATA(1), END, OK});
    assert_int_equal(world.successes, 1);
}

static int take_every_connection(void)
{
    int count = 0;

    while (connect_to_port())
        count++;
    assert_int_equal(last_error.code, ERROR_BUSY);
    return count;
}

static void one_tenant_cannot_take_every_connection_to_ports(UNUSED void **state)
{
    static char other[] = "other";
    int total = take_every_connection();

    assert_int_equal(total, PORT_CONNECTIONS_PER_SANDBOX_MAX);
    for (int taken = total; taken > 0; total += taken) {
        the_sandbox.record.id[strlen("sbx_")]++;
        taken = take_every_connection();
    }
    assert_int_equal(total, PORT_CONNECTIONS_MAX - PORT_CONNECTIONS_RESERVED);
    the_sandbox.record.tenant = other;
    assert_int_equal(take_every_connection(), PORT_CONNECTIONS_FEW);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_query_takes_only_the_answer_that_it_asked_for),
        TEST(an_endless_listing_is_cut_off),
        TEST(output_must_come_in_order),
        TEST(a_stream_that_ends_with_its_sandbox_says_so),
        TEST(one_tenant_cannot_take_every_attachment),
        TEST(one_tenant_cannot_take_every_file_change),
        TEST(an_unanswered_start_is_repeated_only_while_that_is_safe),
        TEST(a_cursor_is_honoured_though_the_start_went_unrecorded),
        TEST(a_started_command_is_never_sent_again_and_loses_its_variables),
        TEST(expiry_spares_the_record_of_a_running_process),
        TEST(only_an_ended_session_makes_room),
        TEST(large_commands_make_room_among_themselves),
        TEST(bytes_wait_for_a_resize_but_a_signal_not_for_bytes),
        TEST(input_is_acknowledged_whole_and_only_once),
        TEST(a_port_takes_its_messages_only_in_order),
        TEST(one_tenant_cannot_take_every_connection_to_ports),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
