#include "store/exposures.h"

#include "store/query.h"

#define COLUMNS "port, protocol, is_open, is_public, created_at, updated_at"

const char *const port_protocol_names[PORT_PROTOCOL_COUNT + 1] = {
    [PORT_PROTOCOL_HTTP] = "http",
    [PORT_PROTOCOL_TCP] = "tcp",
};

int store_put_exposure(struct store *store, const char *sandbox_id,
                       const struct exposure_record *record, struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO exposures (sandbox_id, " COLUMNS ") "
                     "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (sandbox_id, port) "
                     "DO UPDATE SET protocol = $3, is_open = $4, is_public = $5, updated_at = $7",
                     SQL_TEXT(sandbox_id), SQL_INT(record->port),
                     SQL_TEXT(port_protocol_names[record->protocol]), SQL_INT(record->is_open),
                     SQL_INT(record->is_public), SQL_INT(record->created_ms),
                     SQL_INT(record->updated_ms));
}

static int next_record(struct rows *rows, struct exposure_record *record, struct error *error)
{
    int found = rows_next(rows, error);
    if (found <= 0)
        return found;

    int protocol = rows_name(rows, 1, port_protocol_names, PORT_PROTOCOL_COUNT);
    if (protocol < 0)
        return FAIL(error, ERROR_INTERNAL, "the record of an exposed port is damaged");
    *record = (struct exposure_record){
        .port = (uint16_t)rows_int(rows, 0),
        .protocol = protocol,
        .is_open = rows_int(rows, 2),
        .is_public = rows_int(rows, 3),
        .created_ms = rows_int(rows, 4),
        .updated_ms = rows_int(rows, 5),
    };
    return 1;
}

int store_get_exposure(struct store *store, const char *sandbox_id, uint16_t port,
                       struct exposure_record *record, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " COLUMNS " FROM exposures WHERE sandbox_id = $1 AND port = $2",
                     SQL_TEXT(sandbox_id), SQL_INT(port));

    return next_record(&rows, record, error);
}

int store_list_exposures(struct store *store, const char *sandbox_id, int limit,
                         struct exposure_record *records, struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT " COLUMNS " FROM exposures WHERE sandbox_id = $1 ORDER BY port",
                     SQL_TEXT(sandbox_id));
    int count = 0;
    int found = 0;

    while (count < limit && (found = next_record(&rows, &records[count], error)) > 0)
        count++;
    return found < 0 ? -1 : count;
}

int store_count_exposures(struct store *store, const char *sandbox_id, bool is_open,
                          struct error *error)
{
    AUTO_ROWS struct rows rows =
        STORE_SELECT(store, "SELECT COUNT(*) FROM exposures WHERE sandbox_id = $1 AND is_open = $2",
                     SQL_TEXT(sandbox_id), SQL_INT(is_open));

    return rows_next(&rows, error) < 0 ? -1 : (int)rows_int(&rows, 0);
}

int store_copy_restrictions(struct store *store, const char *from_id, const char *to_id,
                            bool with_open_ports, struct error *error)
{
    return STORE_RUN(store, error,
                     "INSERT INTO exposures (sandbox_id, " COLUMNS ") "
                     "SELECT $1, " COLUMNS " FROM exposures WHERE sandbox_id = $2 "
                     "AND (is_open = 0 OR (is_public = 0 AND $3 = 1))",
                     SQL_TEXT(to_id), SQL_TEXT(from_id), SQL_INT(with_open_ports));
}
