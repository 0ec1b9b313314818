"""Interactive shells on a terminal. Each gives a function from a line to what Tab makes of it."""

import os
import pty
import re
import select
import subprocess
from contextlib import contextmanager

from .wait import deadline

# Each shell binds this key to print its line between brackets, and to clear it.
REPORT = "\x0f"  # Ctrl-O
REPORTED = re.compile(rb"<<<(airlock .*?) *>>>")


@contextmanager
def interactive(command, setup, env, cwd):
    ours, theirs = pty.openpty()

    def read_until(pattern):
        seen = b""
        while not (found := re.search(pattern, seen)):
            assert select.select([ours], [], [], deadline())[0], seen
            seen += os.read(ours, 65536)
        return found

    def complete(line):
        os.write(ours, f"{line}\t{REPORT}".encode())
        return read_until(REPORTED)[1].decode()

    with subprocess.Popen(
        ["setsid", "--ctty", *command],
        env={**env, "TERM": "dumb"},
        cwd=cwd,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as shell:
        os.close(theirs)
        try:
            os.write(ours, f"{setup}; echo set'' up\n".encode())
            read_until(b"set up")
            yield complete
        finally:
            shell.kill()
            os.close(ours)


def bash(share, env, cwd):
    setup = (
        f"XDG_DATA_DIRS={share}; source /usr/share/bash-completion/bash_completion; "
        r"""bind -x '"\C-o": echo "<<<$READLINE_LINE>>>"; READLINE_LINE='"""
    )
    return interactive(["bash", "--norc"], setup, env, cwd)


def zsh(share, env, cwd):
    setup = (
        f"fpath+=({share}/zsh/site-functions); autoload compinit; compinit -u -D; "
        """report() { print -r "<<<$BUFFER>>>"; BUFFER=; }; zle -N report; bindkey '^O' report"""
    )
    return interactive(["zsh", "--no-rcs"], setup, env, cwd)


def fish(share, env, cwd):
    setup = (
        f"set fish_complete_path {share}/fish/vendor_completions.d; "
        r"""bind \co 'echo "<<<"(commandline)">>>"; commandline ""'"""
    )
    return interactive(["fish", "--no-config", "--private"], setup, env, cwd)
