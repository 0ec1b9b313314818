"""One word in a guest's memory and on its disk, to tell which past it has."""

IN_MEMORY = "/dev/shm/mark"
ON_DISK = "/home/user/mark"


def write(sandbox, word, flush=True):
    sandbox.sh(f"echo {word} > {IN_MEMORY}; echo {word} > {ON_DISK}; {'sync' if flush else ''}")


def read(sandbox):
    """Those in memory and on disk. The first is None after a boot."""
    on_disk, *in_memory = sandbox.sh(
        f"dd if={ON_DISK} iflag=direct status=none; ! test -e {IN_MEMORY} || cat {IN_MEMORY}"
    ).split()
    return (in_memory[0] if in_memory else None), on_disk
