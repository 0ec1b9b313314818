"""Caches other than the shared one."""

from .settings import CACHE

INTERPRETER = "code-interpreter-v1"


def cache_without_interpreter(directory):
    """As a new installation has it, whatever else the shared cache has gained."""
    (directory / "v1/templates").mkdir(parents=True)
    for part in ("v1/kernel", "v1/templates/base"):
        (directory / part).symlink_to(CACHE / part)
    return directory
