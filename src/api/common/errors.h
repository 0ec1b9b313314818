/* How errors are spelled on the wire. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Codes that only the API tells apart. They are never stored or sent to another process. */
#define ERROR_MISFIT ((enum error_code)(ERROR_CODE_END + 0)) /* 422: JSON of the wrong shape */
#define ERROR_METHOD ((enum error_code)(ERROR_CODE_END + 1))
#define ERROR_MEDIA_TYPE ((enum error_code)(ERROR_CODE_END + 2))
#define ERROR_KEY_REUSED ((enum error_code)(ERROR_CODE_END + 3))
#define ERROR_ATTACHED ((enum error_code)(ERROR_CODE_END + 4)) /* a conflict that may pass */
#define ERROR_UPSTREAM ((enum error_code)(ERROR_CODE_END + 5)) /* of a server in a guest */

struct error_spelling {
    const char *code;
    int status;
    bool retryable;
};

struct error_spelling error_spell(enum error_code code);

/* {code, message, retryable, details}. Empty details are left out unless `always_details`. */
json_t *error_to_json(const struct error *error, bool always_details);
