/* Signals, turned into something that a command can wait for and clean up after. */
#pragma once

#include "base/macro.h"

#define EXIT_BY_SIGNAL(number) (128 + (number))

/* From now on the usual signals are queued instead of ending the process. */
void interrupt_catch(void);
/* SIGWINCH too, which cuts system calls short but never asks to give up. */
void interrupt_catch_resizes(void);
/* Readable while a signal is queued; -1 before interrupt_catch. */
int interrupt_fd(void);
/* The next queued signal, SIGWINCH included, or 0. */
int interrupt_take(void);

/*
 * Waits up to `timeout_ms`, and returns whether a signal asks to give up the work in hand. Each
 * signal says so once, so that cleaning up takes another one to interrupt.
 */
bool interrupt_wait(int timeout_ms);
/* The last signal for which interrupt_wait returned true, or 0. */
int interrupt_last(void);
