/*
 * The /etc/profile of Debian and of Alpine replaces PATH, so a template's own would be lost in
 * every login shell, and E2B's SDKs run each command in one. Whoever starts a command in a guest
 * therefore keeps a copy, which a script that /etc/profile reads puts back.
 */
#pragma once

#include <stdlib.h>

#include "base/macro.h"

#define LOGIN_PATH_VARIABLE "AIRLOCK_PATH"
#define LOGIN_PATH_FILE "/etc/profile.d/00-airlock-path.sh"
#define LOGIN_PATH_SCRIPT "PATH=${" LOGIN_PATH_VARIABLE ":-$PATH}\n"

/* Once the command's PATH is this process's. */
static inline void login_path_keep(void)
{
    const char *path = getenv("PATH");

    CHECK(path && setenv(LOGIN_PATH_VARIABLE, path, 1) == 0);
}
