"""Local folders: where compiled code is kept between runs, and a job's `data/`."""

import os
from pathlib import Path


def cache_folder() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "corpusmill")


def part_files(folder: str | Path) -> list[Path]:
    """`folder` may be a `file:` URI."""
    return sorted(Path(str(folder).removeprefix("file:")).glob("part-*.parquet"))
