#!/bin/sh
# Takes a checkpoint, ruins the sandbox, and gets its files back by rolling back.
set -eu

box=$(airlock create)
trap 'airlock rm "$box" >/dev/null' EXIT

airlock exec "$box" -- sh -c 'echo "a day of work" >notes'
airlock checkpoint "$box" --name before >/dev/null

airlock exec --user root "$box" -- rm /home/user/notes /usr/bin/cat
airlock exec "$box" -- cat notes || echo "ruined"

airlock rollback "$box" before >/dev/null
airlock exec "$box" -- cat notes
