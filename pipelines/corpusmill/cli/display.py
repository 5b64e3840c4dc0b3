"""What a job shows on the terminal: a bar where there is one, and plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from corpusmill.base.monitor import Monitor, log

# A log gets a line on a long activity this often.
_QUIET_SECONDS = 30


class Display(Monitor):
    def __init__(self) -> None:
        self._stage, self._activity, self._started = "", "", time.monotonic()
        self._bar: Any = None
        self._said = 0.0

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, self._activity, self._started = name, "", time.monotonic()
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
        elif activity != self._activity or (total and self.seconds - self._said >= _QUIET_SECONDS):
            share = f", {done / total:.0%}" if total and activity == self._activity else ""
            self._activity, self._said = activity, self.seconds
            print(f"[{self.seconds:6.1f} s] {self._stage}: {activity}{share}", file=sys.stderr, flush=True)

    def result(self, line: str) -> None:
        print(line, flush=True)

    def warn(self, message: str) -> None:
        log.warning("%s: %s", self._stage, message)
