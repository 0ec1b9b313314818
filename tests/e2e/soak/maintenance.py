"""Host maintenance, which stops every tenant, and so lies between the two parts of a run."""

from harness import expect, wait_until

from .faults import NETWORK, SERVER, VM

PATH = "/v1/maintenance"


def hold(stage, saboteur):
    """The server is killed in the midst of it. Afterwards the tenants find all as they left it."""
    server = stage.server

    def await_state(state):
        def reached():
            status = expect(server.api.get(PATH))
            return status if status["state"] == state else None

        for failure in wait_until(reached, f"maintenance to be {state}", timeout=300)["failures"]:
            assert stage.faults.since(0, VM, NETWORK, victim=failure["sandbox_id"]), failure

    saboteur.check_for_other_deaths()
    with stage.faults.during(SERVER):
        assert server.api.put(PATH).is_success
        server.kill()
        server.start(ready=False)
        await_state("on")
        wait_until(lambda: not server.jails(), "the last VM to end")
        assert server.api.put(PATH).is_success  # which changes nothing now
        assert server.api.delete(PATH).is_success
        await_state("off")
        server.wait_ready()
    stage.journal.count("maintenance")
