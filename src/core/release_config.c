#include "core/release_config.h"

#include "base/memory.h"
#include "base/text.h"
#include "proto/message.h"

static bool is_c_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static int check_env(json_t *env, struct error *error)
{
    const char *name;
    json_t *value;

    if (env && !json_is_object(env))
        return FAIL(error, ERROR_INVALID, "the variables are not an object");
    json_object_foreach (env, name, value) {
        if (!*name || strchr(name, '=') || !is_c_string(value))
            return FAIL(error, ERROR_INVALID, "the variable '%.128s' has a bad name or value",
                        name);
    }
    return 0;
}

static int check_arguments(const json_t *arguments, const char *what, struct error *error)
{
    bool is_valid = !arguments || json_is_array(arguments);

    for (size_t i = 0; i < json_array_size(arguments); i++)
        is_valid &= is_c_string(json_array_get(arguments, i));
    return is_valid ? 0 : FAIL(error, ERROR_INVALID, "the %s is not a list of strings", what);
}

static int check_range(uint32_t value, uint32_t least, uint32_t most, const char *what,
                       struct error *error)
{
    if (value >= least && value <= most)
        return 0;
    return FAIL(error, ERROR_INVALID, "%s must be from %u to %u, not %u", what, least, most, value);
}

static int check(const struct release_config *config, struct error *error)
{
    const struct shape *shape = &config->shape;

    if (strlen(config->user) >= OWNER_NAME_SIZE)
        return FAIL(error, ERROR_INVALID, "the user's name is longer than %d bytes",
                    OWNER_NAME_SIZE - 1);
    if (*config->workdir && (*config->workdir != '/' || strlen(config->workdir) >= GUEST_PATH_MAX))
        return FAIL(error, ERROR_INVALID,
                    "the working directory must be absolute and shorter than %d bytes",
                    GUEST_PATH_MAX);
    if (check_env(config->env, error) < 0 ||
        check_arguments(config->start, "start command", error) < 0 ||
        check_arguments(config->ready, "ready check", error) < 0 ||
        check_range(config->ready_port, 0, UINT16_MAX, "the ready check's port", error) < 0 ||
        check_range(shape->vcpu, SHAPE_MIN.vcpu, SHAPE_MAX.vcpu, "vcpu", error) < 0 ||
        check_range(shape->memory_mib, SHAPE_MIN.memory_mib, SHAPE_MAX.memory_mib, "memory_mib",
                    error) < 0 ||
        check_range(shape->disk_mib, SHAPE_MIN.disk_mib, SHAPE_MAX.disk_mib, "disk_mib", error) < 0)
        return -1;
    return check_range(config->ready_timeout_s, 1, READY_TIMEOUT_MAX_S, "the ready check's seconds",
                       error);
}

static json_t *copy_unless_empty(const json_t *value)
{
    return json_array_size(value) + json_object_size(value) > 0 ? json_deep_copy(value) : NULL;
}

json_t *release_config_to_json(const struct release_config *config, struct error *error)
{
    struct release_config full = *config;

    full.user = config->user ? config->user : "";
    full.workdir = config->workdir ? config->workdir : "";
    full.shape = shape_or(config->shape, SHAPE_DEFAULT);
    if (full.ready_timeout_s == 0)
        full.ready_timeout_s = READY_TIMEOUT_DEFAULT_S;
    if (check(&full, error) < 0)
        return NULL;

    // clang-format off
    AUTO_JSON json_t *json = json_pack(
        "{so ss ss s{si si si} so* so* si si so*}",
        "env", full.env ? json_deep_copy(full.env) : json_object(),
        "user", full.user,
        "workdir", full.workdir,
        "shape", "vcpu", full.shape.vcpu, "memory_mib", full.shape.memory_mib,
                 "disk_mib", full.shape.disk_mib,
        "start", copy_unless_empty(full.start),
        "ready", copy_unless_empty(full.ready),
        "ready_port", full.ready_port,
        "ready_timeout_s", full.ready_timeout_s,
        "inherited", copy_unless_empty(full.inherited));
    // clang-format on
    size_t size = json_dumpb(json, NULL, 0, JSON_COMPACT);
    if (size > 0 && size <= RELEASE_CONFIG_MAX)
        return TAKE(json);
    error_set(error, ERROR_INVALID,
              "the variables, user, directory and commands must be UTF-8, and at most %zu bytes",
              RELEASE_CONFIG_MAX);
    return NULL;
}

struct release_config release_config_read(const json_t *json)
{
    const struct release_config empty = {.user = "", .workdir = ""};
    struct release_config read = empty;

    // clang-format off
    int result = json_unpack((json_t *)json, "{so ss s?s s?{s?i s?i s?i} s?o s?o s?i s?i s?o}",
        "env", &read.env,
        "user", &read.user,
        "workdir", &read.workdir,
        "shape", "vcpu", &read.shape.vcpu, "memory_mib", &read.shape.memory_mib,
                 "disk_mib", &read.shape.disk_mib,
        "start", &read.start,
        "ready", &read.ready,
        "ready_port", &read.ready_port,
        "ready_timeout_s", &read.ready_timeout_s,
        "inherited", &read.inherited);
    // clang-format on
    return result == 0 ? read : empty;
}
