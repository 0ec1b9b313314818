"""A tenant that builds releases of one template, through both APIs, and tags and deletes them."""

from harness import builds, sse, wait_until
from harness.releases import sha256

from .client import Setback, granted
from .faults import DISK, SERVER, now
from .sdk import Sdk
from .tenant import Tenant

NAME = "tool"
PATH = f"/v1/templates/{NAME}"
DOCKERFILE = "FROM base\nCOPY word copied\nRUN cp copied word"
RELEASES_KEPT = 1
BUILD_SECONDS = 600


class Builder(Tenant):
    DEEDS = ("build", "sdk_build", "cancel_build")

    def __init__(self, name, stage):
        super().__init__(name, stage)
        self.sdk = Sdk(stage, self.client.api.key)
        self.releases = {}  # the digest of each, by the word that is its tag and in its file
        self.words = {}  # by deed. A broken build is tried again, and finds its steps cached.
        self.build()  # few get through between two restarts, and a release is to meet those

    def step(self):
        self.check_releases()
        self.perform()
        self.use_release(self.rng.choice(list(self.releases)))
        while len(self.releases) > RELEASES_KEPT:
            self.delete_release(next(iter(self.releases)))
        self.stage.ended.wait(self.rng.uniform(0, 10))

    def shown(self):
        """The releases that the server has, by their digests."""
        variants = self.client.change("GET", PATH, 404).json().get("variants", [])
        return {variant["content_hash"]: variant for variant in variants}

    def check_releases(self):
        shown = self.shown()
        assert shown.keys() == set(self.releases.values()), shown
        assert all(word in shown[digest]["tags"] for word, digest in self.releases.items()), shown
        names = [template["name"] for template in self.client.listed("/v1/templates")]
        assert (NAME in names) == bool(shown), names

    def start(self, word):
        api, context = self.client.api, builds.tar(builds.entry("word", word))
        upload = f"/v1/uploads/{sha256(context)}"
        granted(api.put(upload, content=context))
        assert granted(api.get(upload)).json()["size_bytes"] == len(context)
        body = {"name": NAME, "tags": [word], "dockerfile": DOCKERFILE, "context": sha256(context)}
        return granted(api.post("/v1/builds", json=body | {"resources": builds.SMALL})).json()["id"]

    def follow(self, build_id):
        path = f"/v1/builds/{build_id}"
        with self.client.api.stream("GET", f"{path}/logs") as response:
            for _ in sse.parse(granted(response).iter_lines()):
                pass
        return granted(self.client.api.get(path)).json()

    def attend(self, deed, build):
        """Whether `build` got to its end. A restart ends a build, and forgets it."""
        began, word = now(), self.words.setdefault(deed, self.new_word())
        try:
            self.client.persist(lambda: build(word), despite=())
        except Setback as setback:
            self.journal.count("failed build", word, setback)
            is_explained = self.faults.since(began, SERVER, DISK)
            assert is_explained or self.faults.hit_a_stranger(began), setback
            self.await_no_builds()
            for digest in self.shown().keys() - self.releases.values():
                self.client.change("DELETE", self.release_path(digest), 404)
            return False
        del self.words[deed]
        return True

    def await_no_builds(self):
        def have_ended():
            listed = self.client.listed("/v1/builds")
            for build in (unfinished := [one for one in listed if not one["finished_at"]]):
                self.client.change("POST", f"/v1/builds/{build['id']}:cancel", 404)
            return not unfinished

        wait_until(have_ended, "the builds to end")

    def note_release(self, word):
        """Its build has succeeded, so from here on no fault may lose it."""
        found = [digest for digest, one in self.shown().items() if word in one["tags"]]
        assert len(found) == 1, f"the tag {word} is on {found}"
        self.releases[word] = found[0]

    def build(self):
        def natively(word):
            if (build := self.follow(self.start(word)))["state"] != "succeeded":
                raise Setback(build)
            self.note_release(word)

        return self.attend("build", natively)

    def sdk_build(self):
        def through_sdk(word):
            build_id = self.sdk.start_build(f"{NAME}:{word}", word)

            def outcome():
                self.stage.ended.wait(1)
                return {self.sdk.build_status(build_id)} & {"ready", "error"}

            if wait_until(outcome, f"the end of {build_id}", timeout=BUILD_SECONDS) != {"ready"}:
                raise Setback(self.client.listed("/v1/builds")[0])
            self.note_release(word)

        return self.attend("sdk_build", through_sdk)

    def cancel_build(self):
        def cancel(word):
            build_id = self.start(word)
            self.stage.ended.wait(self.rng.uniform(0, 5))
            granted(self.client.api.post(f"/v1/builds/{build_id}:cancel"))
            if (build := self.follow(build_id))["state"] == "succeeded":
                self.note_release(word)
            elif build["state"] != "canceled":
                raise Setback(build)

        return self.attend("cancel_build", cancel)

    def release_path(self, digest):
        return f"{PATH}/releases/{digest.removeprefix('sha256:')}"

    def use_release(self, word):
        digest, tag = self.releases[word], f"{PATH}/tags/live"
        self.client.change("PUT", tag, json={"release": digest})
        for path in (tag, self.release_path(digest)):
            assert self.client.read(path).json()["content_hash"] == digest
        if sandbox := self.create(template=f"{NAME}:live"):
            with sandbox.in_guest():
                assert sandbox.sh("cat /home/user/word") == word
                self.journal.count("use a release", sandbox.id, word)
            self.delete(sandbox)
        self.client.change("DELETE", tag, 404)

    def delete_release(self, word):
        self.client.change("DELETE", self.release_path(self.releases.pop(word)), 404)

    def finish(self):
        self.check_releases()
        super().finish()
        self.client.change("DELETE", PATH)
