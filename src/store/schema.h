/* The database's history. A released migration never changes; a change is a new one at the end. */
#pragma once

/* schema_migrations[n] takes the database from version n to n + 1. */
extern const char *const schema_migrations[];
extern const int schema_version;
