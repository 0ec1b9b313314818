"""What the soak asks of E2B's SDK. This runs in the SDK's process, and the caller judges."""

import tempfile
from pathlib import Path

import e2b
import httpx

PATIENCE = None  # seconds, which the caller sets
DAY = 86400
NO_WAY_OUT = ["0.0.0.0/0"]

# By id. Their tokens must outlast every restart and every pause.
handles = {}


def patiently():
    """The caller repeats a call itself, since it has to know of each try."""
    return {"request_timeout": PATIENCE, "retries": 0}


def keep(sandbox):
    if isinstance(sandbox, Exception):
        raise sandbox
    handles[sandbox.sandbox_id] = sandbox
    return sandbox.sandbox_id


def create(template, timeout=DAY):
    return keep(e2b.Sandbox.create(template, timeout, allow_internet_access=False, **patiently()))


def fork(name):
    return keep(*handles[name].fork(count=1, timeout=DAY))


def kill(name):
    return handles[name].kill()


def pause(name, mode):
    handles[name].pause(mode=mode)


def connect(name):
    handles[name].connect(timeout=DAY)


def snapshot(name, label):
    handles[name].create_snapshot(name=label)


def delete_snapshots():
    for one in e2b.Sandbox.list_snapshots(**patiently()).next_items():
        e2b.Sandbox.delete_snapshot(one.snapshot_id, **patiently())


def set_timeout(name, seconds):
    handles[name].set_timeout(seconds)


def describe(name):
    sandbox = handles[name]
    sandbox.set_paused_retention(DAY)
    sandbox.get_metrics()
    sandbox.is_running()
    return {
        "end": sandbox.get_info().end_at.timestamp(),
        "listed": [one.sandbox_id for one in e2b.Sandbox.list(**patiently()).next_items()],
    }


def run(name, command):
    return handles[name].commands.run(command, timeout=PATIENCE).stdout


def write_file(name, path, text):
    handles[name].files.write(path, text)


def read_file(name, path):
    return handles[name].files.read(path)


def converse(name, word):
    """Leaves a command, finds it again, and gives it input."""
    commands = handles[name].commands
    started = commands.run("cat", background=True, stdin=True, timeout=10 * PATIENCE)
    started.disconnect()
    is_listed = started.pid in [process.pid for process in commands.list()]
    found = commands.connect(started.pid, timeout=PATIENCE)
    found.send_stdin(word)
    found.close_stdin()
    return is_listed, found.wait().stdout


def type_in_terminal(name, word):
    pty, shown = handles[name].pty, []
    terminal = pty.create(e2b.PtySize(rows=24, cols=80), timeout=PATIENCE)
    pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    pty.send_stdin(terminal.pid, f"echo {word} $(stty size); exit\n".encode())
    terminal.wait(on_pty=shown.append)
    return b"".join(shown).decode()


def watch_files(name, word):
    """The names that a watcher saw being made, those that are left, and a signed URL's text."""
    sandbox, here = handles[name], f"/dev/shm/{word}"
    sandbox.files.make_dir(here)
    watcher = sandbox.files.watch_dir(here)
    sandbox.files.write(f"{here}/a", word)
    seen = [event.name for event in watcher.get_new_events() if event.type.value == "create"]
    watcher.stop()
    sandbox.files.rename(f"{here}/a", f"{here}/b")
    left = [entry.name for entry in sandbox.files.list(here)]
    url = sandbox.download_url(f"{here}/b", use_signature_expiration=DAY)
    text = httpx.get(url, timeout=PATIENCE, trust_env=False).raise_for_status().text
    sandbox.files.remove(here)
    return seen, left, text


def inject(name, secret, value, host):
    """From now on the sandbox reaches only that host, which gets the value as `Authorization`."""
    store = e2b.Secret.update if e2b.Secret.exists(secret, **patiently()) else e2b.Secret.create
    store(secret, value, **patiently())
    rules = {host: [{"transform": {"headers": {"Authorization": e2b.Secret.fill(secret)}}}]}
    handles[name].update_network({"deny_out": NO_WAY_OUT, "allow_out": [host], "rules": rules})


def destroy_secret(secret):
    e2b.Secret.destroy(secret, **patiently())


def start_build(reference, word):
    with tempfile.TemporaryDirectory() as context:
        Path(context, "word").write_text(word)
        template = e2b.Template(file_context_path=context).from_base_image().copy("word", "word")
        started = e2b.Template.build_in_background(
            template, reference, memory_mb=512, **patiently()
        )
    handles[started.build_id] = started
    return started.build_id


def build_status(build_id):
    return e2b.Template.get_build_status(handles[build_id], **patiently()).status.value
