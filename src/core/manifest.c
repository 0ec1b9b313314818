#include "core/manifest.h"

#include "base/file.h"
#include "base/memory.h"

#define MANIFEST_NAME "manifest.json"

json_t *manifest_read(const char *directory, int format, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/" MANIFEST_NAME, directory);
    json_error_t problem;
    AUTO_JSON json_t *manifest = json_load_file(path, 0, &problem);

    if (!manifest) {
        error_set(error, ERROR_PRECONDITION, "cannot read %s: %s", path, problem.text);
        return NULL;
    }
    if (json_integer_value(json_object_get(manifest, "format")) != format) {
        error_set(error, ERROR_PRECONDITION, "%s is not of format %d", path, format);
        return NULL;
    }
    return TAKE(manifest);
}

int manifest_write(const char *directory, const json_t *manifest, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/" MANIFEST_NAME, directory);
    AUTO_FREE char *text = json_dumps(manifest, JSON_INDENT(2));

    CHECK(text);
    return file_replace(AT_FDCWD, path, span_of_text(text), 0644, error);
}
