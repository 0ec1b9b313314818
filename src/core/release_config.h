/* How a release's image is run. It is stored as JSON, with the release and in each blueprint. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/shape.h"

#define RELEASE_CONFIG_MAX KIB(128) /* as JSON */
#define READY_TIMEOUT_DEFAULT_S 300
#define READY_TIMEOUT_MAX_S 1800

/* Borrows all that it points to. Any member may be left zero. */
struct release_config {
    json_t *env;         /* an object of strings */
    const char *user;    /* USER or USER:GROUP, by name or number; none is root */
    const char *workdir; /* absolute; none is the user's home */
    struct shape shape;  /* of a sandbox that asks for none */

    /* Arrays of arguments, which no shell sees. They run with the three members at the top. */
    json_t *start;
    json_t *ready;       /* tried until it exits with 0 */
    uint32_t ready_port; /* tried until it takes a connection, ahead of `ready` */
    uint32_t ready_timeout_s;

    json_t *inherited; /* an object for builds that start from the release; nothing else reads it */
};

/* A copy with the defaults filled in. NULL, with ERROR_INVALID, if it could not be run. */
json_t *release_config_to_json(const struct release_config *config, struct error *error);
/* The strings and `env` of the result are never NULL, if `json` is from the function above. */
struct release_config release_config_read(const json_t *json);
