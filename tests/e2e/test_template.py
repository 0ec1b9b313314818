"""The base template, and what each clone of its snapshot has of its own."""

import base64
import io
import re
import time
import zipfile
from dataclasses import dataclass

import pytest

from harness import Sandbox

pytestmark = pytest.mark.guest_only

MIB = 1024 * 1024
CLOCK_TOLERANCE = 1


def test_the_guest_is_debian_with_the_usual_tools(sandbox):
    script = """
        . /etc/os-release; echo $ID
        bash -c 'echo bash $BASH_VERSINFO'
        python3 -V; python -V; git --version
        curl --version | head -n 1
        tput -T xterm-256color colors
        ps -o pid= -p 1
        ip -brief link show lo
    """
    expected = r"""debian
bash 5
(Python 3\.\S+)
\1
git version .*
curl .*
256
 *1
lo .*UP.*"""
    assert re.fullmatch(expected, sandbox.sh(script))


def test_the_default_user_is_ordinary_and_sudo_asks_nothing(sandbox):
    result = sandbox.run(["sh", "-ec", "getent passwd $(id -u); pwd; echo $LANG; sudo -n id -u"])
    assert result.stdout.decode().splitlines() == [
        "user:x:1000:1000::/home/user:/bin/bash",
        "/home/user",
        "C.UTF-8",
        "0",
    ]
    assert result.stderr == b""


def test_python_finds_its_bytecode_and_the_public_certificate_authorities(sandbox):
    program = "import ssl; print(ssl.create_default_context().cert_store_stats()['x509_ca'])"
    result = sandbox.run(["python", "-v", "-c", program])
    assert int(result.stdout) > 100
    loaded = re.findall(rb"^# code object from '?([^'\n]+)", result.stderr, re.MULTILINE)
    assert loaded and all(path.endswith(b".pyc") for path in loaded), loaded


def greeter_wheel():
    """A package whose command `greet` says hello."""
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeter.py", "def main(): print('hello')\n")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"greeter-1.dist-info/{name}", text)
    return wheel.getvalue()


@pytest.mark.slow
def test_pip_installs_commands_onto_the_users_path(fresh_sandbox):
    fresh_sandbox.sh(
        'echo "$DATA" | base64 -d >"$WHEEL"; pip install --no-index "$WHEEL"',
        env={
            "DATA": base64.b64encode(greeter_wheel()).decode(),
            "WHEEL": "greeter-1-py3-none-any.whl",
        },
    )
    assert fresh_sandbox.output(["greet"]) == "hello"
    assert (
        fresh_sandbox.output(["bash", "-lc", "command -v greet"]) == "/home/user/.local/bin/greet"
    )


def test_a_virtual_environment_works_and_has_a_pip_to_install(sandbox):
    # Installing that pip compiles it, which is too slow under emulation.
    script = """
        python -m venv --without-pip /tmp/template-venv
        . /tmp/template-venv/bin/activate
        python -c 'import ensurepip, sys; print(sys.prefix, ensurepip.version())'
    """
    assert re.fullmatch(r"/tmp/template-venv \d+\.[\d.]+", sandbox.sh(script))


def test_the_image_holds_nothing_of_the_building_host(fresh_sandbox):
    """Looks at the image itself, where the agent has written nothing. Whatever prints is a leak."""
    script = """
        mount -t erofs -o ro /dev/vda /mnt
        cd /mnt
        cat etc/hostname etc/resolv.conf etc/machine-id
        grep -vE 'localhost|ip6-|^$' etc/hosts || true
        grep -E '@|signed-by' etc/apt/sources.list || true
        find var/log tmp usr/local var/cache/apt var/lib/apt/lists -type f ! -empty
        find root home -type f ! -name .profile ! -name '.bash*'
        find etc/ssl/certs -lname '/*' ! -lname '/usr/share/ca-certificates/mozilla/*'
        cat var/lib/dpkg/info/*.list >/tmp/packaged
        find etc/apt/*.d etc/dpkg/*.d -type f -printf '/%p\n' | grep -vxFf /tmp/packaged || true
        awk -F: '$3 >= 1000 && $1 != "user" && $1 != "nobody"' etc/passwd
    """
    assert fresh_sandbox.sh(script, user="root") == ""


def test_each_sandbox_writes_to_a_disk_of_its_own(make_sandbox):
    writer, neighbour = make_sandbox(), make_sandbox()
    writer.sh(
        "echo mine >/usr/note; rm /usr/bin/git; sync; echo 3 >/proc/sys/vm/drop_caches", user="root"
    )
    look = "cat /usr/note || true; ls /usr/bin/git || true"
    assert writer.sh(look) == "mine"
    assert neighbour.sh(look) == "/usr/bin/git"
    writer.delete()
    assert make_sandbox().sh(look) == "/usr/bin/git"


def assert_shape(sandbox, vcpu, memory_mib, disk_mib):
    script = "nproc; awk '/^MemTotal/ { print $2 }' /proc/meminfo; stat -f -c '%b %S' /"
    cpus, memory_kib, blocks, block_size = map(int, sandbox.sh(script).split())
    assert cpus == vcpu
    # The kernel and the file system each keep a share for themselves.
    assert 0.8 * memory_mib < memory_kib / 1024 <= memory_mib
    assert 0.8 * disk_mib < blocks * block_size / MIB <= disk_mib


def test_the_default_shape(sandbox):
    assert_shape(sandbox, vcpu=1, memory_mib=1024, disk_mib=8192)


def test_vcpus_memory_and_disk_are_selectable(make_sandbox):
    shape = {"vcpu": 2, "memory_mib": 640, "disk_mib": 300}
    sandbox = make_sandbox(resources=shape)
    assert_shape(sandbox, **shape)

    for vcpu, cpu_max in [(1, "100000 100000"), (4, "200000 100000")]:
        sandbox.api.operate("PATCH", sandbox.path, json={"resources": {"vcpu": vcpu}})
        assert sandbox.api.get(f"{sandbox.path}/stats").json()["cpu_max"] == cpu_max


@dataclass
class Clone:
    """What a sandbox's very first command saw, and the host's time before and after it."""

    sandbox: Sandbox
    before: float
    random: str
    uuid: str
    clock: str
    hostname: str
    machine_id: str
    boot_began: str
    after: float

    @classmethod
    def observe(cls, sandbox):
        script = """
            od -An -N16 -tx8 /dev/urandom
            cat /proc/sys/kernel/random/uuid
            date +%s.%N
            hostname
            cat /etc/machine-id
            dmesg | grep -m 1 'as init process'
        """
        return cls(sandbox, time.time(), *sandbox.sh(script, user="root").splitlines(), time.time())


@pytest.fixture(scope="module")
def clones(server, make_module_server):
    """Two from the shared server's pool, and two restored on demand from the same snapshot."""
    # A clock that stood still since the snapshot must be wrong by more than the tolerance.
    time.sleep(2 * CLOCK_TOLERANCE)
    unpooled = make_module_server()
    with server.create() as first, server.create() as second:
        yield [
            Clone.observe(each) for each in (first, second, unpooled.create(), unpooled.create())
        ]


def test_clones_come_from_one_boot(clones):
    assert len({clone.boot_began for clone in clones}) == 1


def test_each_clone_has_the_right_time(clones):
    for clone in clones:
        assert clone.before - CLOCK_TOLERANCE < float(clone.clock) < clone.after + CLOCK_TOLERANCE


@pytest.mark.parametrize("field", ["random", "uuid", "hostname", "machine_id"])
def test_no_two_clones_share(clones, field):
    assert len({getattr(clone, field) for clone in clones}) == len(clones)


def test_a_clones_identity_is_well_formed(clones):
    clone = clones[0]
    assert re.fullmatch("[0-9a-f]{32}", clone.machine_id)
    assert clone.sandbox.sh("cat /etc/hostname") == clone.hostname
    assert clone.sandbox.output(["getent", "ahostsv4", clone.hostname]).startswith("127.")
