"""The parts of airlock.1.in that come from the program, in roff."""

from cli_help import Command, Option, Program


def escape(text: str) -> str:
    for plain, escaped in ("\\", "e"), ("-", "-"), ("~", "(ti"), ("'", "(aq"), ("`", "(ga"):
        text = text.replace(plain, "\\" + escaped)
    return text


def entry(tag: str, text: str) -> str:
    """A line that starts with a dot would be a request, but for the \\&."""
    return f".TP\n{tag}\n\\&{escape(text)}"


def describe_option(option: Option) -> str:
    tag = ", ".join(f"\\fB{escape(spelling)}\\fR" for spelling in option.spellings)
    return entry(f"{tag} \\fI{escape(option.value)}\\fR" if option.value else tag, option.help)


def describe_command(command: Command) -> str:
    heading = f'.SS "airlock {escape(command.name)} \\fR{escape(command.syntax)}"'
    options = [describe_option(option) for option in command.options if option.name != "help"]
    return "\n".join([heading, f"{escape(command.summary)}.", *options])


def parts(program: Program) -> dict[str, str]:
    return {
        "version": program.version,
        "commands": "\n".join(map(describe_command, program.commands)),
        "variables": "\n".join(entry(f".B {name}", text) for name, text in program.variables),
    }
