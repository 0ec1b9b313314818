/* Running SQL, for the other files of this folder. Parameters are written $1, $2 and so on. */
#pragma once

#include "base/json.h"
#include "store/store.h"

struct sql_value {
    enum {
        SQL_KIND_END,
        SQL_KIND_INTEGER,
        SQL_KIND_TEXT,
        SQL_KIND_JSON,
    } kind;
    union {
        int64_t integer;
        const char *text;
        const json_t *json;
    };
};

/* A NULL pointer is SQL's NULL. */
#define SQL_INT(value) ((struct sql_value){SQL_KIND_INTEGER, .integer = (int64_t)(value)})
#define SQL_TEXT(value) ((struct sql_value){SQL_KIND_TEXT, .text = (value)})
#define SQL_JSON(value) ((struct sql_value){SQL_KIND_JSON, .json = (value)})

struct rows {
    struct store *store;
    struct sqlite3_stmt *statement;
    int status;
};

/* `sql` must be a literal: its address is the key to the prepared statement. */
struct rows store_select(struct store *store, const char *sql, const struct sql_value *values);
/* Returns how many rows changed. */
int store_run(struct store *store, const char *sql, const struct sql_value *values,
              struct error *error);
/* Runs it once for each tenant, whose name is $1. The values are $2 and on. */
int store_run_for_tenants(struct store *store, const char *sql, const struct sql_value *values,
                          struct error *error);

#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__ __VA_OPT__(, ){SQL_KIND_END}})
#define STORE_SELECT(store, sql, ...) store_select(store, "" sql, SQL_VALUES(__VA_ARGS__))
#define STORE_RUN(store, error, sql, ...) store_run(store, "" sql, SQL_VALUES(__VA_ARGS__), error)

/* 1 at a row, 0 after the last. */
int rows_next(struct rows *rows, struct error *error);
void rows_release(struct rows *rows);
#define AUTO_ROWS __attribute__((cleanup(rows_release)))

int64_t rows_int(const struct rows *rows, int column);
/* Valid until the next row. The last two give the caller its own value. All keep NULL as NULL. */
const char *rows_text(const struct rows *rows, int column);
char *rows_text_copy(const struct rows *rows, int column);
json_t *rows_json(const struct rows *rows, int column);
/* For an enum that is stored by name: the column's index in `names`, or -1. */
int rows_name(const struct rows *rows, int column, const char *const *names, int count);
