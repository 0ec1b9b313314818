/*
 * What the server, a keeper and a guest agent say to each other.
 *
 * Every exchange has a stream of its own, opened by the server with a request. Between server and
 * keeper a stream is one SOCK_SEQPACKET connection; between keeper and agent it is a stream of the
 * channel (channel.h). Closing a stream abandons the exchange. ERROR may take the place of any
 * reply and ends the exchange; so does the last reply listed below, after which the answering side
 * closes the stream.
 *
 * A saved guest keeps its agent for ever. So a released type never changes its number or layout:
 * add a new type, which older agents answer with ERROR.
 */
#pragma once

#include "base/error.h"
#include "proto/wire.h"

/* Reported in READY; rises when keepers learn a request. */
#define KEEPER_PROTOCOL_VERSION 1

#define MESSAGE_DATA_MAX KIB(32)                 /* bytes in DATA and OUTPUT */
#define MESSAGE_SIZE_MAX (MESSAGE_DATA_MAX + 64) /* any encoded message */
#define GUEST_PATH_MAX 4096                      /* with the NUL */
#define PROCESS_ID_MAX 128                       /* without the NUL */
#define PROCESS_TAG_MAX 256                      /* without the NUL */
#define SPAWN_STRINGS_MAX KIB(512)               /* arguments and environment together */
#define GUEST_SEED_SIZE 32

/* A file's metadata is its extended attributes with this prefix, which messages leave out. */
#define FILE_METADATA_PREFIX "user.e2b."
#define FILE_METADATA_MAX KIB(8) /* as keys and values in turn, each with a NUL */
#define OWNER_NAME_SIZE 256
#define WATCHER_ID_SIZE 48
#define POLLED_CHANGES_MAX 10000 /* in the answer to one WATCHER_POLL */

enum message_type {
    /* Either direction. */
    MESSAGE_DATA = 1,
    MESSAGE_END = 2, /* no more DATA follows, and what came is whole */

    /* Replies from the agent. */
    MESSAGE_OK = 16,
    MESSAGE_ERROR = 17,
    MESSAGE_STARTED = 18,
    MESSAGE_OUTPUT = 19,
    MESSAGE_GAP = 20,
    MESSAGE_EXITED = 21,
    MESSAGE_PROCESS = 22,
    MESSAGE_ENTRY = 23,
    MESSAGE_USAGE = 24,
    MESSAGE_CHANGE = 30,

    /* Requests to the agent; "->" marks the replies. */
    MESSAGE_PING = 64,        /* -> OK */
    MESSAGE_QUIESCE = 65,     /* -> OK, once the disk is flushed */
    MESSAGE_IDENTIFY = 66,    /* -> OK */
    MESSAGE_SET_CLOCK = 67,   /* -> OK */
    MESSAGE_GET_USAGE = 68,   /* -> USAGE */
    MESSAGE_SPAWN = 69,       /* DATA... END -> as ATTACH from the beginning */
    MESSAGE_ATTACH = 70,      /* -> STARTED, (OUTPUT | GAP)..., EXITED */
    MESSAGE_STDIN = 71,       /* (DATA -> OK)..., optionally END -> OK */
    MESSAGE_SIGNAL = 72,      /* -> OK */
    MESSAGE_RESIZE = 73,      /* -> OK */
    MESSAGE_GET_PROCESS = 74, /* -> PROCESS, DATA... */
    MESSAGE_PROCESSES = 75,   /* -> (PROCESS DATA...) for each that runs, OK */
    MESSAGE_FILE_STAT = 76,   /* -> ENTRY; does not follow a final link */
    MESSAGE_FILE_LIST = 77,   /* -> ENTRY..., OK; depth first, sorted by name */
    MESSAGE_FILE_READ = 78,   /* -> ENTRY of the opened file, DATA..., END */
    MESSAGE_FILE_WRITE = 79,  /* DATA... END -> OK; any other ending leaves an old file as it was */
    MESSAGE_FILE_MKDIR = 80,  /* -> OK */
    MESSAGE_FILE_REMOVE = 81, /* -> OK */
    MESSAGE_FILE_RENAME = 82, /* -> OK */
    MESSAGE_FILE_SYMLINK = 83,  /* -> OK */
    MESSAGE_FILE_BATCH = 84,    /* (FILE_WRITE DATA... END)... END -> OK; all as the batch's user */
    MESSAGE_INPUT = 85,         /* DATA... END -> OK; after earlier INPUTs, and mixed with none */
    MESSAGE_FILE_SET_TIME = 86, /* FILE_SET_TIME... END -> OK, or the first error; all are tried */

    MESSAGE_FILE_WATCH = 95,     /* -> ENTRY of the directory, CHANGE... until it is abandoned */
    MESSAGE_WATCHER_CREATE = 96, /* -> ENTRY of the directory; the agent keeps the changes */
    MESSAGE_WATCHER_POLL = 97,   /* -> CHANGE..., OK: those since the last poll */
    MESSAGE_WATCHER_REMOVE = 98, /* -> OK */

    /* -> OK once connected. Then DATA... END each way, at the same time, and after both ENDs OK. */
    MESSAGE_CONNECT = 105,

    /* Requests that the keeper answers itself. */
    MESSAGE_WATCH = 192,  /* -> READY once the agent has answered; closed when the VM ends */
    MESSAGE_PAUSE = 193,  /* -> OK */
    MESSAGE_RESUME = 194, /* -> OK */
    MESSAGE_SAVE = 195,   /* -> OK; pauses the VM, and writes JAIL_CHANGES and JAIL_NEW_STATE */
    MESSAGE_RESET_CHANNEL = 196, /* -> OK; drops the guest's transport and connects it again */

    /* Replies from the keeper. */
    MESSAGE_READY = 224,
};

enum exit_status {
    EXIT_STATUS_EXITED = 1,
    EXIT_STATUS_SIGNALED = 2,
    EXIT_STATUS_TIMED_OUT = 3,
};

/*
 * Names a process by `id`, or without one by `tag`, or else by `pid`. A tag or a pid finds the
 * newest that runs; only for ATTACH and GET_PROCESS, failing that, the one that ended last.
 */
struct process_selector {
    const char *id;
    const char *tag;
    uint32_t pid;
};

/* An `after` that skips all output so far. */
#define ATTACH_FROM_NOW UINT64_MAX

/* A `mode` that keeps an existing file's permissions, and gives a new one 0644 or 0755. */
#define FILE_MODE_DEFAULT UINT32_MAX

enum change_kind {
    CHANGE_CREATED = 1, /* or moved here */
    CHANGE_WRITTEN = 2,
    CHANGE_REMOVED = 3,
    CHANGE_MOVED_AWAY = 4,
    CHANGE_ATTRIBUTES = 5,
};

struct file_entry {
    const char *path;   /* absolute */
    const char *target; /* of a symbolic link */
    uint32_t mode;      /* st_mode */
    uint32_t uid;
    uint32_t gid;
    uint64_t links;
    uint64_t size;
    int64_t modified_ms;

    /* The rest is empty unless the request was `detailed`. */
    const char *owner; /* a name, or else the number */
    const char *group;
    const char *final_path; /* where a link leads in the end; empty if nowhere */
    uint32_t final_mode;
    struct span metadata;
};

/* In requests an empty `user` is root, and a relative path starts at the user's home. */
struct message {
    enum message_type type;
    union {
        struct span data;
        struct {
            uint32_t code; /* enum error_code */
            const char *text;
        } error;

        struct {
            uint32_t pid;
            bool is_terminal;
        } started;
        struct {
            uint64_t sequence; /* counts chunks of both kinds, from 1 */
            bool is_stderr;
            struct span bytes;
        } output;
        /* The wanted output was evicted, or the cursor lies beyond its end. */
        struct {
            uint64_t after; /* output goes on with the chunk that follows this one */
        } gap;
        struct {
            uint32_t status; /* enum exit_status */
            uint32_t code;   /* the program's, 128 + signal, or 124 after a timeout */
        } exited;
        struct {
            const char *id;
            uint32_t pid;
            uint32_t status; /* 0 while it runs; then as in EXITED, with what follows */
            uint32_t code;
            uint32_t signal; /* 0 if none ended it */
            int64_t ended_ms;
            /* As in its SPAWN. All are empty once an ended process has had to make room. */
            const char *user;
            const char *cwd;
            const char *tag;
            uint32_t argument_count;
            uint32_t strings_size; /* of the DATA that follows: arguments and listed variables */
            struct span strings;   /* not on the wire: where the receiver has put that DATA */
        } process;
        struct file_entry entry;
        struct {
            uint32_t kind;           /* enum change_kind */
            const char *name;        /* from the watched directory, which itself is "." */
            struct file_entry entry; /* only its path, unless `detailed` and the file is there */
        } change;
        struct {
            uint64_t memory_total;
            uint64_t memory_used;
            uint64_t pids_max;
            uint64_t pids_used;
            uint64_t cpu_us;
            uint64_t network_sent;
            uint64_t network_received;
            uint64_t memory_cached;
            uint64_t disk_total;
            uint64_t disk_used;
        } usage;

        struct {
            int64_t wall_ns;
            const char *hostname;
            const char *machine_id;
            struct span seed; /* GUEST_SEED_SIZE bytes for the kernel's generator */
        } identify;
        struct {
            int64_t wall_ns;
            struct span seed; /* as above, or empty */
        } set_clock;
        /*
         * The DATA that follows holds NUL-terminated strings: the arguments, then NAME=value pairs
         * with distinct names. If the agent knows the id already, it attaches and starts nothing.
         */
        struct {
            const char *id;
            const char *user;
            const char *cwd;
            uint32_t argument_count;
            bool open_stdin;  /* otherwise stdin is at its end; a terminal always takes input */
            uint32_t columns; /* 0 for pipes, otherwise the size of a terminal */
            uint32_t rows;
            uint64_t timeout_ns; /* 0 for none */
            const char *tag;
            uint32_t listed_variable_count; /* how many of the first pairs PROCESS reports */
        } spawn;
        struct {
            struct process_selector process;
            uint64_t after; /* the last sequence number seen, or 0 */
        } attach;
        struct process_selector target; /* STDIN and GET_PROCESS */
        struct {
            struct process_selector process;
            bool is_for_terminal; /* rather than for a pipe; the process must have that kind */
            bool closes;          /* the input, after the DATA */
        } input;
        struct {
            struct process_selector process;
            uint32_t number;
            bool whole_tree;  /* with SIGKILL: every descendant, even one that left the group */
            bool awaits_exit; /* the OK comes once the process is gone */
        } signal;
        struct {
            struct process_selector process;
            uint32_t columns;
            uint32_t rows;
        } resize;
        /* Over TCP, to a server in the guest. ERROR_NOT_FOUND says that there is none. */
        struct {
            uint32_t port;
        } connect;
        /*
         * Every FILE_ request has the first three, all but BATCH `path`, and the fields that name
         * it. WATCHER_CREATE is a WATCH with `watcher`; the other WATCHER_ requests have only that.
         */
        struct {
            const char *user;
            bool privileged; /* root's permissions, but the user's home and ownership */
            bool detailed;   /* whole entries, and an ENTRY after each WRITE, MKDIR and RENAME */
            const char *path;
            const char *other;    /* RENAME: the new path. SYMLINK: the link's target */
            uint32_t depth;       /* LIST */
            uint32_t entries_max; /* LIST: more is an error */
            uint64_t offset;      /* READ */
            uint64_t length;      /* READ: at most this much; UINT64_MAX for all */
            bool from_end; /* READ: `offset` counts back from the end, at most to the start */
            uint32_t mode; /* WRITE, MKDIR: permission bits or FILE_MODE_DEFAULT */
            bool append;   /* WRITE */
            bool in_place; /* WRITE: an old file keeps its inode, and gets `user` as its owner */
            struct span metadata; /* WRITE, with `in_place`: replaces the file's */
            bool parents;         /* WRITE, MKDIR, RENAME, SYMLINK: make missing directories */
            bool exclusive;     /* MKDIR: an old directory is CONFLICT, and anything else INVALID */
            bool recursive;     /* REMOVE, WATCH */
            bool allows_remote; /* WATCH: even on a file system that others change unseen */
            const char *watcher; /* an id that the server chose */
            int64_t modified_ms; /* SET_TIME, which does not follow a final link */
        } file;

        struct {
            uint32_t keeper_version;
            uint32_t agent_version;
        } ready;
    };
};

void message_encode(const struct message *message, struct buffer *to);
/* Checks the layout, the size and each field's range. Text and bytes point into `from`. */
MUST_CHECK bool message_decode(struct span from, struct message *message);

/* Who may send what. Keepers drop a guest that sends anything else. */
bool message_may_come_from_guest(enum message_type type);
bool message_is_guest_request(enum message_type type);

/* The message borrows the error's text. */
struct message message_from_error(const struct error *error);
void message_to_error(const struct message *message, struct error *error);
