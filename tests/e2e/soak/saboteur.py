"""Kills the processes of the test's own server, and fills its volume."""

import os
import random
import re
import select
import signal
import time
from contextlib import suppress

from harness import deadline, host
from harness.settings import SEED

from .deck import Deck
from .faults import DISK, NETWORK, NOTICE_SECONDS, SERVER, VM, now

MIB = 1 << 20
PAUSE_SECONDS = (1, 8)
FULL_SECONDS = (4, 15)
# Nothing; too little to begin a save or a create; enough to begin one, but not always to end it.
ROOM_LEFT = (0, 0, 100 * MIB, 270 * MIB)
EGRESS_ENDED = re.compile(r"(sbx_\S+) has no network for now: the \w+ has ended.*")

KILLS = {"keeper": VM, "vmm": VM, "gateway": NETWORK, "dialer": NETWORK}
OUTAGES = ("kill the server", "stop the server")
DECK = (*KILLS, "gateway", *OUTAGES, "kill the server", "fill the disk")


class Saboteur:
    """It leaves the sandbox `spared` alone, and once `spares_server` is set the server too."""

    name = "saboteur"
    DEEDS = (*OUTAGES, "fill the disk", *(f"kill a {role}" for role in KILLS))

    def __init__(self, stage, spared):
        self.stage = stage
        self.server, self.faults, self.journal = stage.server, stage.faults, stage.journal
        self.spared = spared
        self.spares_server = False
        self.rng = random.Random(f"{SEED} {self.name}")
        self.deck = Deck(DECK, self.rng)
        self.log_read = 0
        self.log_read_at = now()

    def step(self):
        if not self.stage.ended.wait(self.rng.uniform(*PAUSE_SECONDS)):
            self.commit(self.deck.draw())

    def commit(self, deed):
        self.check_for_other_deaths()
        if deed in KILLS:
            self.kill(deed)
        elif deed not in OUTAGES:
            self.fill_disk()
        elif not self.spares_server:
            self.replace_server(deed)

    def check_for_other_deaths(self):
        """Gateways are started again, so no tenant might notice one that has crashed."""
        assert self.server.process.poll() is None, "the server has ended by itself"
        self.server.check_logs()
        since, self.log_read_at = self.log_read_at - deadline(NOTICE_SECONDS), now()
        log = self.server.log
        for line in EGRESS_ENDED.finditer(log, self.log_read):
            assert self.faults.since(since, NETWORK, VM, SERVER, DISK, victim=line[1]), line[0]
        self.log_read = len(log)

    def processes(self, role):
        """By sandbox."""
        if role != "vmm":
            return self.server.jails("jail" if role == "keeper" else role)
        found = {}
        for name, keeper in self.server.jails().items():
            with suppress(OSError, ValueError):  # it is starting or ending
                found[name] = host.vmm_of(keeper)
        return found

    def kill(self, role):
        victims = sorted(one for one in self.processes(role).items() if one[0] != self.spared.id)
        if not victims:
            return
        name, pid = self.rng.choice(victims)
        with suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
            # The number may have passed to a stranger before it was opened.
            if self.processes(role).get(name) != pid:
                return
            with self.faults.during(KILLS[role], name):
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                self.journal.count(f"kill a {role}", name)
                ending = select.poll()
                ending.register(process, select.POLLIN)
                assert ending.poll(deadline() * 1000), f"the {role} of {name} does not end"

    def replace_server(self, deed):
        with self.faults.during(SERVER):
            self.journal.count(deed)
            (self.server.kill if deed == "kill the server" else self.server.stop)()
            if self.rng.random() < 0.25:
                self.kill(self.rng.choice(list(KILLS)))
            time.sleep(self.rng.random())
            self.server.start()
            self.journal.note("the server is back")

    def fill_disk(self):
        room, volume = self.rng.choice(ROOM_LEFT), self.stage.volume
        with self.faults.during(DISK):
            self.journal.count("fill the disk", f"but for {room // MIB} MiB")
            end = now() + self.rng.uniform(*FULL_SECONDS)
            while now() < end:
                volume.fill(leaving=room)
                time.sleep(0.25)
                if self.rng.random() < 0.02:
                    self.commit(self.rng.choice([*KILLS, *OUTAGES]))
            volume.empty()
            # The end of any operation has the server record those that it could not.
            self.spared.client.api.operate("POST", f"{self.spared.path}:resume")
            self.journal.note("the disk has room")
