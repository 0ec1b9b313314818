/* The server's routes and those of its OpenAPI document are the same. */
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "api/native/openapi.h"
#include "api/native/routes.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

/* Removes the route's operation from `paths` and returns it. OpenAPI has no wildcards. */
static json_t *take_operation(json_t *paths, const struct route *route)
{
    AUTO_FREE char *method = xstrdup(*route->method == '*' ? "GET" : route->method);
    json_t *item = json_object_getn(paths, route->path, strcspn(route->path, "*"));

    for (char *letter = method; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    json_t *operation = json_incref(json_object_get(item, method));
    if (!operation)
        fail_msg("%s %s is not in the document, or is routed twice", route->method, route->path);
    json_object_del(item, method);
    return operation;
}

static void check_operation(json_t *operation, const struct route *route)
{
    bool needs_key = route->access == ACCESS_KEY || route->access == ACCESS_ADMIN;
    bool needs_body =
        json_is_true(json_object_get(json_object_get(operation, "requestBody"), "required"));

    /* Only an operation that does without a key overrides the document's security. */
    if (needs_key == (json_object_get(operation, "security") != NULL))
        fail_msg("the document has other security for %s %s", route->method, route->path);
    if (route->body != BODY_UNREAD && needs_body == (route->body == BODY_JSON_OPTIONAL))
        fail_msg("the document has another body for %s %s", route->method, route->path);
}

static void routes_and_operations_pair_up(UNUSED void **state)
{
    AUTO_JSON json_t *document = json_loads(openapi_document, 0, NULL);
    json_t *paths = json_object_get(document, "paths");
    const char *path;
    json_t *item;

    for (const struct route *const *table = route_tables; *table; table++) {
        for (const struct route *route = *table; route->method; route++) {
            AUTO_JSON json_t *operation = take_operation(paths, route);
            check_operation(operation, route);
        }
    }
    json_object_foreach (paths, path, item) {
        json_object_del(item, "parameters");
        if (json_object_size(item) > 0)
            fail_msg("%s %s has no route", json_object_iter_key(json_object_iter(item)), path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(routes_and_operations_pair_up)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
