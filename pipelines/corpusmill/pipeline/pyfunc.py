"""An encoder as an MLflow pyfunc model: a column `text` in, the columns of a job's `data/` out, a row a document.

Registered models name this module and `_load_pyfunc`, so both must stay.
"""

from __future__ import annotations

import importlib.metadata
import importlib.resources
import tempfile
import warnings
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corpusmill.base.model import Model

# Where MLflow keeps our model folder.
DATA = "data/model"
_TYPES = {"int32": "integer", "float": "float", "string": "string"}
_LIBRARIES = "icu4py numba numpy pandas psutil pyarrow pydantic PyStemmer regex scipy simplemma symspellpy"


class _Encoder:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        import pandas as pd
        import pyarrow as pa

        columns = zip(self._model.columns.names, self._model.encoded(model_input["text"]), strict=True)
        return pd.DataFrame({name: pa.chunked_array(chunks).to_pylist() for name, chunks in columns})


def _load_pyfunc(path: str) -> _Encoder:
    from corpusmill.base.model_folders import load

    return _Encoder(load(path))


def describe(model: Model) -> dict[str, Any]:
    """What `log` needs to know, as JSON: each column's name, type of item and depth of lists, and the libraries."""
    columns = []
    for column in model.columns:
        is_list = hasattr(column.type, "value_type")
        item = _TYPES[str(column.type.value_type if is_list else column.type)]
        columns.append((column.name, item, is_list + model.has_rows_per_token))
    return {"columns": columns, "libraries": [*_LIBRARIES.split(), *model.libraries]}


def log(client: Any, run_id: str, folder: Path, described: dict[str, Any]) -> None:
    """Log a model folder as the run's artifact `model`. It brings corpusmill's source, which is on no index."""
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    def nested(item: str, depth: int) -> Any:
        return Array(nested(item, depth - 1)) if depth else DataType[item]

    outputs = Schema([ColSpec(nested(item, depth), name) for name, item, depth in described["columns"]])
    # It warns without an input example, and with one it would load and run the model.
    with tempfile.TemporaryDirectory(prefix="corpusmill-") as scratch, warnings.catch_warnings(action="ignore"):
        _copy_source(importlib.resources.files("corpusmill"), code := Path(scratch, "corpusmill"))
        mlflow.pyfunc.save_model(
            saved := str(Path(scratch, "saved")),
            loader_module=__name__,
            data_path=str(folder),
            code_paths=[str(code)],
            signature=ModelSignature(Schema([ColSpec("string", "text")]), outputs),
            pip_requirements=list(map(_pinned, described["libraries"])),
        )
        client.log_artifacts(run_id, saved, "model")


def _pinned(library: str) -> str:
    installed = [each.version.partition("+")[0] for each in importlib.metadata.distributions(name=library)]
    return "==".join([library, *installed[:1]])


def _copy_source(source: Traversable, target: Path) -> None:
    """The package may be in a zip file."""
    target.mkdir()
    for child in source.iterdir():
        if child.is_dir() and child.name != "__pycache__":
            _copy_source(child, target / child.name)
        elif child.name.endswith(".py"):
            (target / child.name).write_bytes(child.read_bytes())
