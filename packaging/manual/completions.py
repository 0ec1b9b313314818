"""The tables in the three shells' completion scripts.

Each is a `case` on the command's name so far, whose arms set the same variables:

  subcommands  the words that continue the name
  flags        the options' spellings
  values       the options that take a value, each followed by its kind
  operands     the kind of each operand
  rest         the kind of all later ones

In zsh and fish, the first two have a description after each word.
"""

import shlex
from collections.abc import Callable, Iterator

from cli_help import Command, Program

# By the name that --help gives a value or an operand. The scripts can list each of these kinds.
KINDS = {
    "CHECKPOINT": "checkpoint",
    "CHECKPOINT_ID": "checkpoint",
    "CONTEXT": "directory",
    "DESTINATION": "file",
    "DIR": "directory",
    "FILE": "file",
    "KEY_ID": "key",
    "PATH": "file",
    "SANDBOX": "sandbox",
    "SOURCE": "file",
    # From here on the words are the guest's.
    "COMMAND": "guest",
}

Variables = dict[str, list[str]]


def kind_of(name: str) -> str:
    return KINDS.get(name.strip("[]."), "none")


def subcommands_of(program: Program, name: str) -> dict[str, str]:
    """A word that only leads to more is described by those."""
    prefix = f"{name} ".lstrip()
    below = {
        c.name.removeprefix(prefix): c.summary
        for c in program.commands
        if c.name.startswith(prefix)
    }
    groups: dict[str, list[str]] = {}
    for first, *later in map(str.split, below):
        groups.setdefault(first, []).extend(later)
    return {word: below.get(word, ", ".join(later)) for word, later in groups.items()}


def arms(program: Program, label: Callable[[str, str], str]) -> Iterator[tuple[str, Variables]]:
    """`label` joins a word and its description."""
    commands = {command.name: command for command in program.commands}
    for name in dict.fromkeys(["", *subcommands_of(program, ""), *commands]):
        command = commands.get(name, Command(name, "", "", []))
        flags = [(spelling, option) for option in command.options for spelling in option.spellings]
        yield (
            name,
            {
                "subcommands": [label(*item) for item in subcommands_of(program, name).items()],
                "flags": [label(flag, option.help) for flag, option in flags],
                "values": [w for flag, o in flags if o.value for w in (flag, kind_of(o.value))],
                "operands": [kind_of(operand) for operand in command.operands],
                "rest": [
                    kind_of(operand) for operand in command.operands if operand.endswith("...")
                ],
            },
        )


def bourne_table(program: Program, label: Callable[[str, str], str]) -> dict[str, str]:
    lines = []
    for name, variables in arms(program, label):
        lines.append(f"    {shlex.quote(name)})")
        lines += [f"        {key}=({shlex.join(words)})" for key, words in variables.items()]
        lines.append("        ;;")
    return {"table": "\n".join(lines)}


def bash_parts(program: Program) -> dict[str, str]:
    return bourne_table(program, lambda word, _: word)


def zsh_parts(program: Program) -> dict[str, str]:
    return bourne_table(program, lambda word, text: f"{word}:{text}")


def fish_parts(program: Program) -> dict[str, str]:
    lines = []
    for name, variables in arms(program, lambda word, text: f"{word}\t{text}"):
        lines.append(f"        case {shlex.quote(name)}")
        lines += [
            f"            set -- {key} {shlex.join(words)}" for key, words in variables.items()
        ]
    return {"table": "\n".join(lines)}
