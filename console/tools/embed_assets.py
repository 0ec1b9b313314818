"""Write the console's files as the C table that src/api/console/assets.h declares."""

import argparse
import hashlib
import json
from pathlib import Path

TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
LINE_BYTES = 64
TAG_DIGITS = 32


def literal(content: bytes) -> str:
    lines = (content[start : start + LINE_BYTES] for start in range(0, len(content), LINE_BYTES))
    return "\n".join('"' + "".join(f"\\{byte:o}" for byte in line) + '"' for line in lines)


def entry(path: str, file: Path) -> str:
    content = file.read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:TAG_DIGITS]}"'
    texts = ", ".join(json.dumps(text) for text in (path, TYPES[file.suffix], tag))
    return f'{{{texts}, {{(const uint8_t *)""\n{literal(content)}, {len(content)}}}}},\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xterm", nargs="*", type=Path)
    parser.add_argument("--from", dest="root", type=Path, required=True)
    parser.add_argument("--to", type=Path, required=True)
    parser.add_argument("--depfile", type=Path, required=True)
    options = parser.parse_args()

    found = sorted(options.root.rglob("[!.]*"))
    files = {str(file.relative_to(options.root)): file for file in found if file.suffix in TYPES}
    files |= {f"terminal/{file.name}": file for file in options.xterm}
    entries = "".join(entry(path, file) for path, file in files.items())
    options.to.write_text(
        '#include "api/console/assets.h"\n'
        f"const struct asset console_assets[] = {{\n{entries}{{0}},\n}};\n"
    )
    sources = " ".join(str(path).replace(" ", "\\ ") for path in [options.root, *found])
    options.depfile.write_text(f"{options.to}: {sources}\n")


if __name__ == "__main__":
    main()
