"""Checkpoints of a training run, in a folder at any URI. The last whole one is kept until the next is whole."""

import json

import numpy as np

from corpusmill.base.monitor import Checkpoint
from corpusmill.spark.storage import Place

_STATE = "state.json"


def save_checkpoint(folder: Place, checkpoint: Checkpoint) -> None:
    state, arrays = checkpoint
    earlier = _numbered(folder)
    place = folder / f"{int(earlier[-1].name) + 1 if earlier else 1:08d}"
    with place.filled() as local:
        local.mkdir()
        for name, array in arrays.items():
            np.save(local / f"{name}.npy", array)
    (place / _STATE).write_bytes(json.dumps({"state": state, "arrays": list(arrays)}).encode())
    for old in earlier:
        old.delete()


def load_checkpoint(folder: Place) -> Checkpoint | None:
    for place in reversed(_numbered(folder)):
        if (place / _STATE).exists():
            with place.fetched() as local:
                try:
                    saved = json.loads((local / _STATE).read_bytes())
                    return saved["state"], {name: np.load(local / f"{name}.npy", "r") for name in saved["arrays"]}
                except (OSError, EOFError, ValueError):
                    # A power cut can leave files that were closed but never reached the disk.
                    continue
    return None


def _numbered(folder: Place) -> list[Place]:
    return [entry.place for entry in folder.children() if entry.place.name.isdigit()]
