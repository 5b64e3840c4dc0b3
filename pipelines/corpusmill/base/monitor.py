"""How a method reports while it runs. In a job this feeds the progress bar, the manifest and MLflow."""

import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

log = logging.getLogger("corpusmill")

Checkpoint = tuple[dict[str, Any], dict[str, "np.ndarray"]]


class Monitor:
    """The monitor of a plain `fit`: it logs warnings and keeps nothing."""

    def progress(self, activity: str, done: float = 0, total: float | None = None) -> None:
        log.debug("%s: %s of %s", activity, done, total)

    def metric(self, name: str, value: float, step: int = 0) -> None:
        log.info("%s = %g (step %d)", name, value, step)

    def warn(self, message: str) -> None:
        log.warning(message)

    def result(self, line: str) -> None:
        """What the user asked to see."""
        log.info(line)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Keep the state that a later run can go on from."""

    def load_checkpoint(self) -> Checkpoint | None:
        return None
