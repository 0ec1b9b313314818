/*
 * The synthetic addresses, from 198.18.0.0/15, that stand for names in this sandbox. An entry
 * grants nothing: it only says which name a flow is to be judged and dialled by. No I/O.
 */
#pragma once

#include <netinet/in.h>

#include "base/macro.h"

/* Past this, the name that has been unused for longest is forgotten. */
#define NAMES_MAX 4096

/* A name mostly gets the same address in every gateway, so that a restart goes unnoticed. */
struct in_addr names_assign(const char *name);
bool names_is_synthetic(struct in_addr address);
/* NULL if it is not known. Valid until the next names_assign. */
const char *names_find(struct in_addr address);
