/* One secret as a gateway holds it. For credentials*.c only. */
#pragma once

#include "gateway/credentials.h"

#define CREDENTIALS_MAX 128
#define RATE_WINDOW_SECONDS 60

/* Uses in each of the last seconds. One more than a minute's, since the first is only partly past.
 */
struct rate_window {
    int64_t newest_second;
    uint32_t uses[RATE_WINDOW_SECONDS + 1];
};

struct credential {
    char *id;
    char *name;
    char *placeholder; /* or NULL */
    char *value;       /* NULL if it is deleted */
    uint64_t serial;   /* of the value, in the scrubber */
    json_t *hosts;
    int64_t expires_ms;
    int64_t per_minute;
    struct rate_window window;
};

struct credentials {
    struct credential *all;
    size_t count;
    struct scrubber *scrubber;
    json_t *scrubbed_hosts; /* patterns, as the keys of an object */
};

struct credential *credentials_find(const struct credentials *credentials, const char *id);
bool credential_is_bound(const struct credential *credential, const char *host);

/* How many seconds until the rate limit admits another use; 0 if it does now. */
unsigned credential_wait(struct credential *credential, int64_t wall_ms);
/* After credential_wait gave 0. */
void credential_count_use(struct credential *credential);
