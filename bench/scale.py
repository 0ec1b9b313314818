"""Whether requests stay cheap on a server that holds ten times as much."""

from concurrent.futures import ThreadPoolExecutor

from report import Figure, timed
from server import Server

FEW = (10, 50)
MANY = (100, 500)
READS_PER_ROUND = 10
THREADS = 4


def add(server: Server, live: int, suspended: int) -> str:
    """Returns one of them. They have a shape of their own, and so leave the pool alone."""

    def make(is_live: bool) -> str:
        client = server.another_client()
        sandbox = client.create(resources={"memory_mib": 512})
        if not is_live:
            client.act(sandbox, "suspend")
        client.connection.close()
        return sandbox

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(make, [False] * suspended + [True] * live))[-1]


def sample(
    server: Server, sandbox: str, pool: int, rounds: int
) -> tuple[list[float], list[float], list[float]]:
    """Of a get, a page and a pooled create."""

    def reads(path: str) -> list[float]:
        def read() -> None:
            if server.send("GET", path)[0] != 200:
                raise SystemExit(f"GET {path} failed")

        return [timed(read, rest_seconds=0.01) for _ in range(rounds * READS_PER_ROUND)]

    def create() -> float:
        made: list[str] = []
        server.wait_for_full_pool(pool)
        elapsed = timed(lambda: made.append(server.create()))
        server.delete(*made)
        return elapsed

    server.connection = server.connect()
    gets, pages = reads(f"/v1/sandboxes/{sandbox}"), reads("/v1/sandboxes?limit=20")
    return gets, pages, [create() for _ in range(rounds)]


def measure(server: Server, pool: int, rounds: int) -> list[Figure]:
    sandbox = add(server, *FEW)
    few = sample(server, sandbox, pool, rounds)
    add(server, MANY[0] - FEW[0], MANY[1] - FEW[1])
    many = sample(server, sandbox, pool, rounds)

    figures = []
    for name, before, after in zip(("get", "page of 20", "pooled create"), few, many, strict=True):
        floor = Figure("{}, {} live and {} suspended".format(name, *FEW), "ms", before)
        label = "{}, {} live and {} suspended".format(name, *MANY)
        figures += [floor, Figure(label, "ms", after, floor, 1.5)]
    return figures
