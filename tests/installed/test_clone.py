"""`meson install` from a clone that has since been removed."""

import os

from system import BUILT, run


def test_run_works_without_the_checkout(tmp_path):
    assert not (BUILT / "clone").exists()
    script = "uname -r; exit 3"
    env = {**os.environ, "AIRLOCK_DATA_DIR": str(tmp_path)}
    kernel = run(
        BUILT / "prefix/bin/airlock", "run", "sh", "-c", script, status=3, env=env, cwd="/"
    )
    assert kernel.endswith("-cloud-amd64")
