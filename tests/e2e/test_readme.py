"""The README's walk-through, exactly as it is printed."""

import os
import re
import subprocess

import pytest

from harness import BUILD_DIR, ROOT, deadline


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give it port 8080 in a namespace")
def test_the_api_walk_through(make_server):
    section = (ROOT / "README.md").read_text().partition("## The API")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))

    # Never started: it lends a data directory with a snapshot, and ends whatever is left in it.
    lender = make_server(start=False)
    (lender.home / ".local/share").mkdir(parents=True)
    (lender.home / ".local/share/airlock").symlink_to(lender.data_dir)
    (lender.home / "build").symlink_to(BUILD_DIR)
    cache = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
    environment = {
        name: os.environ[name] for name in ("PATH", "AIRLOCK_CACHE_DIR") & os.environ.keys()
    }

    in_namespaces = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    result = subprocess.run(
        [*in_namespaces, "bash", "-eo", "pipefail", "-c", f"ip link set lo up\n{script}wait $!"],
        cwd=lender.home,
        env={**environment, "HOME": str(lender.home), "XDG_CACHE_HOME": cache},
        capture_output=True,
        text=True,
        timeout=deadline(180),
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.endswith('Hello from 42\n"succeeded"\n')
