/*
 * Base snapshots. A template is booted once for each shape and saved under bases/; every VM of that
 * template and shape is a restore of it. Saved states hold only what differs from their base, so
 * one stays for as long as any needs it. Those that nothing uses are a cache of bounded size.
 */
#pragma once

#include "base/json.h"
#include "core/core.h"

#define BASES_DIRECTORY "bases"
#define BASE_MEMORY "memory"
#define BASE_STATE "state"
#define BASE_DISK "disk"

#define BASE_KEY_SIZE 33
#define UNUSED_BASES_MAX 8

enum base_state {
    BASE_MISSING,
    BASE_BUILDING,
    BASE_READY,
};

struct base {
    struct list node; /* in core->bases, least recently used first */
    struct core *core;
    json_t *blueprint; /* which is its manifest; NULL if that cannot be read */
    /* Random, since no two boots leave the same memory. */
    char key[BASE_KEY_SIZE];
    char *directory;
    /* NULL if the host has changed since; such a base only stays for the sandboxes made from it. */
    const struct template *template;
    struct shape shape;

    enum base_state state;
    uint64_t size; /* on disk */
    size_t users;
    struct list waiters;
    struct base_build *build;
};

struct base_waiter {
    struct list node; /* remove it from its list to stop waiting */
    /* `error` is NULL once the base is ready. */
    void (*on_done)(struct base_waiter *waiter, const struct error *error);
};

/* Reads those on disk. bases_collect follows, once sandboxes have taken hold of theirs. */
int bases_load(struct core *core, struct error *error);
/* Removes the bases and the pinned files that this host can no longer use. */
void bases_collect(struct core *core);
/* Fails all that wait, and abandons a build. */
void bases_stop(struct core *core);
void bases_release(struct core *core);

/* These three add a reference. The first never fails, but what it returns may be missing; the
 * others may return NULL. */
struct base *base_get(struct core *core, const struct template *template, struct shape shape);
struct base *base_find(struct core *core, const char *key);
struct base *base_hold(struct base *base);
/* Harmless on NULL. */
void base_release(struct base *base);

/* For a base that is not ready. Bases are built one at a time, while anything waits for them. */
void base_wait(struct base *base, struct base_waiter *waiter);

/* base_build.c. A build ends with a call to base_on_built, from the loop. */

struct base_build *base_build_start(struct base *base);
void base_build_abandon(struct base_build *build);
void base_on_built(struct base *base, const struct error *error);
