"""A tenant that mixes every operation, and checks each against what it was told before."""

from harness import ports, wait_until
from harness.model import FAILED, RUNNING, STOPPED, TABLE
from harness.network.guest import policy
from harness.network.records import store_secret
from harness.network.world import API, SHARED

from . import errands
from .client import granted
from .faults import DISK, NETWORK, SERVER, now
from .tenant import Tenant

SANDBOXES_MAX = 3
CHECKPOINTS_MAX = 2
HOSTS = (API, SHARED)

# How often each is chosen, where the state allows it. What leads to a boot is rare, since that
# takes seconds.
PLAIN_ACTIONS = {"pause": 3, "resume": 6, "suspend": 4, "restore": 4, "wake": 6, "start": 12}
PLAIN_ACTIONS |= {"stop": 0.5, "kill": 0.5}
ON_THE_HOST = {"checkpoint": 3, "rollback": 3, "fork": 2, "clone": 1, "add": 2, "delete": 2}
ON_THE_HOST |= {"set_policy": 2, "set_metadata": 1, "rotate_secret": 1}
IN_THE_GUEST = {"write": 8, "stream": 2, "fetch": 5, "use_port": 2}
ERRANDS = dict.fromkeys(errands.ALL, 1)
# So that a slow host, too, gets round to everything.
FAVOUR_FOR_THE_UNDONE = 10

SECRET = "key"
SITE = "site-"  # begins a word in the memory of a guest whose site runs
START_SITE = """
setsid "$0" "$@" >/dev/shm/site 2>&1 &
until grep -q ready /dev/shm/site; do sleep 0.2; done
"""
FETCH = """curl -s -m 120 -w ' %{http_code}' -H "Authorization: Bearer $TOKEN" "$0" || true"""
STREAM = "for round in $(seq 20); do seq -f $round.%g 2000; sleep 0.1; done"
STREAMED = "".join(f"{a}.{b}\n" for a in range(1, 21) for b in range(1, 2001))


class Worker(Tenant):
    DEEDS = (
        *PLAIN_ACTIONS,
        *(ON_THE_HOST.keys() - {"add"}),
        *IN_THE_GUEST,
        *ERRANDS,
    )

    def __init__(self, name, stage):
        super().__init__(name, stage)
        self.secret = f"secret-{self.new_word()}"
        store_secret(self.client.api, SECRET, self.secret, *HOSTS)

    def step(self):
        self.check_list()
        if not self.sandboxes:
            self.add(None)
            return
        sandbox = self.rng.choice(self.sandboxes)
        weights = self.choices(sandbox, sandbox.observe())
        (name,) = self.rng.choices(list(weights), list(weights.values()))

        if name in IN_THE_GUEST:
            with sandbox.in_guest():
                getattr(self, name)(sandbox, sandbox.verify(self.rng))
                self.journal.count(name, sandbox.id)
        elif name in ERRANDS:
            with sandbox.in_guest():
                self.client.persist(lambda: errands.ALL[name](sandbox, self.new_word()))
                self.journal.count(name, sandbox.id)
        elif name in ON_THE_HOST:
            getattr(self, name)(sandbox)
        elif sandbox.act(name) and sandbox.observe() == RUNNING:
            with sandbox.in_guest():
                sandbox.verify(self.rng)

    def choices(self, sandbox, state):
        weights = PLAIN_ACTIONS | ON_THE_HOST | (IN_THE_GUEST | ERRANDS if state == RUNNING else {})
        barred = {verb for verb, row in TABLE.items() if state not in row}
        if state == RUNNING:
            barred |= {"resume", "restore", "wake"}
        if state not in (STOPPED, FAILED):
            barred |= {"start"}
        if len(self.sandboxes) >= SANDBOXES_MAX:
            barred |= {"add", "clone", "fork"}
        if not sandbox.checkpoints:
            barred |= {"rollback", "clone"}
        if sandbox.is_torn:
            barred |= {"checkpoint", "fork"}
        for name in weights.keys() & self.DEEDS - self.journal.tally.keys():
            weights[name] *= FAVOUR_FOR_THE_UNDONE
        return {name: weight for name, weight in weights.items() if name not in barred}

    def add(self, _, **fields):
        host = self.rng.choice(HOSTS)
        if made := self.create(network_policy=policy(host), secrets={"TOKEN": SECRET}, **fields):
            made.allowed_host = host
        return made

    def checkpoint(self, sandbox):
        if len(sandbox.checkpoints) >= CHECKPOINTS_MAX:
            sandbox.delete_checkpoint(self.rng.choice(sandbox.checkpoints))
        if sandbox.act("checkpoint", name=(name := self.new_word())):
            below = f"snapshots/{sandbox.snapshot_ids()[name]}"
            shown = self.client.read(f"/v1/{below}").json()
            assert shown == self.client.read(f"{sandbox.path}/{below}").json()
            assert shown in self.client.listed("/v1/snapshots")

    def rollback(self, sandbox):
        name = self.rng.choice(sandbox.checkpoints)
        sandbox.act("rollback", snapshot_name=name, auto_restart=self.rng.random() < 0.5)

    def clone(self, sandbox):
        name = self.rng.choice(sandbox.checkpoints)
        template = sandbox.snapshot_ids()[name]
        if self.add(None, template=template, models=sandbox.clones(name), born=sandbox.born):
            self.journal.count("clone", sandbox.id, name)

    def fork(self, parent):
        result = parent.act("fork", count=self.rng.randint(1, SANDBOXES_MAX - len(self.sandboxes)))
        for made in result["results"] if result else ():
            child = self.track(made["sandbox_id"], parent.children(), parent.born)
            child.allowed_host, child.metadata = parent.allowed_host, parent.metadata

    def update(self, sandbox, name, **fields):
        """It is stored when it is accepted, so only putting it in force can fail."""
        began = now()
        operation = self.client.operate("PATCH", sandbox.path, fields)
        assert operation["state"] == "succeeded" or sandbox.is_explained(began), operation
        assert self.client.read(f"/v1/operations/{operation['id']}").json() == operation
        self.journal.count(name, sandbox.id, fields, operation["state"])

    def set_policy(self, sandbox):
        sandbox.allowed_host = host = self.rng.choice([*HOSTS, *HOSTS, None])
        change = {"mode": "set", "policy": policy(host)}
        none = {"mode": "inherit_template_default"}
        self.update(sandbox, "set_policy", network_policy=change if host else none)

    def set_metadata(self, sandbox):
        sandbox.metadata = {"word": self.new_word()}
        self.update(sandbox, "set_metadata", metadata=sandbox.metadata)

    def rotate_secret(self, _):
        self.secret = f"secret-{self.new_word()}"
        self.client.change("POST", f"/v1/secrets/{SECRET}:rotate", json={"value": self.secret})
        listed = self.client.listed("/v1/secrets")
        assert listed == [self.client.read(f"/v1/secrets/{SECRET}").json()]
        self.journal.count("rotate_secret")

    def write(self, sandbox, _):
        sandbox.write(self.new_word())

    def stream(self, sandbox, _):
        assert sandbox.sh(STREAM) == STREAMED, f"output of {sandbox.id} was lost or repeated"

    def fetch(self, sandbox, _):
        """Only the allowed host is reached. It gets today's secret, and the guest never does."""
        host, target = self.rng.choice(HOSTS), f"/{self.name}-{self.new_word()}"
        status = "200" if host == sandbox.allowed_host else "403" if sandbox.allowed_host else "000"

        def is_answered():
            began = now()
            reply = sandbox.sh(FETCH, f"https://{host}{target}")
            assert self.secret not in reply
            if reply.endswith(status):
                sandbox.connected_at = began
                return True
            causes = (NETWORK, SERVER, DISK)
            is_explained = self.faults.since(sandbox.connected_at, *causes, victim=sandbox.id)
            assert is_explained, f"{host} gave {sandbox.id} {reply!r} and not {status}"
            return False

        wait_until(is_answered, f"{status} from {host} in {sandbox.id}", timeout=90)
        arrived = [one for one in self.stage.world.allowed.requests if one.target == target]
        sent = {request.headers["authorization"] for request in arrived}
        assert sent == ({f"Bearer {self.secret}"} if status == "200" else set()), sandbox.id

    def use_port(self, sandbox, in_memory):
        """The site lives as long as the guest's memory, and its port stays as it was last set."""
        if not any(word.startswith(SITE) for word in in_memory):
            sandbox.sh(START_SITE, *ports.site_command())
            sandbox.write(SITE + self.new_word())

        def check():
            reply = ports.Way.by_headers(self.stage.server, sandbox.id).get("/")
            if sandbox.has_public_port:
                assert granted(reply).json()["target"] == "/"
            else:
                assert not granted(reply, 401, 403).is_success, f"{sandbox.id} has an open port"

        self.client.persist(check)
        for _ in range(self.rng.randint(2, 3)):
            verb = "close" if sandbox.has_public_port else "open"
            body = {"visibility": "public"}
            self.client.change("POST", f"{sandbox.path}/ports/{ports.HTTP}/{verb}", json=body)
            sandbox.has_public_port = verb == "open"
            self.client.persist(check)
        (shown,) = self.client.read(f"{sandbox.path}/ports").json()["exposures"]
        assert shown["port"] == ports.HTTP, shown
        self.client.persist(lambda: errands.use_port_sessions(self.stage.server, sandbox))

    def finish(self):
        super().finish()
        self.client.change("DELETE", f"/v1/secrets/{SECRET}")
