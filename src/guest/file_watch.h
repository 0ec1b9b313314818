/*
 * What a watcher's child does. It sends the directory's ENTRY, and then a CHANGE for each change.
 * It answers any message with OK, once it has sent all that happened before that message.
 *
 * It keeps no queue: when nobody reads, it blocks, and changes wait in the kernel's bounded queue.
 * If that overflows, it fails rather than go on with a gap.
 */
#pragma once

#include "guest/worker.h"

worker_job file_watch_job;
