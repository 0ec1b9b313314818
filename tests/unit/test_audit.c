/* What a follower of the audit log sees while the database refuses events. */
#include <sqlite3.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "core/audit.h"
#include "seeded.h"

static struct core core;
static struct error error;

static void execute(const char *statement)
{
    sqlite3 *database;

    assert_int_equal(sqlite3_open(DATABASE_FILE, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, statement, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

static void append_action(void *actions, const struct audit_record *record)
{
    buffer_printf(actions, "%s ", record->action);
}

static void assert_followed(int64_t after, const char *expected)
{
    const struct audit_query all = {"acme", .before = INT64_MAX, .limit = 9, .after = after,
                                    .is_oldest_first = true};
    AUTO_BUFFER struct buffer actions = {0};

    assert_int_equal(audit_list(&core, &all, append_action, &actions, &error), 0);
    assert_string_equal(buffer_text(&actions), expected);
}

TEST(a_follower_stops_before_an_event_that_waits)
{
    char directory[] = "/tmp/airlock-XXXXXX";
    const struct egress_message denial = {.audit = {
                                              .decision = AUDIT_DENY,
                                              .protocol = "dns",
                                              .host = "example.com",
                                              .method = "",
                                              .path = "",
                                              .rule = "default",
                                              .secret = "",
                                              .reason = "",
                                          }};

    assert_true(mkdtemp(directory) && chdir(directory) == 0);
    core_init(&core, &(struct core_config){0});
    core.loop = uv_default_loop();
    core.store = store_open(DATABASE_FILE, &error);
    audit_open(&core);

    audit_action(&core, "acme", NULL, "before", json_object());
    audit_gateway_event(&core, "acme", "sandbox", &denial);
    audit_action(&core, "acme", NULL, "after", json_object());
    execute("CREATE TRIGGER full BEFORE INSERT ON audit_events BEGIN SELECT RAISE(ABORT, ''); END");
    assert_followed(0, "before ");
    int64_t joined = audit_present(&core);
    execute("DROP TRIGGER full");
    assert_followed(0, "before deny after ");
    assert_followed(joined, "deny after ");
    assert_followed(audit_present(&core), "");

    audit_close(&core);
    uv_run(core.loop, UV_RUN_DEFAULT);
    store_close(core.store);
    assert_int_equal(tree_remove(directory, &error), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_follower_stops_before_an_event_that_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
