/* Listing, tagging and deleting templates. They outlast an embedded server, so one will do. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/each.h"
#include "cli/print.h"
#include "core/template.h"

#define TEMPLATES_PATH "/v1/templates"
#define DIGEST_MARK "@sha256:"

/* Of the template, the tag or the release that the reference spells. */
static char *path_of(const char *reference, struct error *error)
{
    int name_length = (int)strcspn(reference, ":@");
    const char *suffix = reference + name_length;
    const char *digits = text_after(suffix, DIGEST_MARK);

    if (!template_reference_is_valid(reference) || (*suffix == '@' && !digits)) {
        error_set(error, ERROR_INVALID, "'%s' is none of NAME, NAME:TAG and NAME" DIGEST_MARK "HEX",
                  reference);
        return NULL;
    }
    if (*suffix == '\0')
        return xprintf(TEMPLATES_PATH "/%s", reference);
    return xprintf(TEMPLATES_PATH "/%.*s/%s/%s", name_length, reference,
                   digits ? "releases" : "tags", digits ? digits : suffix + 1);
}

int command_template_ls(struct client *client, const struct arguments *arguments,
                        struct error *error)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"TAGS", "tags"},
        {"UPDATED", "updated_at"},
        {"DESCRIPTION", "description"},
    };

    if (client_open(client, CLIENT_MAY_EMBED, error) < 0)
        return -1;
    return each_item_print(client, TEMPLATES_PATH, columns, ARRAY_SIZE(columns), arguments, error);
}

int command_template_show(struct client *client, const struct arguments *arguments,
                          struct error *error)
{
    static const struct column columns[] = {
        {"DIGEST", "content_hash"},
        {"TAGS", "tags"},
        {"BYTES", "artifact_size_bytes"},
        {"BUILT", "built_at"},
    };
    AUTO_FREE char *path = path_of(arguments->operands[0], error);
    AUTO_JSON json_t *reply = NULL;

    if (!path || client_open(client, CLIENT_MAY_EMBED, error) < 0 ||
        client_send(client, &(struct request){"GET", path}, &reply, error) < 0)
        return -1;

    const json_t *releases = json_object_get(reply, "variants");
    if (releases && !arguments->wants_json)
        print_list(releases, columns, ARRAY_SIZE(columns), arguments);
    else
        print_json(reply);
    return 0;
}

int command_template_tag(struct client *client, const struct arguments *arguments,
                         struct error *error)
{
    const char *source = arguments->operands[0];
    int name_length = (int)strcspn(source, ":@");
    AUTO_FREE char *target = xprintf("%.*s:%s", name_length, source, arguments->operands[1]);
    AUTO_FREE char *source_path = path_of(source, error);
    AUTO_FREE char *path = source_path ? path_of(target, error) : NULL;
    AUTO_JSON json_t *body =
        json_pack("{ss}", "release", source[name_length] ? source + name_length + 1 : TAG_DEFAULT);
    AUTO_JSON json_t *release = NULL;

    if (!path || client_open(client, CLIENT_MAY_EMBED, error) < 0 ||
        client_send(client, &(struct request){"PUT", path, body}, &release, error) < 0)
        return -1;
    print_result(release, target, arguments);
    return 0;
}

static json_t *remove_one(struct client *client, UNUSED const struct arguments *arguments,
                          const char *reference, struct error *error)
{
    AUTO_FREE char *path = path_of(reference, error);

    if (!path || client_send(client, &(struct request){"DELETE", path}, NULL, error) < 0)
        return NULL;
    return json_pack("{ss}", "id", reference);
}

int command_template_rm(struct client *client, const struct arguments *arguments,
                        struct error *error)
{
    return each_operand(client, arguments, CLIENT_MAY_EMBED, remove_one, error);
}
