/* Where Airlock keeps its files, and the user that a server runs as. */
#pragma once

#include "base/error.h"

#define URL_FILE "url"
/* No certificate names that URL's address, so clients on this host know a server by its key. */
#define TLS_PIN_FILE "tls-pin"
/* An embedded server's data directory, inside the real one, so that the two can run side by side.
 */
#define EMBEDDED_DIRECTORY "embedded"

/* From AIRLOCK_DATA_DIR and AIRLOCK_CACHE_DIR, or else by XDG. The caller frees them. */
char *data_directory_default(void);
char *cache_directory_default(void);

/* That of airlock.service, or NULL if AIRLOCK_DATA_DIR has chosen a directory. */
const char *data_directory_of_service(void);

/* Makes it if it is missing, and returns it open. Root gives an empty one to the server's user. */
int data_directory_open(const char *path, bool embedded, struct error *error);
/* For as long as the descriptor is open. Fails with ERROR_CONFLICT if another server has it. */
int data_directory_lock(int directory, struct error *error);
bool data_directory_is_locked(int directory);
bool data_directory_is_empty(int directory);

/* Root becomes the directory's owner. Nobody can gain privilege afterwards. */
int data_directory_drop_privilege(int directory, struct error *error);
