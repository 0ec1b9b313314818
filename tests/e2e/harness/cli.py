"""The `airlock` program as a user runs it."""

import subprocess
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE

from .server import SANITIZER_REPORT
from .settings import AIRLOCK
from .wait import deadline


class Cli:
    def __init__(self, env, prefix=()):
        self.env = env
        self.program = [*prefix, AIRLOCK]

    def having(self, **variables):
        """The same, with more variables; None removes one."""
        env = {k: v for k, v in {**self.env, **variables}.items() if v is not None}
        return Cli(env, self.program[:-1])

    def __call__(self, *words, input=b"", **options):
        done = subprocess.run(
            [*self.program, *words],
            env=self.env,
            input=input,
            capture_output=True,
            timeout=deadline(180),
            **options,
        )
        assert not SANITIZER_REPORT.search(done.stderr.decode(errors="replace")), done
        return done

    def output(self, *words, **options):
        """What a command that must succeed in silence prints, without its last newline."""
        done = self(*words, **options)
        assert (done.returncode, done.stderr) == (0, b""), done
        return done.stdout.decode().removesuffix("\n")

    def complaint(self, status, *words, **options):
        """What a command that must fail with `status` says."""
        done = self(*words, **options)
        assert (done.returncode, done.stdout) == (status, b""), done
        return done.stderr.decode()

    @contextmanager
    def start(self, *words, **options):
        options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, **options}
        with subprocess.Popen([*self.program, *words], env=self.env, **options) as process:
            try:
                yield process
            finally:
                process.kill()
