"""Java's class data sharing: an archive of Spark's classes in the cache, which takes seconds off each start.

Making it takes far longer than a small job. So a job that finds none only lists the classes that it loads, and leaves
the rest to this module, run as a process of low priority once the job has ended.
"""

import atexit
import contextlib
import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from corpusmill.base.folders import cache_folder


class ClassArchive:
    def __init__(self, java: str, pyspark: str) -> None:
        installed = [(os.path.realpath(path), os.stat(path).st_mtime) for path in (java, pyspark)]
        self._java = java
        self._list: Path | None = None
        self._path = cache_folder() / f"spark-{hashlib.sha256(repr(installed).encode()).hexdigest()[:16]}.jsa"

    def flags(self) -> list[str]:
        if self._path.exists():
            return [f'"-XX:SharedArchiveFile={self._path}"'] if self._path.stat().st_size else []
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            (classes := self._path.with_suffix(f".{os.getpid()}.classes")).touch()
            self._list = classes
        return [f'"-XX:DumpLoadedClassList={self._list}"'] if self._list else []

    def make_after_exit(self, jvm: int, class_path: str) -> None:
        if self._list:
            words = [sys.executable, "-P", "-m", __name__, self._java, str(jvm), class_path, self._list, self._path]
            streams: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            # Not in a new session, where Linux would give it a full share of the cores whatever its priority.
            atexit.register(lambda: subprocess.Popen(list(map(str, words)), process_group=0, **streams))


def _make(java: str, jvm: int, class_path: str, classes: Path, archive: Path) -> None:
    os.nice(19)
    with contextlib.suppress(psutil.Error):
        psutil.Process(jvm).wait(5)
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            (draft := archive.with_suffix(".draft")).unlink(missing_ok=True)
            files = f"-XX:SharedClassListFile={classes}", f"-XX:SharedArchiveFile={draft}"
            status = subprocess.call([java, "-Xshare:dump", "-XX:+UseParallelGC", *files, "-cp", class_path])
            if status == 0:
                draft.replace(archive)
            elif status == 1:
                # This Java cannot, and an empty archive keeps later jobs from trying again.
                archive.touch()
        # Jobs that were killed leave their lists too.
        for each in archive.parent.glob(f"{archive.stem}.*.classes") if archive.exists() else [classes]:
            each.unlink(missing_ok=True)


if __name__ == "__main__":
    _make(sys.argv[1], int(sys.argv[2]), sys.argv[3], *map(Path, sys.argv[4:6]))
