#include "seeded.h"

#include "proto/jail.h"
#include "proto/launch.h"
#include "proto/message.h"

#define VM_ID "sbx_01234567-89ab-7def-8123-456789abcdef"

static bool survives(struct message message)
{
    AUTO_BUFFER struct buffer encoded = {0};

    message_encode(&message, &encoded);
    return message_decode(buffer_span(&encoded), &message);
}

/* `bytes`, and nothing shorter or longer, is the encoding of `message`. */
static void expect_encoding(struct message message, struct span bytes)
{
    AUTO_BUFFER struct buffer encoded = {0};
    struct message decoded;

    message_encode(&message, &encoded);
    assert_span_equal(buffer_span(&encoded), bytes);

    buffer_clear(&encoded);
    assert_true(message_decode(bytes, &decoded));
    message_encode(&decoded, &encoded);
    assert_span_equal(buffer_span(&encoded), bytes);

    for (size_t length = 0; length < bytes.length; length++)
        assert_false(message_decode(span_of(bytes.data, length), &decoded));
    buffer_append_u8(&encoded, 0);
    assert_false(message_decode(buffer_span(&encoded), &decoded));
}

// clang-format off
#define FILE_P "u", false, true, "p"
#define AT_P "u\0\0\1p\0"
#define ENTRY {"/p", "t", 1, 2, 3, 4, 5, 6, "o", "g", "/t", 7, LITERAL("k\0v\0")}
#define ENTRY_BYTES "/p\0t\0" U32("\1") U32("\2") U32("\3") U64("\4") U64("\5") U64("\6") \
                    "o\0g\0/t\0" U32("\7") U32("\4") "k\0v\0"

#define U32(byte) byte "\0\0\0"
#define U64(byte) byte "\0\0\0\0\0\0\0"
#define SEED "0123456789abcdef0123456789abcdef"
#define EXPECT(bytes, ...) expect_encoding((struct message){__VA_ARGS__}, LITERAL(bytes))

/* Saved guests keep their agent for ever, so none of these bytes may ever change. */
TEST(replies_keep_their_encoding)
{
    EXPECT("\x01" U32("\2") "hi", MESSAGE_DATA, .data = LITERAL("hi"));
    EXPECT("\x02", MESSAGE_END);
    EXPECT("\x10", MESSAGE_OK);
    EXPECT("\x11" U32("\5") "no\0", MESSAGE_ERROR, .error = {ERROR_NOT_FOUND, "no"});
    EXPECT("\x12" U32("\7") "\1", MESSAGE_STARTED, .started = {7, true});
    EXPECT("\x13" U64("\3") "\1" U32("\1") "x", MESSAGE_OUTPUT, .output = {3, true, LITERAL("x")});
    EXPECT("\x14" U64("\4"), MESSAGE_GAP, .gap = {4});
    EXPECT("\x15" U32("\3") U32("\x7c"), MESSAGE_EXITED, .exited = {EXIT_STATUS_TIMED_OUT, 124});
    EXPECT("\x16" "p\0" U32("\7") U32("\2") U32("\x89") U32("\x09") U64("\5")
           "u\0/\0t\0" U32("\2") U32("\4"),
           MESSAGE_PROCESS, .process = {"p", 7, EXIT_STATUS_SIGNALED, 137, 9, 5, "u", "/", "t", 2, 4});
    EXPECT("\x17" ENTRY_BYTES, MESSAGE_ENTRY, .entry = ENTRY);
    EXPECT("\x1e" U32("\2") "n\0" ENTRY_BYTES,
           MESSAGE_CHANGE, .change = {CHANGE_WRITTEN, "n", ENTRY});
    EXPECT("\x18" U64("\1") U64("\2") U64("\3") U64("\4") U64("\5") U64("\6") U64("\7")
           U64("\10") U64("\11") U64("\12"),
           MESSAGE_USAGE, .usage = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
    EXPECT("\xe0" U32("\1") U32("\2"), MESSAGE_READY, .ready = {1, 2});
}

TEST(requests_keep_their_encoding)
{
    EXPECT("\x40", MESSAGE_PING);
    EXPECT("\x41", MESSAGE_QUIESCE);
    EXPECT("\x42" U64("\1") "h\0m\0" U32("\x20") SEED,
           MESSAGE_IDENTIFY, .identify = {1, "h", "m", LITERAL(SEED)});
    EXPECT("\x43" U64("\1") U32("\0"), MESSAGE_SET_CLOCK, .set_clock = {1});
    EXPECT("\x43" U64("\1") U32("\x20") SEED, MESSAGE_SET_CLOCK, .set_clock = {1, LITERAL(SEED)});
    EXPECT("\x44", MESSAGE_GET_USAGE);
    EXPECT("\x45" "p\0u\0/\0" U32("\2") "\1" U32("\3") U32("\4") U64("\5") "t\0" U32("\6"),
           MESSAGE_SPAWN, .spawn = {"p", "u", "/", 2, true, 3, 4, 5, "t", 6});
    EXPECT("\x46" "p\0t\0" U32("\7") U64("\2"), MESSAGE_ATTACH, .attach = {{"p", "t", 7}, 2});
    EXPECT("\x47" "p\0t\0" U32("\7"), MESSAGE_STDIN, .target = {"p", "t", 7});
    EXPECT("\x48" "p\0t\0" U32("\7") U32("\x09") "\1\0",
           MESSAGE_SIGNAL, .signal = {{"p", "t", 7}, 9, true});
    EXPECT("\x49" "p\0t\0" U32("\7") U32("\2") U32("\3"),
           MESSAGE_RESIZE, .resize = {{"p", "t", 7}, 2, 3});
    EXPECT("\x55" "p\0t\0" U32("\7") "\1\0", MESSAGE_INPUT, .input = {{"p", "t", 7}, true});
    EXPECT("\x4a" "p\0t\0" U32("\7"), MESSAGE_GET_PROCESS, .target = {"p", "t", 7});
    EXPECT("\x4b", MESSAGE_PROCESSES);
    EXPECT("\x4c" "\0\1\0p\0", MESSAGE_FILE_STAT, .file = {NULL, true, false, "p"});
    EXPECT("\x4d" AT_P U32("\2") U32("\3"),
           MESSAGE_FILE_LIST, .file = {FILE_P, .depth = 2, .entries_max = 3});
    EXPECT("\x4e" AT_P U64("\2") U64("\3") "\1",
           MESSAGE_FILE_READ, .file = {FILE_P, .offset = 2, .length = 3, .from_end = true});
    EXPECT("\x4f" AT_P U32("\7") "\1\0\1" U32("\4") "k\0v\0",
           MESSAGE_FILE_WRITE, .file = {FILE_P, .mode = 7, .append = true, .in_place = true,
                                        .metadata = LITERAL("k\0v\0")});
    EXPECT("\x50" AT_P U32("\7") "\1\0",
           MESSAGE_FILE_MKDIR, .file = {FILE_P, .mode = 7, .parents = true});
    EXPECT("\x51" AT_P "\1", MESSAGE_FILE_REMOVE, .file = {FILE_P, .recursive = true});
    EXPECT("\x52" AT_P "o\0\1", MESSAGE_FILE_RENAME, .file = {FILE_P, "o", .parents = true});
    EXPECT("\x53" AT_P "o\0\1", MESSAGE_FILE_SYMLINK, .file = {FILE_P, "o", .parents = true});
    EXPECT("\x54" "u\0\0\1", MESSAGE_FILE_BATCH, .file = {"u", false, true});
    EXPECT("\x56" AT_P "\7\0\0\0\0\0\0\0", MESSAGE_FILE_SET_TIME,
           .file = {FILE_P, .modified_ms = 7});
    EXPECT("\x5f" AT_P "\1\0", MESSAGE_FILE_WATCH, .file = {FILE_P, .recursive = true});
    EXPECT("\x60" AT_P "\0\1w\0",
           MESSAGE_WATCHER_CREATE, .file = {FILE_P, .allows_remote = true, .watcher = "w"});
    EXPECT("\x61" "w\0", MESSAGE_WATCHER_POLL, .file.watcher = "w");
    EXPECT("\x62" "w\0", MESSAGE_WATCHER_REMOVE, .file.watcher = "w");
    EXPECT("\x69" U32("\2"), MESSAGE_CONNECT, .connect = {2});
    EXPECT("\xc0", MESSAGE_WATCH);
    EXPECT("\xc1", MESSAGE_PAUSE);
    EXPECT("\xc2", MESSAGE_RESUME);
    EXPECT("\xc3", MESSAGE_SAVE);
    EXPECT("\xc4", MESSAGE_RESET_CHANNEL);
}
// clang-format on

TEST(fields_out_of_range_are_refused)
{
    static const uint8_t bytes[MESSAGE_DATA_MAX + 1];
    const struct message refused[] = {
        {MESSAGE_DATA, .data = {bytes, sizeof(bytes)}},
        {MESSAGE_OUTPUT, .output = {1, false, {bytes, sizeof(bytes)}}},
        {MESSAGE_OUTPUT, .output = {UINT64_C(1) << 53}},
        {MESSAGE_GAP, .gap = {UINT64_C(1) << 53}},
        {MESSAGE_CONNECT, .connect = {0}},
        {MESSAGE_CONNECT, .connect = {65536}},
        {MESSAGE_ERROR, .error = {0}},
        {MESSAGE_ERROR, .error = {ERROR_CODE_END}},
        {MESSAGE_EXITED, .exited = {0, 0}},
        {MESSAGE_EXITED, .exited = {EXIT_STATUS_EXITED, 256}},
        {MESSAGE_PROCESS, .process = {.signal = 1000}},
        {MESSAGE_PROCESS, .process = {.strings_size = SPAWN_STRINGS_MAX + 1}},
        {MESSAGE_ENTRY, .entry = {"relative"}},
        {MESSAGE_ENTRY, .entry = {"/", .size = UINT64_MAX}},
        {MESSAGE_ENTRY, .entry = {"/", .metadata = LITERAL("key\0")}},
        {MESSAGE_CHANGE, .change = {0, "n", {"/"}}},
        {MESSAGE_CHANGE, .change = {CHANGE_ATTRIBUTES + 1, "n", {"/"}}},
        {MESSAGE_CHANGE, .change = {CHANGE_CREATED, "n", {"relative"}}},
        {MESSAGE_IDENTIFY, .identify = {.seed = {bytes, GUEST_SEED_SIZE - 1}}},
        {MESSAGE_FILE_WRITE, .file = {.mode = 010000}},
    };
    struct message decoded;

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(survives(refused[i]));
    assert_true(survives((struct message){MESSAGE_DATA, .data = {bytes, MESSAGE_DATA_MAX}}));
    assert_true(survives((struct message){MESSAGE_FILE_WRITE, .file.mode = FILE_MODE_DEFAULT}));
    assert_false(message_decode(LITERAL("\x03"), &decoded));
    assert_false(message_decode(LITERAL("\x51" AT_P "\2"), &decoded));
}

TEST(a_guest_may_only_reply)
{
    assert_true(message_may_come_from_guest(MESSAGE_USAGE));
    assert_false(message_may_come_from_guest(MESSAGE_PING));
    assert_false(message_may_come_from_guest(MESSAGE_READY));
    assert_true(message_is_guest_request(MESSAGE_FILE_SYMLINK));
    assert_false(message_is_guest_request(MESSAGE_WATCH));
}

TEST(an_error_from_a_guest_is_made_printable)
{
    struct error error;

    message_to_error(&(struct message){MESSAGE_ERROR, .error = {ERROR_BUSY, "a\033[2J\xff"}},
                     &error);
    assert_int_equal(error.code, ERROR_BUSY);
    assert_string_equal(error.message, "a?[2J?");
}

static bool launch_survives(struct launch_message message)
{
    AUTO_BUFFER struct buffer encoded = {0};

    launch_encode(&message, &encoded);
    return launch_decode(buffer_span(&encoded), &message);
}

TEST(the_launcher_checks_its_requests)
{
    const struct launch_message good = {
        LAUNCH_START, 1, VM_ID,
        .start = {.vmm_arguments = LITERAL("qemu\0"),
                  .writable_files = LITERAL(JAIL_DISK "\0vms/disk\0"),
                  .vcpu = 1,
                  .memory_mib = 512}};
    struct launch_message bad[] = {good, good, good, good, good, good};

    bad[0].id = "../../etc";
    bad[1].start.vmm_arguments = LITERAL("unterminated");
    bad[2].start.writable_files = LITERAL("/etc/passwd\0vms/disk\0");
    bad[3].start.read_only_files = LITERAL(JAIL_DISK "\0");
    bad[4].start.vcpu = 0;
    bad[5].start.memory_mib = UINT32_MAX;
    assert_true(launch_survives(good));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(launch_survives(bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_keep_their_encoding),
        cmocka_unit_test(requests_keep_their_encoding),
        cmocka_unit_test(fields_out_of_range_are_refused),
        cmocka_unit_test(a_guest_may_only_reply),
        cmocka_unit_test(an_error_from_a_guest_is_made_printable),
        cmocka_unit_test(the_launcher_checks_its_requests),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
