"""Checks that each of the given files under src/ includes only from its own or a lower layer."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Modules of one layer stand side by side, and do not use each other.
LAYERS = [
    ["base"],
    ["proto"],
    ["http"],
    ["store", "recipe"],
    ["runtime"],
    ["guest", "launcher", "keeper", "gateway", "dialer", "core"],
    ["builder"],
    ["api/common"],
    ["api/proxy"],
    ["api/native", "api/e2b", "api/mcp", "api/console"],
    ["api/front"],
    ["cli"],
]
RANK = {module: rank for rank, layer in enumerate(LAYERS) for module in layer}
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def module_of(path: str) -> str | None:
    if ".." in path:
        return None
    return next((module for module in RANK if path.startswith(f"{module}/")), None)


def violations(path: str) -> Iterator[str]:
    own = module_of(path.removeprefix("src/"))
    if not own:
        yield f"{path}: belongs to no layer"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            used = module_of(match[1])
            if not used:
                yield f"{path}:{number}: name {match[1]} by its path below src/"
            elif used != own and RANK[used] >= RANK[own]:
                yield f"{path}:{number}: {own} may not use {used}"


if __name__ == "__main__":
    sys.exit("\n".join(found for path in sys.argv[1:] for found in violations(path)) or None)
