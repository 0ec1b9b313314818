#include "cli/each.h"

int each_item_print(struct client *client, const char *path, const struct column *columns,
                    size_t column_count, const struct arguments *arguments, struct error *error)
{
    AUTO_JSON json_t *items = client_list(client, path, error);

    if (!items)
        return -1;
    print_list(items, columns, column_count, arguments);
    return 0;
}

int each_operand(struct client *client, const struct arguments *arguments,
                 enum client_fallback fallback, operand_action *act, struct error *error)
{
    AUTO_JSON json_t *done = json_array();

    if (client_open(client, fallback, error) < 0)
        return -1;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        json_t *item = act(client, arguments, arguments->operands[i], error);

        if (!item) {
            print_complaint("%s", error->message);
            continue;
        }
        if (!arguments->wants_json)
            print_line(reply_text(item, "id"));
        json_array_append_new(done, item);
    }
    if (arguments->wants_json)
        print_json(done);
    return json_array_size(done) == arguments->operand_count ? EXIT_SUCCESS : EXIT_FAILURE;
}
