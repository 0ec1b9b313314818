/* The standard streams of a process: back-pressure both ways, and where its output ends. */
#pragma once

#include "guest/process.h"
#include "guest/spawn.h"

void process_io_open(struct process *process, const struct spawned *spawned);
void process_io_on_exit(struct process *process);

/* Call when a reader of the journal has come, gone or moved. Output waits for the slowest. */
void process_pace_output(struct process *process);
/* The process has exited, and all that it wrote is in the journal. */
bool process_output_is_complete(const struct process *process);

bool process_input_is_open(const struct process *process);
/* Takes all of `bytes`. Call it only while the input is open and nothing is pending. */
void process_write_input(struct process *process, struct span bytes);
void process_end_input(struct process *process);
