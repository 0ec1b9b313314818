/* Paths as a recipe writes them. No file system is asked. */
#pragma once

/* Without "." and "..", and with no slash doubled or at either end. The root is "". */
char *path_clean(const char *path);
