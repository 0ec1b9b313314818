/* The key that secrets rest under, and what is done with it. For secret*.c only. */
#pragma once

#include "core/secret.h"

/*
 * Makes the key if there is none yet. Both are arrays. The result, which the caller frees, opens
 * only with the same `binding`; otherwise unseal_json gives NULL.
 */
char *seal_json(struct core *core, const json_t *binding, const json_t *content,
                struct error *error);
json_t *unseal_json(struct core *core, const json_t *binding, const char *sealed);

/* Sets `sealed` to `values`, an array of strings. */
int secret_seal(struct core *core, struct secret_record *record, const json_t *values,
                struct error *error);
/* The values, newest first. Fails if the record's tenant, id or hosts were altered. */
json_t *secret_unseal(struct core *core, const struct secret_record *record, struct error *error);
