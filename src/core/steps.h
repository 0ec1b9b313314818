/* The steps that plans are made of. Each is described where it is defined. */
#pragma once

#include "core/run.h"

/* steps_vm.c */
step await_base;
step restore_new_vm;
step restore_saved_vm;
step blame_earlier_vmm;
step boot_vm;
step adopt_vm;
step adopt_network;
step identify_guest;
step run_start_command;
step reseed_guest;
step set_clock;
step try_to_set_clock;
step try_to_flush_disk;
step try_to_flush_disk_briefly;
step pause_vm;
step resume_vm;
step save_vm;
step prepare_network;
step connect_network;
step finish_network;
step halt_vm;
step erase_vm;

/* steps_saved.c */
step begin_sealed_state;
step begin_passing_state;
step share_own_state;
step choose_checkpoint;
step copy_disk;
step take_disk;
step complete_state;
step merge_state;
step merge_state_later;
step unpack_disk;

/* steps_record.c */
step admit;
step check_checkpoint;
step check_host;
step check_memory_is_lost;
step fail_as_recorded;
step fail_as_interrupted;
step record_running;
step record_resumed;
step record_woken;
step record_paused;
step record_suspended;
step record_stopped;
step record_unpacked;
step record_failed;
step record_lost;
step record_failed_wake;
step record_checkpoint;
step record_rewound;
step record_deleting;
step record_deleted;

/* fork.c */
step admit_children;
step start_children;
step check_children;
step delete_children;
