/*
 * FILE_WRITE. The upload first goes into a file without a name, which vanishes by itself if the
 * worker is ended. Once it is whole, it is renamed into place. Where that would lose something (an
 * append, another owner, hard links, a mount point, a directory that is not ours), it is copied
 * into the target instead, as it is when the request says `in_place`.
 */
#pragma once

#include "proto/message.h"

/* Starts the name that an upload has for an instant, before it replaces a file. */
#define UPLOAD_NAME_PREFIX ".airlock-"

/* Takes the content of a FILE_WRITE, and sends no reply. */
int file_receive(const char *path, const struct message *request, struct error *error);
