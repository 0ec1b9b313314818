#include "api/native/file_fields.h"

#include <sys/stat.h>

#include "api/common/fields.h"
#include "api/native/command_fields.h"
#include "base/text.h"

#define OCTAL_MODE_DIGITS_MAX 5

int file_field_path(json_t *object, const char *field, const char **path, struct error *error)
{
    if (field_require(object, field, error) < 0)
        return -1;
    return field_text(object, field, 1, GUEST_PATH_MAX - 1, path, error);
}

int file_field_mode(json_t *object, uint32_t *mode, struct error *error)
{
    int64_t value = FILE_MODE_DEFAULT;

    if (field_integer(object, "mode", 0, ALLPERMS, &value, error) < 0)
        return -1;
    *mode = (uint32_t)value;
    return 0;
}

static int take_default_user(const struct call *call, struct message *request, struct error *error)
{
    const struct sandbox *sandbox = call_sandbox(call, error);

    if (!sandbox)
        return -1;
    request->file.user = sandbox->record.user;
    return 0;
}

int file_request_read(const struct call *call, const char *path_field, struct message *request,
                      struct error *error)
{
    if (take_default_user(call, request, error) < 0 ||
        field_text(call->body, "user", 1, USER_NAME_MAX, &request->file.user, error) < 0)
        return -1;
    return path_field ? file_field_path(call->body, path_field, &request->file.path, error) : 0;
}

static int query_text(const struct call *call, const char *name, size_t max, const char **value,
                      struct error *error)
{
    const char *text = call_query(call, name);

    if (text)
        *value = text;
    if (!*value || !**value || strlen(*value) > max)
        return FAIL_FIELD(error, ERROR_INVALID, name, "must be in the query, with 1 to %zu bytes",
                          max);
    return 0;
}

static int query_mode(const struct call *call, uint32_t *mode, struct error *error)
{
    const char *text = call_query(call, "mode");

    *mode = FILE_MODE_DEFAULT;
    if (!text)
        return 0;

    size_t digits = strspn(text, "01234567");
    if (digits > 0 && digits <= OCTAL_MODE_DIGITS_MAX && !text[digits])
        *mode = (uint32_t)strtoul(text, NULL, 8);
    if (*mode > ALLPERMS)
        return FAIL_FIELD(error, ERROR_INVALID, "mode", "must be octal, as in 644 or 0755");
    return 0;
}

static int query_flag(const struct call *call, const char *name, bool *value, struct error *error)
{
    const char *text = call_query(call, name);

    *value = text && (strcasecmp(text, "true") == 0 || text_equal(text, "1"));
    if (text && !*value && strcasecmp(text, "false") != 0 && !text_equal(text, "0"))
        return FAIL_FIELD(error, ERROR_INVALID, name, "must be true or false");
    return 0;
}

int file_request_read_query(const struct call *call, struct message *request, struct error *error)
{
    if (take_default_user(call, request, error) < 0 ||
        query_text(call, "user", USER_NAME_MAX, &request->file.user, error) < 0 ||
        query_text(call, "path", GUEST_PATH_MAX - 1, &request->file.path, error) < 0 ||
        query_mode(call, &request->file.mode, error) < 0)
        return -1;
    return query_flag(call, "parents", &request->file.parents, error);
}
