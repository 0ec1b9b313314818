/* Records of the terms on which sandboxes run. They are deleted with them. */
#pragma once

#include "base/id.h"
#include "store/store.h"

#define MASKED_HOST_SIZE 300

/* What becomes of a sandbox whose time is up. Stored by name. */
enum ending {
    ENDING_DELETE,
    ENDING_SUSPEND,
    ENDING_STOP,
    ENDING_COUNT,
};

struct terms_record {
    int64_t length_ms; /* of its time, as last set */
    int64_t ends_ms;
    int64_t review_ms; /* when the server next looks at these terms; 0 for never */
    enum ending ending;
    bool wakes_on_access;
    bool has_public_ports;              /* unless an exposure says otherwise */
    char masked_host[MASKED_HOST_SIZE]; /* the Host that its servers see, or "" */
};

/* Inserts or replaces. */
int store_put_terms(struct store *store, const char *sandbox_id, const struct terms_record *record,
                    struct error *error);
int store_set_review(struct store *store, const char *sandbox_id, int64_t review_ms,
                     struct error *error);
/* 1 if found, 0 if not. */
int store_get_terms(struct store *store, const char *sandbox_id, struct terms_record *record,
                    struct error *error);
/* Those that are to be reviewed first, of any tenant. 1 if there are any, 0 if not. */
int store_next_terms(struct store *store, char sandbox_id[ID_SIZE], struct terms_record *record,
                     struct error *error);
