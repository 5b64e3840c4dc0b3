"""Models as folders of JSON, Parquet and .npy files, never pickle."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.base.errors import CorpusmillError, ModelError, OutputError
from corpusmill.base.settings import Fitted, Method

FORMAT_VERSION = 1
HEADER = "model.json"


def save(model: Any, folder: str | os.PathLike[str]) -> None:
    target = Path(folder).resolve()
    if target.exists() and (not target.is_dir() or _other_files(target)):
        raise OutputError(f"{folder} holds something that is not a model. Choose another folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        _write(model, Path(scratch, "new"))
        if target.exists():
            shutil.move(target, Path(scratch, "old"))
        shutil.move(Path(scratch, "new"), target)


def _write(model: Any, folder: Path) -> None:
    folder.mkdir()
    facts = {}
    for name, value in model.stored().items():
        if isinstance(value, np.ndarray):
            _write_array(folder / f"{name}.npy", value)
        elif isinstance(value, pa.Table):
            pq.write_table(value, folder / f"{name}.parquet", use_dictionary=False, write_page_checksum=True)
        else:
            facts[name] = value
    for name, value in model.settings:
        if isinstance(value, Fitted):
            _write(value, folder / name)
    settings = model.settings.describe()
    header = {"format_version": FORMAT_VERSION, "kind": settings.pop("kind"), "identity": model.identity}
    header |= {"settings": settings, **facts, "files": sorted(path.name for path in folder.iterdir())}
    (folder / HEADER).write_text(json.dumps(header, indent=2, ensure_ascii=False), encoding="utf-8")


def _in_pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """Contiguous pieces, so that a view of padded rows is never copied whole."""
    step = max(1, (1 << 22) // max(1, array[:1].nbytes))
    return (np.ascontiguousarray(array[start : start + step]) for start in range(0, len(array), step))


def _write_array(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(piece.data for piece in _in_pieces(array))


def canonical_bytes(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield from _in_pieces(value)
    elif isinstance(value, pa.Table):
        for column in value.columns:
            if pa.types.is_primitive(column.type):
                yield column.to_numpy()
            elif len(column):
                from corpusmill.base.strings import padded_bytes

                yield from padded_bytes(column.combine_chunks())
    else:
        yield json.dumps(value).encode()


def _other_files(folder: Path) -> set[str]:
    try:
        ours = {HEADER, *json.loads((folder / HEADER).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        ours = set()
    return {path.name for path in folder.iterdir()} - ours


def load(folder: str | os.PathLike[str]) -> Any:
    """Open a model folder, or the model in a job's OUTPUT. Arrays are memory-mapped."""
    path = Path(folder)
    if not (path / HEADER).exists():
        if not (path / "manifest.json").exists():
            is_unfinished = (path / "_attempts").exists()
            cause = "its job has not finished; run it again" if is_unfinished else f"it has no {HEADER}"
            raise ModelError(f"{folder} is not a model: {cause if path.exists() else 'there is no such folder'}.")
        path /= "model"
    reading = path / HEADER
    try:
        contents = json.loads(reading.read_bytes())
        if (version := contents["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{folder} has format {version}, newer than {FORMAT_VERSION}. Upgrade corpusmill.")
        options = contents["settings"]
        for name in contents["files"]:
            reading = path / Path(name).name
            if reading.suffix == ".npy":
                contents[reading.stem] = np.asarray(np.load(reading, mmap_mode="r"))
            elif reading.suffix == ".parquet":
                contents[reading.stem] = pq.ParquetFile(reading, page_checksum_verification=True).read()
            else:
                options[name] = load(reading)
        reading = path
        if (path.parent / "manifest.json").exists() and (path.parent / "data").exists():
            contents["data"] = f"file:{path.parent.absolute() / 'data'}"
        method = Method.kinds[contents["kind"]]
        model = method.model_type().restore(method(**options), contents)
        vars(model)["identity"] = contents["identity"]
        return model
    except ModelError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, pa.ArrowException, CorpusmillError) as error:
        raise ModelError(f"{reading} is damaged: {error}") from None
