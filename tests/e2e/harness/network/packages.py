"""Repositories for package tools, below the directory that the test hosts serve."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def make_wheel(directory):
    """The module `greeting`, in the index /files/simple."""
    about = "greeting-1.0.dist-info"
    members = {
        "greeting.py": "print('hello from a wheel')\n",
        f"{about}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/RECORD": "",
    }
    path = write(directory / "files/simple/greeting/greeting-1.0-py3-none-any.whl", "")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in members.items():
            wheel.writestr(name, text)


def make_deb(directory):
    """The package `greeting`, in the flat and unsigned repository /files/apt."""
    control = "Package: greeting\nVersion: 1.0\nArchitecture: all\n"
    control += "Maintainer: Tests <tests@example.com>\nDescription: a greeting\n"
    write(directory / "deb/DEBIAN/control", control).parent.chmod(0o755)
    write(directory / "deb/usr/share/greeting", "hello from a deb\n")
    deb = write(directory / "files/apt/greeting.deb", "")
    subprocess.run(["dpkg-deb", "-Zgzip", "--build", directory / "deb", deb], check=True)
    index_debs(deb.parent)


def index_debs(repository):
    entries = []
    for deb in repository.glob("*.deb"):
        control = subprocess.check_output(["dpkg-deb", "--field", deb], text=True)
        content = deb.read_bytes()
        where = f"Filename: ./{deb.name}\nSize: {len(content)}\n"
        entries.append(f"{control}{where}SHA256: {hashlib.sha256(content).hexdigest()}\n")
    write(repository / "Packages", "\n".join(entries))


def mirror_debs(sandbox, names, repository, work):
    """Fetches, with this machine's apt, what the sandbox's would fetch to install `names`."""
    for partial in ("lists/partial", "archives/partial"):
        (work / partial).mkdir(parents=True)
    options = {
        "Dir::State::status": write(work / "status", sandbox.sh("cat /var/lib/dpkg/status; echo")),
        "Dir::Etc::sourcelist": write(work / "list", sandbox.sh("cat /etc/apt/sources.list")),
        "Dir::Etc::sourceparts": "/dev/null",
        "Dir::Etc::preferences": "/dev/null",
        "Dir::Etc::preferencesparts": "/dev/null",
        "Dir::Etc::trusted": DEBIAN_KEYRING,
        "Dir::State": work,
        "Dir::Cache": work,
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "install", "-d", "--no-install-recommends", *names], check=True)
    repository.mkdir(parents=True)
    for deb in work.glob("archives/*.deb"):
        shutil.move(deb, repository / f"{deb.name.partition('_')[0].replace('+', 'p')}.deb")
    index_debs(repository)


def make_npm_package(directory, origin):
    """The package `@tests/greeting`, in the registry /files/npm."""
    about = {"name": "@tests/greeting", "version": "1.0.0"}
    members = {"package.json": json.dumps(about), "index.js": "console.log('hello from npm')"}
    with tarfile.open(write(directory / "files/npm/greeting.tgz", ""), "w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    version = {**about, "dist": {"tarball": f"{origin}/files/npm/greeting.tgz"}}
    listing = {**about, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    write(directory / "files/npm/@tests%2fgreeting", json.dumps(listing))


def git(repository, *words):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com"]
    command = ["git", *identity, "-C", repository, *words]
    return subprocess.check_output(command, text=True).strip()


def make_repository(directory):
    """/git/project, with one commit."""
    repository = write(directory / "git/project/README", "hello from git\n").parent
    git(repository, "init", "--quiet", "--initial-branch=main")
    git(repository, "add", "README")
    git(repository, "commit", "--quiet", "--no-gpg-sign", "--message=Begin")
    return repository
