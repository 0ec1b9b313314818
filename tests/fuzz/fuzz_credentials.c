/* Each line is a field's value. A value reaches only its own host, and never breaks a field. */
#include "base/memory.h"
#include "base/text.h"
#include "gateway/credentials.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct credentials *configured(void)
{
    static struct credentials *credentials;
    struct error error;

    if (credentials)
        return credentials;

    AUTO_JSON json_t *secrets =
        json_pack("[{ss ss ss ss s[s]}]", "id", "d", "name", "demo", "placeholder", "DEMO", "value",
                  "first-value", "hosts", "api.example.com");
    credentials = credentials_new();
    CHECK(credentials_configure(credentials, secrets, &error) == 0);
    return credentials;
}

static void check_request(const struct credential_request *request, bool may_inject)
{
    const struct scrubber *scrubber = credentials_scrubber(configured(), "api.example.com");
    struct injection injection;

    credentials_inject(configured(), NULL, request, 1, &injection);
    CHECK(injection.field_count == (injection.refusal_status ? 0 : request->field_count));
    for (size_t i = 0; i < injection.field_count; i++) {
        AUTO_FREE char *value = xstrdup(injection.fields[i].value);

        CHECK(http_is_field_value(span_of_text(value)));
        CHECK(text_equal(value, request->fields[i].value) ||
              (may_inject && scrub_in_place(scrubber, value, strlen(value))));
    }
    injection_release(&injection);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    struct http_field fields[HTTP_FIELDS_MAX];
    struct credential_request request = {"api.example.com", 443, true, "GET", "/", fields};

    for (char *rest = text; rest && request.field_count < HTTP_FIELDS_MAX;) {
        const char *value = strsep(&rest, "\n");

        if (http_is_field_value(span_of_text(value)))
            fields[request.field_count++] = (struct http_field){"Authorization", value};
    }
    check_request(&request, true);
    request.host = "example.com";
    check_request(&request, false);
    return 0;
}
