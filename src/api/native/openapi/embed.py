"""Merge parts of the OpenAPI document and print it as C: embed.py PART... VERSION"""

import json
import sys
from pathlib import Path
from typing import Any


def merge(whole: dict[str, Any], part: dict[str, Any]) -> None:
    for key, value in part.items():
        if key not in whole:
            whole[key] = value
        elif isinstance(value, dict):
            merge(whole[key], value)
        else:
            sys.exit(f"two parts of the OpenAPI document define {key!r} in the same place")


def main(parts: list[str], version: str) -> None:
    document: dict[str, Any] = {}
    for part in parts:
        merge(document, json.loads(Path(part).read_text(encoding="utf-8")))
    document["info"]["version"] = version

    print('#include "api/native/openapi.h"')
    print("const char openapi_document[] =")
    for line in json.dumps(document, indent=2).splitlines():
        print(json.dumps(line + "\n"))
    print(";")


if __name__ == "__main__":
    main(sys.argv[1:-1], sys.argv[-1])
