/* A target that parses has a path that decodes, and any text survives a trip through a query. */
#include "base/memory.h"
#include "base/text.h"
#include "http/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_BUFFER struct buffer encoded = {0};
    struct http_target target;
    struct error error;

    if (http_target_parse(&target, text, &error) == 0) {
        AUTO_FREE char *path = xstrdup(target.path);

        CHECK(path[0] == '/' && !strpbrk(path, "?# \r\n") && http_percent_decode(path));
        for (size_t i = 0; i < target.parameter_count; i++)
            CHECK(http_target_parameter(&target, target.parameters[i].name));
    }
    http_target_release(&target);

    buffer_printf(&encoded, "/?value=");
    http_percent_encode(&encoded, text);
    CHECK(http_target_parse(&target, buffer_text(&encoded), &error) == 0);
    CHECK(target.parameter_count == 1 && text_equal(target.parameters[0].value, text));
    http_target_release(&target);
    return 0;
}
