"""File systems for a data directory."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNS = 0x20000
IMAGE_SIZE = "64G"


def file_system_of(path: Path) -> str:
    command = ["findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", path]
    return subprocess.check_output([str(word) for word in command], text=True).strip()


def why_no_btrfs() -> str | None:
    if os.geteuid() != 0:
        return "only root can mount one"
    if "btrfs" not in Path("/proc/filesystems").read_text():
        return "this kernel has not loaded it"
    return None


@contextmanager
def btrfs(home: Path) -> Iterator[Path]:
    """On a loop device, in a mount namespace that this process enters for good."""
    image, mounted = home / "btrfs.img", home / "btrfs"
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    mounted.mkdir()
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["truncate", "--size", IMAGE_SIZE, image], check=True)
    subprocess.run(["mkfs.btrfs", "--quiet", image], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["mount", "--options", "loop", image, mounted], check=True)
    try:
        yield mounted
    finally:
        subprocess.run(["umount", "--lazy", mounted], check=True)
