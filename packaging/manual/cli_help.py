"""The CLI's commands and options, as its --help prints them from its tables."""

import re
import subprocess
from dataclasses import dataclass

COMMAND = re.compile(r"^  ([a-z][a-z -]*?) +([A-Z].*)$", re.MULTILINE)
OPTION = re.compile(r"^ +(?:-(\w), )?--([\w-]+)(?: ([A-Z]\S*))?\s+(\S.*)$", re.MULTILINE)
VARIABLE = re.compile(r"^  (AIRLOCK_\w+) +(.*)$", re.MULTILINE)


@dataclass
class Option:
    letter: str  # or ""
    name: str
    value: str  # such as "FILE", or ""
    help: str

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


@dataclass
class Command:
    name: str  # one word or two
    summary: str
    syntax: str  # what follows the name in the usage line
    options: list[Option]

    @property
    def operands(self) -> list[str]:
        """Such as "[SANDBOX]" and "NAME...", in order."""
        return [w for w in self.syntax.split() if not w.startswith(("[OPTION]", "[-"))]


@dataclass
class Program:
    version: str
    commands: list[Command]
    variables: list[tuple[str, str]]


def read_program(path: str) -> Program:
    def output(*words: str) -> str:
        return subprocess.check_output([path, *words], text=True)

    def read_command(name: str, summary: str) -> Command:
        usage, _, rest = output(*name.split(), "--help").partition("\n")
        options = [Option(*found) for found in OPTION.findall(rest)]
        return Command(name, summary, usage.removeprefix(f"usage: airlock {name}").strip(), options)

    overview = output("--help")
    return Program(
        version=output("--version").split()[1],
        commands=[read_command(*found) for found in COMMAND.findall(overview)],
        variables=VARIABLE.findall(overview),
    )
