/*
 * One allowlist for every VMM, in force before its first instruction. QEMU and Firecracker each
 * narrow it further once they have started. Anything else fails with ENOSYS, on which libraries
 * fall back to older calls (clone3 to clone, io_uring to epoll).
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

int vmm_filter_compile(struct buffer *program, struct error *error);
