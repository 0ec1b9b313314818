/* A tool's parameters. One table gives their JSON Schema and checks a call against it. No I/O. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define PARAMETERS_MAX 5

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_INTEGER,
};

/* A table of them ends with a zeroed one. */
struct parameter {
    const char *name;
    const char *description;
    enum parameter_type type;
    bool is_required;
    /* Of an integer, or of a text's bytes. An integer that is left out is `usual`. */
    int64_t min;
    int64_t max;
    int64_t usual;
    const char *const *choices; /* for a text; ends with NULL */
};

json_t *parameters_to_schema(const struct parameter *parameters);
/* Afterwards `arguments` has no other members, and holds every integer. */
int parameters_check(const struct parameter *parameters, json_t *arguments, struct error *error);
