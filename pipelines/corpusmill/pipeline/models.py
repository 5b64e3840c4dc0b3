"""Models, and settings that name models or word lists, at any URI or in MLflow's registry."""

import contextlib
import json
import os
from typing import TYPE_CHECKING, Any

from corpusmill.base.errors import InputError
from corpusmill.base.settings import Method
from corpusmill.pipeline import registry
from corpusmill.pipeline.commits import MANIFEST, read_manifest
from corpusmill.pipeline.tracking import Tracking
from corpusmill.spark import storage
from corpusmill.spark.storage import locate
from corpusmill.text.settings import TOKENIZERS

if TYPE_CHECKING:
    from corpusmill.analysis.outputs import JobOutput

# The options that take a model's folder, and so in a pipeline an earlier stage.
MODEL_OPTIONS = ("tokenizer", "vocabulary", "cooccurrence", "start_from", "vectors", "source", "target")
FILE_OPTIONS = ("pairs", "test_pairs")


def open_model(uri: str, tracking: Tracking | None = None) -> Any:
    return registry.load(uri, tracking) if registry.is_registered(uri) else storage.open_model(uri)


def open_output(uri: str) -> "JobOutput":
    from corpusmill.analysis.outputs import JobOutput

    place = locate(uri)
    if place.local is not None:
        return JobOutput.at(place.local)
    if not (place / MANIFEST).exists():
        raise InputError(f"{place} is not the output of a finished job: it has no manifest.json.")
    files = [entry.place.open for entry in (place / "data").children() if entry.place.name.startswith("part-")]
    return JobOutput(str(place), json.loads((place / MANIFEST).read_bytes()), open_model(uri), files)


def kind_of_output(uri: str) -> str | None:
    manifest = read_manifest(locate(uri) / MANIFEST)
    return None if manifest is None else manifest["kind"]


def build_method(kind: str, options: dict[str, Any], tracking: Tracking) -> Method:
    def opened(name: str, value: Any) -> Any:
        if name not in (*MODEL_OPTIONS, *FILE_OPTIONS) or not isinstance(value, str) or value in TOKENIZERS:
            return value
        if registry.is_registered(value):
            return open_model(value, tracking)
        if (entry := locate(value).entry()) is None:
            return value
        return open_model(value) if entry.is_folder else os.fspath(stack.enter_context(entry.place.fetched()))

    with contextlib.ExitStack() as stack:
        return Method.kinds[kind](**{name: opened(name, value) for name, value in options.items()})
