#include "cli/backup_format.h"

#include <fnmatch.h>

#include "api/common/api.h"
#include "base/text.h"
#include "core/authority.h"
#include "core/key.h"
#include "core/secret.h"
#include "core/vm.h"

#define DISK_PATTERN VMS_DIRECTORY "/?*/" VM_DISK

const char *const backup_key_files[] = {ADMIN_KEY_FILE, SECRETS_KEY_FILE, TOKENS_KEY_FILE,
                                        AUTHORITY_ROOT_FILE, NULL};

/* No wildcard matches a '/', or a '.' at the start of a name. */
static bool matches(const char *pattern, const char *path)
{
    return fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD) == 0;
}

bool backup_path_is_disk(const char *path)
{
    return matches(DISK_PATTERN, path);
}

bool backup_path_is_valid(const char *path)
{
    for (const char *const *name = backup_key_files; *name; name++) {
        if (text_equal(path, *name))
            return true;
    }
    return text_equal(path, DATABASE_FILE) || backup_path_is_disk(path) ||
           matches(PINNED_DIRECTORY "/?*/?*", path) || matches(BASES_DIRECTORY "/?*/?*", path) ||
           matches(STATES_DIRECTORY "/?*/?*", path);
}
