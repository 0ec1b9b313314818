/* What a guest says about its files, in envd's JSON. */
#pragma once

#include "base/json.h"
#include "proto/message.h"

/* EntryInfo and FilesystemEvent, of the Filesystem service. */
json_t *e2b_entry_to_json(const struct file_entry *entry);
json_t *e2b_change_to_json(const struct message *change);
/* An item of the reply to an upload. */
json_t *e2b_written_to_json(const struct file_entry *entry);
