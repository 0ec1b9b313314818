#include "core/key.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "core/tenant.h"

#define FIRST_TENANT "default"

/* A key is too random to guess, so a fast hash without salt gives nothing away. */
static void hash_key(char hash[SHA256_HEX_SIZE], const char *key)
{
    sha256_hex(hash, span_of_text(key));
}

static void generate_key(char key[KEY_SIZE])
{
    uint8_t random[KEY_RANDOM_BYTES];

    random_fill(random, sizeof(random));
    text_copy(key, KEY_SIZE, KEY_PREFIX);
    text_hex(key + strlen(KEY_PREFIX), span_of(random, sizeof(random)));
}

int key_create(struct core *core, const struct key_request *request, struct key_record *record,
               char key[KEY_SIZE], struct error *error)
{
    char hash[SHA256_HEX_SIZE];

    if (tenant_check_name(request->tenant, error) < 0)
        return -1;
    *record = (struct key_record){.admin = request->admin, .created_ms = clock_wall_ms()};
    if (!text_copy(record->name, sizeof(record->name), request->name)) {
        error_set(error, ERROR_INVALID, "a key's name is at most %d bytes", KEY_NAME_SIZE - 1);
        error_add_detail(error, "field", "name");
        return -1;
    }
    id_generate(record->id, KEY_ID_PREFIX);
    text_copy(record->tenant, sizeof(record->tenant), request->tenant);
    generate_key(key);
    text_copy(record->hint, sizeof(record->hint), key);
    hash_key(hash, key);

    if (store_begin(core->store, SURVIVES_POWER_CUT, error) < 0)
        return -1;
    int result = store_ensure_tenant(core->store, record->tenant, error);
    if (result >= 0)
        result = store_insert_key(core->store, record, hash, error);
    return store_end(core->store, result, error);
}

int key_authenticate(struct core *core, const char *key, struct key_record *record,
                     struct error *error)
{
    char hash[SHA256_HEX_SIZE];

    hash_key(hash, key);
    int found = store_find_key(core->store, hash, record, error);
    if (found == 0)
        return FAIL(error, ERROR_UNAUTHORIZED, "the API key is unknown or has been revoked");
    return found < 0 ? -1 : 0;
}

static int delete_key(struct store *store, const char *id, struct error *error)
{
    int deleted = store_delete_key(store, id, error);
    if (deleted <= 0)
        return deleted < 0 ? -1 : FAIL(error, ERROR_NOT_FOUND, "there is no key %s", id);

    int admin_remains = store_has_admin_key(store, error);
    if (admin_remains == 0)
        return FAIL(error, ERROR_CONFLICT, "%s is the last admin key; create another first", id);
    return admin_remains;
}

int key_revoke(struct core *core, const char *id, struct error *error)
{
    if (store_begin(core->store, SURVIVES_POWER_CUT, error) < 0)
        return -1;
    return store_end(core->store, delete_key(core->store, id, error), error);
}

/*
 * The file goes first and comes back last. Wherever a crash falls, the file is then either missing,
 * so that the next start tries again, or holds a key that works.
 */
static int issue_admin_key(struct core *core, struct error *error)
{
    const struct key_request request = {FIRST_TENANT, ADMIN_KEY_FILE, .admin = true};
    struct key_record record;
    char key[KEY_SIZE];
    char line[KEY_SIZE + 1];

    if (tree_remove(ADMIN_KEY_FILE, error) < 0 ||
        key_create(core, &request, &record, key, error) < 0)
        return -1;
    text_format(line, sizeof(line), "%s\n", key);
    if (file_replace(AT_FDCWD, ADMIN_KEY_FILE, span_of_text(line), 0600, error) < 0)
        return -1;
    log_info("wrote a new admin key, %s, to " ADMIN_KEY_FILE " in the data directory", record.id);
    return 0;
}

int keys_bootstrap(struct core *core, struct error *error)
{
    int has_admin = store_has_admin_key(core->store, error);
    if (has_admin < 0)
        return -1;

    bool file_is_missing = access(ADMIN_KEY_FILE, F_OK) < 0 && errno == ENOENT;
    if ((!has_admin || file_is_missing) && issue_admin_key(core, error) < 0)
        return FAIL_WRAP(error, "cannot make the admin key");
    return 0;
}
