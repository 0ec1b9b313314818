#include "store/releases.h"

#include "store/query.h"

#define RELEASE_COLUMNS "tenant, template, digest, build_id, image, layers, config, created_at"
#define TAG_COLUMNS "tenant, template, name, digest, moved_at"

int store_put_release(struct store *store, const struct release_record *record, struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO releases (" RELEASE_COLUMNS ") "
                     "VALUES ($1, $2, $3, $4, $5, $6, $7, $8) "
                     "ON CONFLICT (tenant, template, digest) DO UPDATE SET build_id = $4",
                     SQL_TEXT(record->tenant), SQL_TEXT(record->template_name),
                     SQL_TEXT(record->digest), SQL_TEXT(record->build_id), SQL_TEXT(record->image),
                     SQL_JSON(record->layers), SQL_JSON(record->config),
                     SQL_INT(record->created_ms));
}

int store_delete_releases(struct store *store, const char *tenant, const char *template_name,
                          const char *digest, struct error *error)
{
    return STORE_RUN(store, error,
                     "DELETE FROM releases "
                     "WHERE tenant = $1 AND template = $2 AND digest = COALESCE($3, digest)",
                     SQL_TEXT(tenant), SQL_TEXT(template_name), SQL_TEXT(digest));
}

int store_load_releases(struct store *store,
                        void (*visit)(void *context, const struct release_record *record),
                        void *context, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " RELEASE_COLUMNS " FROM releases ORDER BY created_at");
    int found;

    while ((found = rows_next(&rows, error)) > 0) {
        AUTO_JSON json_t *layers = rows_json(&rows, 5);
        AUTO_JSON json_t *config = rows_json(&rows, 6);

        visit(context, &(struct release_record){
                           .tenant = rows_text(&rows, 0),
                           .template_name = rows_text(&rows, 1),
                           .digest = rows_text(&rows, 2),
                           .build_id = rows_text(&rows, 3),
                           .image = rows_text(&rows, 4),
                           .layers = layers,
                           .config = config,
                           .created_ms = rows_int(&rows, 7),
                       });
    }
    return found;
}

int store_put_tag(struct store *store, const struct tag_record *record, struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO tags (" TAG_COLUMNS ") VALUES ($1, $2, $3, $4, $5) "
                     "ON CONFLICT (tenant, template, name) "
                     "DO UPDATE SET digest = $4, moved_at = $5",
                     SQL_TEXT(record->tenant), SQL_TEXT(record->template_name),
                     SQL_TEXT(record->name), SQL_TEXT(record->digest), SQL_INT(record->moved_ms));
}

int store_delete_tag(struct store *store, const char *tenant, const char *template_name,
                     const char *name, struct error *error)
{
    return STORE_RUN(store, error,
                     "DELETE FROM tags WHERE tenant = $1 AND template = $2 AND name = $3",
                     SQL_TEXT(tenant), SQL_TEXT(template_name), SQL_TEXT(name));
}

int store_load_tags(struct store *store,
                    void (*visit)(void *context, const struct tag_record *record), void *context,
                    struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store, "SELECT " TAG_COLUMNS " FROM tags");
    int found;

    while ((found = rows_next(&rows, error)) > 0) {
        visit(context, &(struct tag_record){
                           .tenant = rows_text(&rows, 0),
                           .template_name = rows_text(&rows, 1),
                           .name = rows_text(&rows, 2),
                           .digest = rows_text(&rows, 3),
                           .moved_ms = rows_int(&rows, 4),
                       });
    }
    return found;
}
