/* The body of a request for a build. */
#include "api/common/fields.h"
#include "api/common/shape_fields.h"
#include "api/native/builds.h"
#include "api/native/network_policy.h"
#include "core/template.h"

#define TEXT_MAX 512
#define REGISTRIES_MAX 32
#define LOGIN_PART_MAX KIB(16)

static int read_upload(json_t *body, const char *field, const char **name, struct error *error)
{
    if (field_text(body, field, 0, SIZE_MAX, name, error) < 0)
        return -1;
    if (*name && !upload_name_is_valid(*name))
        return FAIL_FIELD(error, ERROR_MISFIT, field,
                          "must be an upload's SHA-256, in lower-case hex");
    return 0;
}

static int read_recipe(json_t *body, struct recipe **recipe, struct error *error)
{
    const char *dockerfile = NULL;
    const char *image = NULL;
    const char *archive = NULL;
    json_t *arguments = NULL;

    if (field_text(body, "dockerfile", 0, DOCKERFILE_MAX, &dockerfile, error) < 0 ||
        field_text(body, "image", 1, TEXT_MAX, &image, error) < 0 ||
        read_upload(body, "archive", &archive, error) < 0 ||
        field_env(body, "args", ENV_NAMES_ANY, &arguments, error) < 0)
        return -1;
    if (!!dockerfile + !!image + !!archive != 1)
        return FAIL_FIELD(error, ERROR_MISFIT, "dockerfile",
                          "or `image` or `archive` is needed, and only one of them");
    if (dockerfile)
        *recipe = recipe_parse_dockerfile(span_of_text(dockerfile), arguments, error);
    else
        *recipe = image ? recipe_new(ORIGIN_IMAGE, image) : recipe_new(ORIGIN_ARCHIVE, archive);
    return *recipe ? 0 : -1;
}

static bool is_login_part(const json_t *login, const char *name)
{
    const json_t *part = json_object_get(login, name);

    return json_is_string(part) && json_string_length(part) <= LOGIN_PART_MAX;
}

static int read_registries(json_t *body, json_t **registries, struct error *error)
{
    const char *host;
    json_t *login;

    if (field_object(body, "registries", registries, error) < 0)
        return -1;
    if (json_object_size(*registries) > REGISTRIES_MAX)
        return FAIL_FIELD(error, ERROR_INVALID, "registries", "may have %d members",
                          REGISTRIES_MAX);
    json_object_foreach (*registries, host, login) {
        if (!is_login_part(login, "username") || !is_login_part(login, "password"))
            return FAIL_FIELD(error, ERROR_MISFIT, "registries",
                              "needs a `username` and a `password` of at most %zu bytes for '%s'",
                              LOGIN_PART_MAX, host);
    }
    return 0;
}

static int read_command(json_t *body, const char *field, json_t **argv, struct error *error)
{
    json_t *value = field_get(body, field);
    bool is_list = json_array_size(value) > 0;

    for (size_t i = 0; i < json_array_size(value); i++)
        is_list &= json_is_string(json_array_get(value, i));
    if (value && !is_list && !json_is_string(value))
        return FAIL_FIELD(error, ERROR_MISFIT, field, "must be a script or an array of arguments");
    *argv = json_is_string(value) ? json_pack("[ssO]", "/bin/sh", "-c", value) : json_incref(value);
    return 0;
}

static int read_config(json_t *body, struct build_request *request, struct error *error)
{
    struct release_config *config = &request->config;
    int64_t port = 0;
    int64_t timeout_s = 0;

    if (shape_read(body, &config->shape, error) < 0 ||
        read_command(body, "start", &config->start, error) < 0 ||
        read_command(body, "ready", &config->ready, error) < 0 ||
        field_boolean(body, "start_image_command", &request->starts_command, error) < 0 ||
        field_integer(body, "ready_port", 1, UINT16_MAX, &port, error) < 0 ||
        field_integer(body, "ready_timeout_seconds", 1, READY_TIMEOUT_MAX_S, &timeout_s, error) < 0)
        return -1;
    if (config->start && request->starts_command)
        return FAIL_FIELD(error, ERROR_MISFIT, "start", "cannot go with `start_image_command`");
    config->ready_port = (uint32_t)port;
    config->ready_timeout_s = (uint32_t)timeout_s;
    return 0;
}

int build_request_read(json_t *body, struct build_request *request, struct error *error)
{
    int64_t timeout_s = 0;

    if (field_require(body, "name", error) < 0 ||
        field_text(body, "name", 0, TEXT_MAX, &request->name, error) < 0 ||
        field_array(body, "tags", 0, TAGS_PER_TEMPLATE_MAX, &request->tags, error) < 0 ||
        field_text(body, "target", 1, TEXT_MAX, &request->target, error) < 0 ||
        read_upload(body, "context", &request->context, error) < 0 ||
        field_boolean(body, "no_cache", &request->ignores_cache, error) < 0 ||
        field_boolean(body, "pull", &request->pulls_again, error) < 0 ||
        field_integer(body, "timeout_seconds", 1, BUILD_TIMEOUT_MAX_S, &timeout_s, error) < 0 ||
        read_registries(body, &request->registries, error) < 0 ||
        network_policy_read(body, &request->network_policy, error) < 0 ||
        field_env(body, "secrets", ENV_NAMES_SHELL, &request->secrets, error) < 0 ||
        shape_read_for_builder(body, &request->builder, error) < 0 ||
        read_config(body, request, error) < 0)
        return -1;
    request->timeout_s = (uint32_t)timeout_s;
    return read_recipe(body, &request->recipe, error);
}

void build_request_release(struct build_request *request)
{
    json_decref(request->network_policy);
    json_decref(request->config.start);
    json_decref(request->config.ready);
}
