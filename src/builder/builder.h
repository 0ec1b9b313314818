/*
 * The program that does a build's jobs inside a microVM (proto/build_job.h). The VM is the
 * boundary: chroot is used so that links and paths mean what they will mean in the image.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "proto/build_job.h"

/* Emptied before each job. */
#define SCRATCH BUILDER_HOME "/scratch"
/* What a job leaves here becomes its layer. */
#define UPPER SCRATCH "/upper"
#define ROOT SCRATCH "/root"

/* It may add to `result`. */
typedef int job_doer(json_t *job, json_t *result, struct error *error);

job_doer do_run;
job_doer do_mkdir;
job_doer do_copy;
job_doer do_scan;
job_doer do_pull;
job_doer do_load;
