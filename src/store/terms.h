/* Records of the terms on which sandboxes run. They are deleted with them. */
#pragma once

#include "store/sandboxes.h"

#define MASKED_HOST_SIZE 300
#define TERMS_ENDLESS (-1)

/* What becomes of a sandbox whose time is up. Stored by name. */
enum ending {
    ENDING_DELETE,
    ENDING_SUSPEND,
    ENDING_STOP,
    ENDING_COUNT,
};

struct terms_record {
    int64_t length_ms; /* of each stretch that it runs, or TERMS_ENDLESS */
    enum ending ending;
    int64_t retention_ms; /* how long it may rest before it is deleted; 0 for ever */
    bool wakes_on_access;
    bool has_public_ports;              /* unless an exposure says otherwise */
    char masked_host[MASKED_HOST_SIZE]; /* the Host that its servers see, or "" */

    /* The core's. */
    enum sandbox_state state; /* the sandbox's, when these times were set */
    int64_t ends_ms;          /* of its latest stretch; 0 if that is endless */
    int64_t due_ms;           /* when it is to be ended or deleted; 0 for never */
};

/* Inserts or replaces. */
int store_put_terms(struct store *store, const char *sandbox_id, const struct terms_record *record,
                    struct error *error);
/* 1 if found, 0 if not. */
int store_get_terms(struct store *store, const char *sandbox_id, struct terms_record *record,
                    struct error *error);
/* Those that are due first, of any tenant. 1 if there are any, 0 if not. */
int store_next_terms(struct store *store, char sandbox_id[ID_SIZE], struct terms_record *record,
                     struct error *error);
