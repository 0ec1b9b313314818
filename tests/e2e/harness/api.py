"""A client of the native API."""

from typing import ClassVar

import httpx

from .wait import deadline, wait_until

FINAL_STATES = {"succeeded", "failed", "canceled", "expired"}
PREFER_WAIT = {"Prefer": "wait=30"}


def expect(response, status=200):
    """Checks a reply's status and returns its JSON, or None if it has no body."""
    request = response.request
    assert response.status_code == status, (
        f"{request.method} {request.url.path} gave {response.status_code}: {response.text}"
    )
    return response.json() if response.content else None


class Api(httpx.Client):
    """An httpx client with a key, so `get`, `post` and `stream` take paths such as /v1/keys."""

    # Each is called with every reply of every client. An event stream's body is not read yet.
    reply_hooks: ClassVar[list] = []

    def __init__(self, url, key=None, **options):
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=deadline(120),
            trust_env=False,
            **options,
        )
        self.key = key

    def send(self, request, **options):
        response = super().send(request, **options)
        for hook in self.reply_hooks:
            hook(response)
        return response

    def pages(self, path, **query):
        """Every item of a collection."""
        page = expect(self.get(path, params=query))
        items = page["data"]
        while page["next_cursor"]:
            page = expect(self.get(path, params={**query, "cursor": page["next_cursor"]}))
            items += page["data"]
        return items

    def finished(self, operation_id):
        """The operation, once it has ended in any way."""

        def poll():
            operation = expect(self.get(f"/v1/operations/{operation_id}"))
            return operation if operation["state"] in FINAL_STATES else None

        return wait_until(poll, f"the end of {operation_id}", timeout=180)

    def succeeded(self, response):
        """The operation that this reply accepted, once it has succeeded."""
        accepted = expect(response, 202)
        operation = accepted.get("operation")
        if not operation or operation["state"] not in FINAL_STATES:
            operation = self.finished(accepted["operation_id"])
        assert operation["state"] == "succeeded", operation
        return operation

    def operate(self, method, path, **options):
        """Makes a call that starts an operation, and returns that once it has succeeded."""
        headers = {**PREFER_WAIT, **options.pop("headers", {})}
        return self.succeeded(self.request(method, path, headers=headers, **options))
