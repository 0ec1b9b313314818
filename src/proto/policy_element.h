/* Reading the elements of a policy's document, and writing their normal form. For policy*.c. */
#pragma once

#include "proto/policy_rules.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* An element of the document, with the way to it for error messages. */
struct element {
    json_t *value; /* NULL if it is absent or null */
    const struct element *parent;
    const char *name; /* or NULL in an array */
    size_t index;
};

struct element element_member(const struct element *object, const char *name);
struct element element_item(const struct element *array, size_t index);

/* Puts the element's place before the message. */
void element_locate(const struct element *element, struct error *error);
#define REFUSE(element, error, ...)                                                                \
    (error_set(error, ERROR_INVALID, __VA_ARGS__), element_locate(element, error), -1)

int element_check_object(const struct element *object, const char *const *names,
                         struct error *error);
int element_check_array(const struct element *array, size_t min, size_t max, struct error *error);
int element_text(const struct element *element, const char **text, struct error *error);
int element_port(const struct element *element, uint16_t *port, struct error *error);
/* An HTTP token, in the case that `convert` gives it. `token` holds `max` bytes and a NUL. */
int element_token(const struct element *element, int (*convert)(int), char *token, size_t max,
                  struct error *error);

/* These return what they added, which the container owns. */
json_t *normal_put(json_t *object, const char *name, json_t *value);
const char *normal_put_text(json_t *object, const char *name, const char *text);
json_t *normal_append(json_t *array, json_t *value);
