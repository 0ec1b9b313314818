/*
 * Reading the members of a JSON body that came through body_parse. No I/O; trusts nothing.
 *
 * `field` is a literal, and may be a path such as "resources.vcpu". A member that is absent or null
 * leaves *value as it was, so set the default first. Values are borrowed from the body. A member of
 * the wrong type or grammar is ERROR_MISFIT (422), one past a limit ERROR_INVALID (400), and both
 * carry the detail `field`.
 */
#pragma once

#include "api/common/errors.h"
#include "base/buffer.h"

#define ENV_ENTRIES_MAX 256
#define ENV_NAME_MAX 128
#define ENV_VALUE_MAX KIB(8)
#define ENV_TOTAL_MAX KIB(64)

/* For checks of a route's own. The message becomes "`field` ...". */
void field_error(struct error *error, enum error_code code, const char *field, const char *format,
                 ...) PRINTF(4);
#define FAIL_FIELD(error, code, field, ...) (field_error(error, code, field, __VA_ARGS__), -1)

/* The member, or NULL if it is absent or null. */
json_t *field_get(json_t *body, const char *field);
int field_require(json_t *body, const char *field, struct error *error);

/* Lengths are in bytes. */
int field_text(json_t *body, const char *field, size_t min, size_t max, const char **value,
               struct error *error);
int field_integer(json_t *body, const char *field, int64_t min, int64_t max, int64_t *value,
                  struct error *error);
int field_boolean(json_t *body, const char *field, bool *value, struct error *error);
int field_object(json_t *body, const char *field, json_t **value, struct error *error);
int field_array(json_t *body, const char *field, size_t min, size_t max, json_t **value,
                struct error *error);
/* The index of the member in `choices`, which ends with NULL. */
int field_choice(json_t *body, const char *field, const char *const *choices, int *value,
                 struct error *error);
int field_duration(json_t *body, const char *field, int64_t *milliseconds, struct error *error);
int field_time(json_t *body, const char *field, int64_t *wall_ms, struct error *error);
/* Appends the decoded bytes, of which there may be `max`. */
int field_base64(json_t *body, const char *field, size_t max, struct buffer *value,
                 struct error *error);
/* The `mode` is "set" and `policy` is there, or it is "inherit_template_default" and that is not.
 */
int field_check_policy_change(json_t *body, const char *mode, const char *policy,
                              struct error *error);

/* "~" and "" are the user's home, which is where a guest's relative paths start. */
const char *path_without_tilde(const char *path);

enum env_names {
    ENV_NAMES_ANY,   /* whatever an environment can hold: not empty, and without '=' */
    ENV_NAMES_SHELL, /* [A-Za-z_][A-Za-z0-9_]* */
};

/* An object of strings, within the ENV_ limits. */
int field_env(json_t *body, const char *field, enum env_names names, json_t **value,
              struct error *error);
/* An object of strings, integers and booleans, within the limits for a sandbox's metadata. */
int field_metadata(json_t *body, const char *field, json_t **value, struct error *error);
