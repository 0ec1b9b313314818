"""The VMM alone, on the server's own snapshot: the floor under starts and transfers."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from report import SETTLE_SECONDS
from server import BUILD


class BareVm:
    """Takes the orders that bare_restore.c lists."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin
        assert process.stdout
        self.orders, self.answers = process.stdin, process.stdout
        self.finish()

    def begin(self, order: str) -> None:
        print(order, file=self.orders, flush=True)

    def finish(self) -> float:
        """The milliseconds that the order took."""
        if answer := self.answers.readline():
            return float(answer)
        raise SystemExit("the bare VM failed")

    def time(self, order: str) -> float:
        self.begin(order)
        return self.finish()


@contextmanager
def bare_vm(data: Path) -> Iterator[BareVm]:
    """With its jail and its disk made, and no VMM yet."""
    (base,) = (path.relative_to(data) for path in data.glob("bases/*"))
    (keeper,) = (path.relative_to(data) for path in data.glob("pinned/keeper-*"))
    manifest = json.loads((data / base / "manifest.json").read_text())
    vmm, boot, image = manifest["pinned"]
    disk = Path(tempfile.mkdtemp(dir=data)).relative_to(data) / "disk"
    drives = [f"{boot}/modules.erofs", f"{image}/image.erofs"]
    files = [vmm, keeper, *drives, base / "memory", base / "state", disk]
    machine = ["restore", manifest["isolation"], *manifest["shape"].values()]
    command = [BUILD / "bench/bare-restore", *files, manifest["runtime"], *machine]

    copy = ["cp", "--sparse=always", "--no-preserve=mode", str(base / "disk"), str(disk)]
    subprocess.run(copy, cwd=data, check=True)
    with subprocess.Popen(
        [str(word) for word in [*command, *manifest["rate_limits"]]],
        cwd=data,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield BareVm(process)
    shutil.rmtree(data / disk.parent)


def bare_restore(data: Path) -> float:
    with bare_vm(data) as vm:
        time.sleep(SETTLE_SECONDS)
        return vm.time("restore")
