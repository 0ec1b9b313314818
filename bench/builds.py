"""A Dockerfile that is built for the first time, and then again unchanged. The two take turns."""

import json
import math
import time

from report import Figure
from server import Server

ROUNDS_PER_SAMPLE = 10
DOCKERFILE = """FROM base
WORKDIR /home/user/site
RUN echo {sample} >index.html
RUN head -c 16M /dev/urandom >data
CMD ["python3", "-m", "http.server", "8000"]
"""


def seconds_to_build(server: Server, sample: int) -> float:
    request = {
        "name": "measured",
        "dockerfile": DOCKERFILE.format(sample=sample),
        "network_policy": {"egress": {"default_action": "deny"}},
        "start_image_command": True,
        "ready_port": 8000,
    }
    start = time.perf_counter()
    _, build = server.send("POST", "/v1/builds", request)
    events = server.request("GET", f"/v1/builds/{build['id']}/logs").read().decode()
    seconds = time.perf_counter() - start
    if json.loads(events.rpartition("data:")[2])["state"] != "succeeded":
        raise SystemExit(f"the build failed:\n{events}")
    return seconds


def measure(server: Server, rounds: int) -> list[Figure]:
    first = Figure("first build", "ms", [])
    cached = Figure("cached rebuild", "ms", [], first, target=0.1)
    for sample in range(math.ceil(rounds / ROUNDS_PER_SAMPLE)):
        for figure in (first, cached):
            figure.samples.append(1000 * seconds_to_build(server, sample))
    return [first, cached]
