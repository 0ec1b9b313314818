/*
 * What the server may ask of the launcher, over SOCK_SEQPACKET. Each request gets one RESULT with
 * its serial number, not always in order. Paths are relative to the data directory.
 */
#pragma once

#include "proto/wire.h"

/* A launcher outlives upgrades of the server: released layouts never change, new types are added.
 */
#define LAUNCH_PROTOCOL_VERSION 1

#define LAUNCHER_SOCKET "launcher.sock"
/* Holds a directory per VM, named by its id, which the server makes before START. */
#define VMS_DIRECTORY "vms"
#define VM_ID_PREFIX "sbx_"
/* The launcher records each jail there. The server removes a record before it starts another. */
#define VM_RECORD "jail"
#define DIALER_RECORD "dialer"
#define GATEWAY_RECORD "gateway"
#define LAUNCH_MESSAGE_MAX KIB(16)

enum launch_type {
    LAUNCH_GREETING = 1, /* from the launcher, first on every connection */
    LAUNCH_RESULT = 2,

    LAUNCH_START = 16,   /* with two descriptors: the keeper's listener, then its log */
    LAUNCH_STOP = 17,    /* answered once nothing of the jail is left; an unknown id is fine */
    LAUNCH_PROMOTE = 18, /* lifts a background jail to normal priority */
    LAUNCH_SET_CPU = 19, /* moves the CPU quota, where there is one */

    /* For a VM that runs. With three descriptors: a listener, a log and the other's socket. */
    LAUNCH_START_DIALER = 20,
    LAUNCH_START_GATEWAY = 21,
    LAUNCH_STOP_NETWORK = 22, /* as STOP, which includes it, for those two alone */
};

struct launch_message {
    enum launch_type type;
    uint32_t serial;
    const char *id; /* of the VM, in every request */
    union {
        struct {
            uint32_t version;
            bool is_root;
            const char *limits_problem; /* why there are no cgroup limits, or "" */
        } greeting;
        struct {
            uint32_t code; /* 0, or an enum error_code */
            const char *text;
        } result;
        /* Spans are lists of strings. A list of files holds pairs: a path in the jail, its source.
         */
        struct {
            const char *vmm_tools;
            const char *keeper_tools;
            struct span vmm_arguments;
            struct span vmm_environment;
            struct span keeper_arguments;
            struct span read_only_files;
            struct span writable_files;
            uint32_t vcpu;
            uint32_t memory_mib;
            bool kvm;
            bool background;
            bool with_proc;
        } start;
        struct {
            uint32_t vcpu;
        } set_cpu;
        struct {
            const char *tools;
        } start_network;
    };
};

void launch_encode(const struct launch_message *message, struct buffer *to);
/* Checks the layout and every field that can be checked without the file system. */
MUST_CHECK bool launch_decode(struct span from, struct launch_message *message);
