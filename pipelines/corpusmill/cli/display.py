"""What a job shows on the terminal: a bar where there is one, and plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from corpusmill.base.monitor import Monitor, log


class Display(Monitor):
    def __init__(self) -> None:
        self._stage, self._activity, self._started = "", "", time.monotonic()
        self._bar: Any = None

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, self._started = name, time.monotonic()
        if not sys.stderr.isatty():
            yield
            return
        from rich import console, progress

        label = progress.TextColumn("{task.description}", markup=False)
        columns = progress.SpinnerColumn(), label, progress.BarColumn(), progress.TaskProgressColumn()
        bar = progress.Progress(
            *columns,
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        with bar as self._bar:
            self._task = bar.add_task(name, total=None)
            yield

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def progress(self, activity: str, done: float = 0, total: float | None = None) -> None:
        if self._bar is not None:
            self._bar.update(self._task, description=f"{self._stage}: {activity}", completed=done)
            self._bar.tasks[0].total = total
        elif activity != self._activity:
            print(f"[{self.seconds:6.1f} s] {self._stage}: {activity}", file=sys.stderr, flush=True)
        self._activity = activity

    def result(self, line: str) -> None:
        print(line, flush=True)

    def warn(self, message: str) -> None:
        log.warning("%s: %s", self._stage, message)
