"""Values as the bytes that Spark carries.

Where all tasks run on the driver's machine, a large value goes into a file and Spark carries its name. The JVM would
copy the value several times over.
"""

import os
import pickle
import uuid
from typing import Any, NamedTuple

_LEAST_FILE_BYTES = 32 << 10


class _InFile(NamedTuple):
    path: str


def pack(value: Any, folder: str | None) -> bytes:
    data = pickle.dumps(value, protocol=5)
    if folder is None or len(data) < _LEAST_FILE_BYTES:
        return data
    with open(path := os.path.join(folder, uuid.uuid4().hex), "wb") as file:
        file.write(data)
    return pickle.dumps(_InFile(path))


def unpack(data: Any) -> Any:
    if not isinstance(value := pickle.loads(data), _InFile):
        return value
    with open(value.path, "rb") as file:
        return pickle.load(file)
