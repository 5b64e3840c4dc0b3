"""An OUTPUT folder, and the steps that put a result in it so that a whole one, old or new, always exists.

A job writes `_attempts/<id>/` and seals it with its manifest. Promotion then clears the old result, moves the new
one up and writes the manifest last. The next job on this OUTPUT replays a promotion that was cut short.
"""

import contextlib
import json
import uuid
from collections.abc import Iterator
from typing import Any

from corpusmill.base.errors import OutputError
from corpusmill.pipeline import lease
from corpusmill.spark.storage import Place

Manifest = dict[str, Any]

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
_PARTS = ("model", "data", "rejected", "removed")
_SEAL, _CLEARED = "sealed.json", "cleared"


def read_manifest(path: Place) -> Manifest | None:
    """None unless this is a whole manifest of ours."""
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError:
        return None
    if not isinstance(manifest, dict) or not {"format_version", "fingerprint", "parts"} <= set(manifest):
        return None
    if manifest["format_version"] > MANIFEST_VERSION:
        raise OutputError(f"{path} has format {manifest['format_version']}, which is newer. Upgrade corpusmill.")
    return manifest


def parameters_of(manifest: Manifest) -> dict[str, Any]:
    """The kind and the options of the stage that wrote it."""
    return {"kind": manifest.get("kind"), **manifest.get("settings", {})}


class Output:
    def __init__(self, place: Place) -> None:
        self.place, self._attempts = place, place / "_attempts"

    def finished(self, fingerprint: str, overwrite: bool, settings: dict[str, Any] | None = None) -> Manifest | None:
        """The manifest, if this very result is there. Refuses an OUTPUT that may not be written. Changes nothing."""
        entry = self.place.entry()
        if entry and not entry.is_folder:
            raise OutputError(f"{self.place} is a file. OUTPUT must be a folder.")
        if any(self._sealed()):
            return None
        manifest = read_manifest(self.place / MANIFEST)
        if manifest is None:
            if others := _visible(self.place):
                raise OutputError(f"{self.place} holds {others[0]!r} and is no job's output. Choose an empty folder.")
            return None
        if manifest["fingerprint"] == fingerprint and all((self.place / part).exists() for part in manifest["parts"]):
            return manifest
        if manifest["fingerprint"] != fingerprint and not overwrite:
            earlier = parameters_of(manifest)
            changed = (name for name, value in (settings or {}).items() if earlier.get(name, value) != value)
            hint = next((f" ({name} was {earlier[name]!s:.60})" for name in changed), "")
            raise OutputError(
                f"{self.place} holds the result of other input or settings{hint}. "
                "Add --overwrite, or choose another folder."
            )
        self._refuse_others_files(manifest)
        return None

    def _refuse_others_files(self, manifest: Manifest) -> None:
        for part in _PARTS:
            ours = set(manifest.get("model_files", ())) if part == "model" else set()
            for name in _visible(self.place / part):
                if part not in manifest["parts"] or not (name in ours or name.startswith("part-")):
                    raise OutputError(f"{self.place / part} holds {name!r}, which no job wrote. Move it away first.")

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lease, and finish whatever promotion an earlier job left."""
        try:
            with lease.Lease(self._attempts) as self._lease:
                for attempt, manifest in self._sealed():
                    self._promote(attempt, manifest)
                yield
        finally:
            self._attempts.delete_if_empty()
            self.place.delete_if_empty()

    def checkpoints(self, fingerprint: str) -> Place:
        return self._attempts / f"checkpoints-{fingerprint}"

    @contextlib.contextmanager
    def attempt(self, fingerprint: str) -> Iterator[Place]:
        """A fresh folder to write in. It goes again, unless it was sealed."""
        self._clean(keep="checkpoints-")
        attempt = self._attempts / f"{fingerprint[:12]}-{uuid.uuid4().hex[:8]}"
        try:
            yield attempt
        finally:
            # Tasks of a cancelled job may still be writing; the next job removes what they leave.
            with contextlib.suppress(OSError):
                if not (attempt / _SEAL).exists():
                    attempt.delete()

    def commit(self, attempt: Place, manifest: Manifest) -> Manifest:
        parts = _visible(attempt)
        manifest = {"format_version": MANIFEST_VERSION, **manifest, "parts": parts}
        manifest["model_files"] = _visible(attempt / "model")
        self._lease.check()
        (attempt / _SEAL).write_bytes(json.dumps(manifest, indent=2, ensure_ascii=False).encode())
        self._promote(attempt, manifest)
        return manifest

    def _sealed(self) -> Iterator[tuple[Place, Manifest]]:
        for entry in self._attempts.children():
            if entry.is_folder and (manifest := read_manifest(entry.place / _SEAL)):
                yield entry.place, manifest

    def _promote(self, attempt: Place, manifest: Manifest) -> None:
        if not (attempt / _CLEARED).exists():
            for name in dict.fromkeys([MANIFEST, *_PARTS, *manifest["parts"]]):
                (self.place / name).delete()
            (attempt / _CLEARED).write_bytes(b"")
        for part in manifest["parts"]:
            if (attempt / part).exists():
                (attempt / part).move_into(self.place / part)
        (self.place / MANIFEST).write_bytes((attempt / _SEAL).read_bytes())
        # First, since a seal without its `cleared` would have the next job clear the new result.
        (attempt / _SEAL).delete()
        self._clean()

    def _clean(self, keep: str = lease.PREFIX) -> None:
        for entry in self._attempts.children():
            if not entry.place.name.startswith((lease.PREFIX, keep)):
                entry.place.delete()


def _visible(folder: Place) -> list[str]:
    return [entry.place.name for entry in folder.children() if not entry.place.name.startswith(("_", "."))]
