#include "store/store.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sqlite3.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/query.h"
#include "store/schema.h"

#define STATEMENTS_MAX 128
/* A backup that opens or closes the database holds its lock for a moment. */
#define LOCK_WAIT_MS 5000

struct store {
    sqlite3 *database;
    enum durability durability;
    size_t statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } statements[STATEMENTS_MAX];
};

static int fail_in_database(struct store *store, int status, struct error *error)
{
    return FAIL(error, status == SQLITE_FULL ? ERROR_DISK_FULL : ERROR_INTERNAL, "database: %s",
                sqlite3_errmsg(store->database));
}

static int execute(struct store *store, const char *script, struct error *error)
{
    int status = sqlite3_exec(store->database, script, NULL, NULL, NULL);

    return status == SQLITE_OK ? 0 : fail_in_database(store, status, error);
}

static int prepare(struct store *store, const char *sql, sqlite3_stmt **statement)
{
    for (size_t i = 0; i < store->statement_count; i++) {
        if (store->statements[i].sql == sql) {
            *statement = store->statements[i].statement;
            CHECK(!sqlite3_stmt_busy(*statement));
            return SQLITE_OK;
        }
    }
    CHECK(store->statement_count < STATEMENTS_MAX);
    int status =
        sqlite3_prepare_v3(store->database, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    if (status == SQLITE_OK) {
        store->statements[store->statement_count].sql = sql;
        store->statements[store->statement_count++].statement = *statement;
    }
    return status;
}

static int bind(sqlite3_stmt *statement, int number, const struct sql_value *value)
{
    char name[16];

    /* SQLite numbers "$2" by where it first appears, not by its name. */
    text_format(name, sizeof(name), "$%d", number);
    int index = sqlite3_bind_parameter_index(statement, name);

    if (value->kind == SQL_KIND_INTEGER)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (value->kind == SQL_KIND_TEXT)
        return sqlite3_bind_text(statement, index, value->text, -1, SQLITE_TRANSIENT);
    char *json = value->json ? json_dumps(value->json, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
    return sqlite3_bind_text(statement, index, json, -1, free);
}

static void bind_from(struct rows *rows, int first, const struct sql_value *values)
{
    for (int i = 0; rows->status == SQLITE_OK && values[i].kind != SQL_KIND_END; i++)
        rows->status = bind(rows->statement, first + i, &values[i]);
}

struct rows store_select(struct store *store, const char *sql, const struct sql_value *values)
{
    struct rows rows = {.store = store};

    rows.status = prepare(store, sql, &rows.statement);
    bind_from(&rows, 1, values);
    return rows;
}

int rows_next(struct rows *rows, struct error *error)
{
    if (rows->status == SQLITE_OK || rows->status == SQLITE_ROW)
        rows->status = sqlite3_step(rows->statement);
    if (rows->status != SQLITE_ROW && rows->status != SQLITE_DONE)
        return fail_in_database(rows->store, rows->status, error);
    return rows->status == SQLITE_ROW;
}

void rows_release(struct rows *rows)
{
    if (rows->statement) {
        sqlite3_reset(rows->statement);
        sqlite3_clear_bindings(rows->statement);
    }
}

int store_run(struct store *store, const char *sql, const struct sql_value *values,
              struct error *error)
{
    AUTO_ROWS struct rows rows = store_select(store, sql, values);

    return rows_next(&rows, error) < 0 ? -1 : sqlite3_changes(store->database);
}

int store_run_for_tenants(struct store *store, const char *sql, const struct sql_value *values,
                          struct error *error)
{
    AUTO_ROWS struct rows tenants = STORE_SELECT(store, "SELECT name FROM tenants");
    int found;

    while ((found = rows_next(&tenants, error)) > 0) {
        AUTO_ROWS struct rows rows =
            store_select(store, sql, SQL_VALUES(SQL_TEXT(rows_text(&tenants, 0))));

        bind_from(&rows, 2, values);
        if (rows_next(&rows, error) < 0)
            return -1;
    }
    return found;
}

int64_t rows_int(const struct rows *rows, int column)
{
    return sqlite3_column_int64(rows->statement, column);
}

const char *rows_text(const struct rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows->statement, column);
}

char *rows_text_copy(const struct rows *rows, int column)
{
    const char *text = rows_text(rows, column);

    return text ? xstrdup(text) : NULL;
}

json_t *rows_json(const struct rows *rows, int column)
{
    const char *text = rows_text(rows, column);

    return text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

int rows_name(const struct rows *rows, int column, const char *const *names, int count)
{
    while (--count >= 0 && !text_equal(rows_text(rows, column), names[count]))
        continue;
    return count;
}

int store_begin(struct store *store, enum durability durability, struct error *error)
{
    if (durability == SURVIVES_POWER_CUT && execute(store, "PRAGMA synchronous = FULL", error) < 0)
        return -1;
    store->durability = durability;
    return STORE_RUN(store, error, "BEGIN") < 0 ? -1 : 0;
}

int store_end(struct store *store, int result, struct error *error)
{
    struct error ignored;

    if (result >= 0)
        result = STORE_RUN(store, error, "COMMIT");
    if (!sqlite3_get_autocommit(store->database))
        execute(store, "ROLLBACK", &ignored);
    if (store->durability == SURVIVES_POWER_CUT)
        execute(store, "PRAGMA synchronous = NORMAL", &ignored);
    return result < 0 ? -1 : 0;
}

static int read_version(struct store *store, int64_t *version, struct error *error)
{
    AUTO_ROWS struct rows rows = STORE_SELECT(store, "SELECT MAX(version) FROM migrations");

    if (rows_next(&rows, error) < 0)
        return -1;
    *version = rows_int(&rows, 0);
    return 0;
}

static int migrate(struct store *store, struct error *error)
{
    int64_t version;

    if (execute(store, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)",
                error) < 0 ||
        read_version(store, &version, error) < 0)
        return -1;
    if (version < 0 || version > schema_version)
        return FAIL(error, ERROR_PRECONDITION,
                    "it has schema version %lld, from a newer Airlock; this one knows up to %d",
                    (long long)version, schema_version);

    for (; version < schema_version; version++) {
        if (store_begin(store, SURVIVES_POWER_CUT, error) < 0)
            return -1;
        int result = execute(store, schema_migrations[version], error);
        if (result == 0)
            result =
                STORE_RUN(store, error, "INSERT INTO migrations VALUES ($1)", SQL_INT(version + 1));
        if (store_end(store, result, error) < 0)
            return FAIL_WRAP(error, "migration %lld failed", (long long)version + 1);
    }
    return 0;
}

static int keep_path(UNUSED sqlite3_vfs *vfs, const char *path, int size, char *resolved)
{
    return text_copy(resolved, (size_t)size, path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

/*
 * SQLite turns a path into an absolute one and walks it. The server works inside its data
 * directory and, having given up root, may be unable to walk the directories above.
 */
static const char *relative_path_vfs(void)
{
    static sqlite3_vfs vfs;

    if (!vfs.zName) {
        vfs = *sqlite3_vfs_find("unix");
        vfs.zName = "unix-relative";
        vfs.xFullPathname = keep_path;
        CHECK(sqlite3_vfs_register(&vfs, false) == SQLITE_OK);
    }
    return vfs.zName;
}

/*
 * SQLite writes the log's index through a mapping. Where each such write needs a new block, as on
 * btrfs, a full disk would raise SIGBUS. Only an empty file takes the flag, so one that a crash has
 * left is emptied, as SQLite itself would next. Other file systems refuse the flag.
 */
static void have_index_written_in_place(const char *database_path)
{
    const struct flock unused = {.l_type = F_WRLCK}; /* every connection has a lock on it */
    AUTO_FREE char *path = xprintf("%s-shm", database_path);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    int flags;

    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &unused) == 0 && ftruncate(fd, 0) == 0 &&
        ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0)
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
}

static int prepare_to_write(struct store *store, struct error *error)
{
    const char *path = sqlite3_db_filename(store->database, "main");

    if (*path) /* or it is in memory */
        have_index_written_in_place(path);
    if (execute(store,
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                "PRAGMA temp_store = MEMORY",
                error) < 0)
        return -1;
    return migrate(store, error);
}

static int prepare_to_read(struct store *store, struct error *error)
{
    int64_t version;

    if (execute(store, "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY", error) < 0 ||
        read_version(store, &version, error) < 0)
        return -1;
    if (version != schema_version)
        return FAIL(error, ERROR_PRECONDITION,
                    "it has schema version %lld and this Airlock has %d; use the release that last "
                    "served it",
                    (long long)version, schema_version);
    return 0;
}

static struct store *open_with(const char *path, int flags,
                               int (*set_up)(struct store *store, struct error *error),
                               struct error *error)
{
    struct store *store = NEW(struct store);
    int status =
        sqlite3_open_v2(path, &store->database, flags | SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        relative_path_vfs());

    if (status == SQLITE_OK)
        status = sqlite3_busy_timeout(store->database, LOCK_WAIT_MS);
    if ((status != SQLITE_OK && fail_in_database(store, status, error) < 0) ||
        set_up(store, error) < 0) {
        error_wrap(error, "cannot open %s", path);
        store_close(store);
        return NULL;
    }
    return store;
}

struct store *store_open(const char *path, struct error *error)
{
    return open_with(path, SQLITE_OPEN_CREATE, prepare_to_write, error);
}

struct store *store_open_to_read(const char *path, struct error *error)
{
    return open_with(path, 0, prepare_to_read, error);
}

static int prepare_to_be_filled(struct store *store, struct error *error)
{
    return execute(store, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", error);
}

int store_copy(struct store *store, const char *path, struct error *error)
{
    struct store *copy = open_with(path, 0, prepare_to_be_filled, error);

    if (!copy)
        return -1;

    sqlite3_backup *backup = sqlite3_backup_init(copy->database, "main", store->database, "main");
    int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy->database);
    sqlite3_backup_finish(backup);
    store_close(copy);
    if (status != SQLITE_DONE)
        return FAIL(error, ERROR_INTERNAL, "cannot copy the database: %s", sqlite3_errstr(status));
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->statement_count; i++)
        sqlite3_finalize(store->statements[i].statement);
    sqlite3_close(store->database);
    free(store);
}
