"""Search paths that hide the real Firecracker, or hold a stand-in that only has a version."""

import os
from pathlib import Path


def path_with_firecracker(directory, version):
    """A PATH, built in `directory`, whose Firecracker has this version or, for None, is absent."""
    others = []
    for entry in map(Path, os.environ["PATH"].split(os.pathsep)):
        if not os.path.exists(entry / "firecracker"):
            others.append(entry)
            continue
        for program in entry.iterdir():
            if program.name != "firecracker" and not os.path.lexists(directory / program.name):
                (directory / program.name).symlink_to(program)
    if version:
        (directory / "firecracker").write_text(f"#!/bin/sh\necho Firecracker v{version}\n")
        (directory / "firecracker").chmod(0o755)
    return os.pathsep.join(map(str, [*others, directory]))
