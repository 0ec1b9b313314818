"""Copy xterm.js out of the packages that the lock file pins: get_xterm.py NPM SOURCE OUTPUT"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

WANTED = {"xterm": ["lib/xterm.mjs", "css/xterm.css"], "addon-fit": ["lib/addon-fit.mjs"]}
OPTIONS = ["--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"]


def main(npm: str, source: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(source / name, scratch)
        if subprocess.run([npm, "ci", *OPTIONS], cwd=scratch, stdout=subprocess.DEVNULL).returncode:
            sys.exit("npm could not get xterm.js. Meson's -Dterminal=disabled builds without it.")
        for package, files in WANTED.items():
            root = Path(scratch, "node_modules/@xterm", package)
            notice = b"/*\n" + (root / "LICENSE").read_bytes() + b"*/\n"
            for file in files:
                # No source map is served.
                content = (root / file).read_bytes().partition(b"//# sourceMappingURL=")[0]
                (output / Path(file).name).write_bytes(notice + content)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
