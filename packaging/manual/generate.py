"""usage: generate.py AIRLOCK MAN_PAGE BASH ZSH FISH

Writes the man page and the shell completions of that build of the program. Each is a template
beside this file, with its @parts@ filled in.
"""

import sys
from pathlib import Path

import completions
import man_page
from cli_help import read_program

TEMPLATES = {
    "airlock.1.in": man_page.parts,
    "airlock.bash.in": completions.bash_parts,
    "airlock.zsh.in": completions.zsh_parts,
    "airlock.fish.in": completions.fish_parts,
}


def main(airlock: str, *outputs: str) -> None:
    program = read_program(str(Path(airlock).resolve()))
    for (template, parts), output in zip(TEMPLATES.items(), outputs, strict=True):
        text = Path(__file__).with_name(template).read_text()
        for name, part in parts(program).items():
            text = text.replace(f"@{name}@", part)
        Path(output).write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
