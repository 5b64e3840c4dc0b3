"""Where compiled code is kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "corpusmill")
