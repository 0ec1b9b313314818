/*
 * A backup is a tar archive, compressed with zstd. BACKUP_HEADER comes first, then regular files
 * under their paths in the data directory, and last BACKUP_INDEX, with the size and checksum of
 * each. A disk that the index leaves out changed while it was read, and is void. No I/O here.
 */
#pragma once

#include "base/macro.h"

#define BACKUP_FORMAT 1
#define BACKUP_HEADER "airlock-backup.json"
#define BACKUP_INDEX "airlock-backup-index.json"
#define BACKUP_JSON_MAX MIB(256)

/* Whether a backup may hold a file of this path. No such path leaves the data directory. */
bool backup_path_is_valid(const char *path);
/* Whether that file is the disk of a sandbox, and so one that can change. */
bool backup_path_is_disk(const char *path);

/* What a server keeps beside its database, and makes only when it needs it. NULL ends the list. */
extern const char *const backup_key_files[];
