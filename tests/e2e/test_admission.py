"""A host refuses what it has no room for."""

import os
import shutil

import pytest

from harness import expect

MIB = 1 << 20
HOST_MEMORY_MIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / MIB


@pytest.mark.parametrize("resource", ["memory", "disk"])
def test_a_full_host_refuses_cleanly_and_recovers(make_server, server, resource):
    sandbox_mib, host_mib = {
        "memory": (1024, HOST_MEMORY_MIB),
        "disk": (8192, shutil.disk_usage(server.home).total / MIB),
    }[resource]
    small = make_server(f"--{resource}-overcommit", str(1.5 * sandbox_mib / host_mib))
    request = {"json": {"template": "base"}, "headers": {"Idempotency-Key": "second"}}

    with small.create() as only:
        refusal = expect(small.api.post("/v1/sandboxes", **request), 503)
        assert (refusal["code"], refusal["retryable"]) == ("capacity_unavailable", True)
        assert refusal["details"] == [{"key": "reason", "value": f"node_{resource}_capacity"}]
        assert [listed["id"] for listed in small.api.pages("/v1/sandboxes")] == [only.id]
        assert os.listdir(small.data_dir / "vms") == [only.id]

    # The refusal did not use up the key.
    small.api.operate("POST", "/v1/sandboxes", **request)
