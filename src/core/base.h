/*
 * Base snapshots. A release is booted once for each shape and saved under bases/; every VM of that
 * release and shape is a restore of it. Saved states hold only what differs from their base, so
 * one stays for as long as any needs it. A tagged release keeps the base of its own shape. The rest
 * are a cache, of which each tenant has a share.
 */
#pragma once

#include "base/json.h"
#include "base/span.h"
#include "core/core.h"

#define BASES_DIRECTORY "bases"
#define BASE_MEMORY "memory"
#define BASE_STATE "state"
#define BASE_DISK "disk"

#define BASE_KEY_SIZE 33
/* These two are for each tenant. The one that it used last stays whatever its size. */
#define UNUSED_BASES_MAX 8
#define UNUSED_BASES_SIZE_MAX ((uint64_t)8 << 30)
#define UNUSED_BASES_IN_ALL_MAX 32
/* So that a quota which is a multiple of a sandbox's disk holds that many, in any few shapes. */
#define BASES_FREE_SIZE ((uint64_t)2 << 30)
#define BASE_BUILDS_MAX 4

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
    /* NULL if it is deleted or the host has changed; such a base only stays for its sandboxes. */
    const struct release *release;
    struct shape shape;
    bool is_stock;         /* of a built-in template in its own shape, which is no tenant's doing */
    json_t *tenants;       /* those that have asked for it, as keys; "" stands for the server */
    bool is_to_be_counted; /* within bases_charged_size */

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
    /* Optional: what the start command and the ready check print. */
    void (*on_output)(struct base_waiter *waiter, struct span bytes);
};

/* Reads those on disk. bases_collect follows, once sandboxes have taken hold of theirs. */
int bases_load(struct core *core, struct error *error);
/* Removes the bases and the pinned files that this host can no longer use. */
void bases_collect(struct core *core);
/* Whether anything needs this directory under pinned/. */
bool pinned_is_in_use(struct core *core, const char *directory);
/* For a release that is about to be freed. Its bases and its image go once nothing needs them. */
void bases_forget(struct core *core, const struct release *release);
/* Fails all that wait, and abandons the builds. */
void bases_stop(struct core *core);
void bases_release(struct core *core);

/* These four add a reference. The first two never fail, but what they return may be missing; the
 * others may return NULL. */
struct base *base_get(const struct release *release, struct shape shape);
struct base *base_get_for(const char *tenant, const struct release *release, struct shape shape);
struct base *base_find(struct core *core, const char *key);
struct base *base_hold(struct base *base);
/* Harmless on NULL. */
void base_release(struct base *base);

/* Whether memory of this blueprint needs a base, and `base` (or NULL) cannot serve as that. */
bool base_is_lost(const struct base *base, const json_t *blueprint);

/* Whether it is exempt from eviction, and so counts against its tenant's quota. */
bool base_is_kept(const struct base *base);

/* For a base that is not ready. Each tenant's are built one at a time, so none holds another up. */
void base_wait(struct base *base, struct base_waiter *waiter);

/* base_share.c */

/* An unused base that has to go, or NULL. It is one of the tenant that has most. */
struct base *bases_find_surplus(struct core *core);
/* Of those that its tags keep, or with NULL any tenant's. */
uint64_t bases_kept_size(struct core *core, const char *tenant);
/* Of the others that it needs, past BASES_FREE_SIZE. */
uint64_t bases_charged_size(struct core *core, const char *tenant);
/* Whether it could become one more of those. */
bool base_would_be_charged(const struct base *base, const char *tenant);
/* Those that the same tenants wait for go behind all others. */
void bases_yield_turn(const struct base *booted);

/* base_build.c. A build ends with a call to base_on_built, from the loop. */

struct base_build *base_build_start(struct base *base);
void base_build_abandon(struct base_build *build);
void base_on_output(struct base *base, struct span bytes);
void base_on_built(struct base *base, const struct error *error);
