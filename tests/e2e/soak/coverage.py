"""What the server's own log says of a run, so that a new route cannot stay out of the soak."""

import re

from harness import contract

SERVED = re.compile(r" method=(\w+) route=([^ *]+)\*? status=[12]\d\d ")
UNLOGGED = {("GET", "/healthz"), ("GET", "/metrics")}
# That the server has felt what was done to it.
SIGNS = {
    "a write that found no room": r"No space left on device|disk is full",
    "an upload that was never finished": r"method=PUT route=\S+/files status=0 ",
}


def without_names(route):
    return re.sub(r"{\w+}", "{}", route)


def missed(log):
    """The OpenAPI document's operations that never succeeded, and the signs that never showed."""
    served = UNLOGGED | {(method, without_names(route)) for method, route in SERVED.findall(log)}
    unserved = {
        f"{method} {route}"
        for method, route, _ in contract.operations()
        if (method, without_names(route)) not in served
    }
    return unserved | {name for name, sign in SIGNS.items() if not re.search(sign, log)}
