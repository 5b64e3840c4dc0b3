"""Models, and settings that name models or word lists, at any URI."""

import contextlib
import json
import os
from typing import TYPE_CHECKING, Any

from corpusmill.base.errors import InputError, SettingsError, suggestion
from corpusmill.base.settings import Method
from corpusmill.pipeline.commits import MANIFEST, read_manifest
from corpusmill.spark.storage import locate, open_model
from corpusmill.text.settings import TOKENIZERS

if TYPE_CHECKING:
    from corpusmill.analysis.outputs import JobOutput

# The options that take a model's folder, and so in a pipeline an earlier stage.
MODEL_OPTIONS = ("tokenizer", "vocabulary", "cooccurrence", "start_from")


def open_output(uri: str) -> "JobOutput":
    from corpusmill.analysis.outputs import JobOutput

    place = locate(uri)
    if place.local is not None:
        return JobOutput.at(place.local)
    if not (place / "manifest.json").exists():
        raise InputError(f"{place} is not the output of a finished job: it has no manifest.json.")
    files = [entry.place.open for entry in (place / "data").children() if entry.place.name.startswith("part-")]
    return JobOutput(str(place), json.loads((place / "manifest.json").read_bytes()), open_model(uri), files)


def kind_of_output(uri: str) -> str | None:
    manifest = read_manifest(locate(uri) / MANIFEST)
    return None if manifest is None else manifest["kind"]


def method_type(kind: str) -> type[Method]:
    if kind not in Method.kinds:
        raise SettingsError(f"There is no kind {kind!r}. {suggestion(kind, Method.kinds)}")
    return Method.kinds[kind]


def build_method(kind: str, options: dict[str, Any]) -> Method:
    def opened(name: str, value: Any) -> Any:
        if name not in MODEL_OPTIONS or not isinstance(value, str) or value in TOKENIZERS:
            return value
        if (entry := locate(value).entry()) is None:
            return value
        return open_model(value) if entry.is_folder else os.fspath(stack.enter_context(entry.place.fetched()))

    with contextlib.ExitStack() as stack:
        return method_type(kind)(**{name: opened(name, value) for name, value in options.items()})
