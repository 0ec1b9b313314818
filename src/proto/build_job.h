/*
 * What the server and `airlock-builder` agree on. The server brings the program into each VM, so
 * the two are always of one version. It runs once for each job, prints its log on standard error,
 * and its result on standard output. Both are JSON objects.
 *
 * A job is one of a recipe's actions (recipe/recipe.h) with "layers", the paths of those below it,
 * lowest first. A "run" also has "files": [{"path", "content", "append"}], which it sees and does
 * not keep. A "copy" has "source": the path of a tar archive, or an array of layers. Further jobs:
 *   "scan"   as "copy", without layers; it only digests what would be copied
 *   "pull"   "image", a reference; optionally "credentials", as USER:PASSWORD
 *   "load"   "source": the path of an archive that holds an image
 *
 * A result has "error", or else any of these:
 *   "changed"   true if there is a new layer in BUILDER_NEW_LAYER
 *   "config"    of a pulled or loaded image, as OCI's image specification has it
 *   "digest"    of a scan
 */
#pragma once

/* The one place in a guest that is not an overlay, and so can hold the layers of another. */
#define BUILDER_HOME "/var/lib/docker/build"
#define BUILDER_TOOLS BUILDER_HOME "/tools"
#define BUILDER_PULL_TOOLS BUILDER_HOME "/pull-tools"
#define BUILDER_NEW_LAYER BUILDER_HOME "/new-layer"
/* In memory, since it may hold credentials and the guest's disk is a file of the host's. */
#define BUILDER_JOB "/run/airlock-job.json"
/* The server's own image, which need not be sent. */
#define BUILDER_BASE_LAYER "/dev/vda"

#define BUILDER_PROGRAM "airlock-builder"
#define BUILDER_MKFS "mkfs.erofs"
#define BUILDER_PULLER "skopeo"

/* What Docker gives an image that has none. */
#define BUILDER_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
