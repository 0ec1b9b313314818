/*
 * The client commands. Each returns its exit status, or -1 with an error for main to print. The
 * client comes unconnected, so that a command can refuse its arguments before any server starts.
 */
#pragma once

#include "cli/arguments.h"
#include "cli/client.h"

#define EXIT_USAGE 2

typedef int client_command(struct client *client, const struct arguments *arguments,
                           struct error *error);

client_command command_run;
client_command command_exec;
client_command command_shell;
client_command command_create;
client_command command_ls;
client_command command_rm;
client_command command_change_state;
client_command command_fork;
client_command command_checkpoint;
client_command command_checkpoint_every;
client_command command_checkpoint_ls;
client_command command_checkpoint_rm;
client_command command_rollback;
client_command command_cp;
client_command command_port_forward;
client_command command_secret_set;
client_command command_secret_ls;
client_command command_secret_rm;
client_command command_audit;
client_command command_env;
client_command command_mcp;
client_command command_key_create;
client_command command_key_ls;
client_command command_key_rm;
client_command command_backup_create;
client_command command_backup_restore;
client_command command_maintenance_begin;
client_command command_maintenance_end;
client_command command_maintenance_status;
client_command command_template_build;
client_command command_template_ls;
client_command command_template_show;
client_command command_template_tag;
client_command command_template_rm;

/* These two read their own arguments, and print their own errors. */
int command_serve(int argc, char **argv);
int command_doctor(int argc, char **argv);
