"""The progress of a Spark job, by its finished tasks."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from py4j.protocol import Py4JError

from corpusmill.spark.session import session

_EVERY_SECONDS = 1.0


@contextlib.contextmanager
def watching_tasks(report: Callable[[int, int], None]) -> Iterator[None]:
    """Now and then, call `report` with the finished and all the tasks of the running stages."""
    tracker, stopped = session().sparkContext.statusTracker(), threading.Event()

    def watch() -> None:
        # If the JVM dies, the job says so.
        with contextlib.suppress(Py4JError, OSError):
            while not stopped.wait(_EVERY_SECONDS):
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                if done := sum(stage.numCompletedTasks for stage in stages):
                    report(done, sum(stage.numTasks for stage in stages))

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        stopped.set()
        watcher.join()
