"""What the server keeps about a networked sandbox: its secrets, its audit log, its processes."""

from ..api import expect
from ..wait import wait_until


def store_secret(api, name, value, *hosts, **fields):
    body = {"name": name, "value": value, "hosts": hosts, **fields}
    return expect(api.post("/v1/secrets", json=body), 201)


def audit_of(sandbox):
    return sandbox.api.pages("/v1/audit", sandbox_id=sandbox.id, limit=1000)


def audited(sandbox, **members):
    """The sandbox's newest event with these members, once there is one."""

    def find():
        return next((e for e in audit_of(sandbox) if members.items() <= e.items()), None)

    return wait_until(find, f"an audit event with {members}", timeout=20)


def egress_of(server, sandbox):
    """The pids of the gateway and the dialer. Each is None unless it is running."""
    return tuple(server.jails(role).get(sandbox.id) for role in ("gateway", "dialer"))
