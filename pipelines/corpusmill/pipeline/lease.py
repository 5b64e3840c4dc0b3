"""The lease that keeps a second writer out of an OUTPUT.

Each contender writes its own file and then lists the folder, so no atomic create or rename is needed. Of two that
start together, at least one sees the other.
"""

import contextlib
import json
import os
import random
import socket
import threading
import time
import uuid
from typing import Any, Self

import psutil

from corpusmill.base.errors import OutputError
from corpusmill.spark.storage import Place

PREFIX = "lease-"
LAPSE_SECONDS = 60.0
_TRIES = 3


def _machine() -> str:
    """Equal for processes that can see each other's ids, which containers on one host may not."""
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return f"{socket.gethostname()} {namespace}".strip()


class Lease:
    def __init__(self, folder: Place) -> None:
        self._folder, self._file = folder, folder / f"{PREFIX}{uuid.uuid4().hex}"
        self._holder = json.dumps({"machine": _machine(), "process": os.getpid()}).encode()
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        for _ in range(_TRIES):
            self._write()
            if (rival := self._rival()) is None:
                self._heart.start()
                return self
            self._file.delete()
            time.sleep(random.uniform(0.05, 0.3))
        raise OutputError(
            f"Another job is writing {self._folder.parent}: {rival}. "
            f"If it has died, its lease lapses within {LAPSE_SECONDS:.0f} seconds."
        )

    def __exit__(self, *_: Any) -> None:
        self._released.set()
        self._heart.join()
        self._file.delete()

    def check(self) -> None:
        """A job that stalled past the lapse may have been replaced, and must then change nothing."""
        if not self._file.exists():
            raise OutputError(f"This job stalled, and another has taken over {self._folder.parent}.")

    def _write(self) -> None:
        with self._file.create() as file:
            file.write(self._holder)

    def _beat(self) -> None:
        while not self._released.wait(LAPSE_SECONDS / 6):
            # A beat that fails is made up by the next.
            with contextlib.suppress(Exception):
                if self._file.exists():
                    self._write()

    def _rival(self) -> str | None:
        """Who holds a live lease. Dead ones are removed. Ages are by the file system's clock, not by ours."""
        leases = {entry.place.name: entry for entry in self._folder.children() if entry.place.name.startswith(PREFIX)}
        now = leases.pop(self._file.name).modified
        for entry in leases.values():
            try:
                holder = json.loads(entry.place.read_bytes())
            except (OSError, ValueError):
                holder = {"machine": "an unknown machine", "process": "?"}
            is_dead = holder["machine"] == _machine() and not _is_running(holder["process"])
            if not is_dead and now - entry.modified < LAPSE_SECONDS:
                return f"process {holder['process']} on {holder['machine']}"
            entry.place.delete()
        return None


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
