"""A file system on a loop device, mounted only in a namespace of its own. It takes root."""

import fcntl
import os
import struct
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from .wait import wait_until

SIZE = 8 << 30
LOOP_MAJOR = 7
FS_IOC_SHUTDOWN = 0x8004587D
WITHOUT_FLUSHING = 2
FORMATS = {
    # Blocks that are kept for root would let a test fill more than a server can.
    "ext4": ["mkfs.ext4", "-q", "-m", "0", "-E", "lazy_journal_init"],
    "btrfs": ["mkfs.btrfs", "-q"],
    "xfs": ["mkfs.xfs", "-q"],
}


class Volume:
    """`path` reaches it from any namespace, and `prefix` runs a command in its own.

    That is a copy of ours or, with `within`, of the namespaces that such a prefix enters.
    """

    def __init__(self, kind, within=(), size=SIZE):
        self.kind, self.size = kind, size
        with ExitStack() as made:
            home = Path(made.enter_context(tempfile.TemporaryDirectory(prefix="airlock-")))
            self._image, self._mount_point = home / "image", home / "mounted"
            self._mount_point.mkdir()
            with self._image.open("w") as image:
                image.truncate(size)
            subprocess.run([*FORMATS[kind], self._image], check=True, stdout=subprocess.DEVNULL)

            # The namespace, the mount and the loop device all end with its input.
            holder = subprocess.Popen(
                [*within, "unshare", "--mount", "sh", "-c", "echo; exec cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # after Ctrl-C, the teardown still needs `path`
            )
            assert made.enter_context(holder).stdout.readline()
            self.prefix = ["nsenter", "--mount", "--net", "--target", str(holder.pid)]
            self.path = Path(f"/proc/{holder.pid}/root{self._mount_point}")
            self._mount()
            self.close = made.pop_all().close

    def _mount(self):
        command = ["mount", "--options", "loop", self._image, self._mount_point]
        subprocess.run([*self.prefix, *command], check=True)

    @property
    def free(self):
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def fill(self, leaving=0):
        """Takes all but so many bytes, or a little less."""
        with (self.path / "filler").open("ab", buffering=0) as filler:
            size = self.size
            while size >= 4096:
                end = os.fstat(filler.fileno()).st_size
                try:
                    if leaving and self.free - size < leaving:
                        raise OSError
                    os.posix_fallocate(filler.fileno(), end, size)
                except OSError:
                    size //= 2

    def empty(self):
        with suppress(FileNotFoundError):
            (self.path / "filler").unlink()
        wait_until(lambda: self.free > self.size // 2, "the filler's blocks to be free")

    def cut_power(self):
        """From now on nothing reaches the device, not even the journal. btrfs cannot do this."""
        fd = os.open(self.path, os.O_DIRECTORY)
        try:
            assert os.major(os.fstat(fd).st_dev) == LOOP_MAJOR and os.path.ismount(self.path)
            fcntl.ioctl(fd, FS_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING))
        finally:
            os.close(fd)

    def mount_again(self):
        unmount = [*self.prefix, "umount", self._mount_point]
        wait_until(lambda: subprocess.run(unmount).returncode == 0, "the volume to be unused")
        self._mount()
