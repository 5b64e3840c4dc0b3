"""Pipeline files: a corpus, an output folder, and stages that may build on each other."""

import graphlib
import os
import re
from collections.abc import Sequence
from typing import Any, ClassVar

import yaml

from corpusmill.base.errors import InputError, SettingsError, suggestion
from corpusmill.base.settings import Method, Settings, read_text
from corpusmill.pipeline.models import MODEL_OPTIONS, build_method, method_type
from corpusmill.pipeline.stages import Stage
from corpusmill.pipeline.tracking import Tracking
from corpusmill.spark.sources import Reading
from corpusmill.spark.storage import locate, open_model
from corpusmill.text.settings import TOKENIZERS

ENCODE = "encode"
_BOOL = "tag:yaml.org,2002:bool"


class _Loader(yaml.SafeLoader):
    """Leaves `no`, `on` and dates as the words that they are, and refuses a key given twice."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_BOOL, "tag:yaml.org,2002:timestamp")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


_Loader.add_implicit_resolver(_BOOL, re.compile("^(?i:true|false)$"), list("tTfF"))


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not YAML: {' '.join(str(error).split())}") from None


class Pipeline(Settings):
    """Relative paths start at the working folder, as they do on the command line."""

    kind: ClassVar[str] = "A pipeline file"

    name: str
    corpus: str | dict[str, Any] | None = None
    output: str
    stages: dict[str, dict[str, Any] | None]
    mlflow: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    spark: dict[str, str | bool] = {}  # noqa: RUF012

    @classmethod
    def read(cls, uri: str, changes: Sequence[str] = ()) -> "Pipeline":
        """Read and check a file. Each change is `path.to.key=value`."""
        # spark-submit's --files puts a pipeline file in the working folder, whatever the default file system is.
        with locate(uri if "://" in uri else f"file:{os.path.abspath(uri)}").fetched() as local:
            content = parse_yaml(read_text(local), uri)
        if not isinstance(content, dict):
            raise InputError(f"{uri} is not a pipeline file: it should be a mapping with corpus, output and stages.")
        for change in changes:
            _apply(content, change)
        content.setdefault("name", os.path.splitext(os.path.basename(uri))[0])
        pipeline = cls(**content)
        pipeline._check()
        return pipeline

    @property
    def tracking(self) -> Tracking:
        return Tracking(**self.mlflow)

    def order(self) -> list[str]:
        """The file's order, except that a stage waits for those that it names."""
        graph = {name: list(self._earlier(name).values()) for name in self.stages}
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            raise SettingsError(f"These stages wait for each other: {' -> '.join(error.args[1])}.") from None

        def after_its_needs(name: str) -> list[str]:
            return [*(each for need in graph[name] for each in after_its_needs(need)), name]

        return list(dict.fromkeys(each for name in graph for each in after_its_needs(name)))

    def stage(self, name: str) -> Stage:
        """A stage, with the models of earlier ones loaded. Those must have finished."""
        earlier = self._earlier(name)
        for need in earlier.values():
            if not (locate(self._output(need)) / "manifest.json").exists():
                raise InputError(f"Stage {name!r} needs {need!r}, which has not finished. Run that first.")
        kind, path, reading, options = self._parts(name)
        # GloVe on an earlier stage's matrix reads that, and no corpus.
        source = earlier.get("cooccurrence") or earlier.get("corpus")
        path = self._output(source) if source else path
        options |= {option: self._output(need) for option, need in earlier.items() if option != "corpus"}
        work = open_model(options["model"]) if kind == ENCODE else build_method(kind, options)
        return Stage(name, work, path, self._output(name), reading)

    def _output(self, name: str) -> str:
        return f"{self.output.rstrip('/')}/{name}"

    def _parts(self, name: str) -> tuple[str, str, Reading, dict[str, Any]]:
        """The kind, the corpus's path, how to read it, and the other options."""
        options = dict(self.stages[name] or {})
        kind, own = str(options.pop("kind", name)), _as_mapping(options.pop("corpus", None))
        # A stage with no path of its own reads the pipeline's corpus, and may change how.
        corpus = own if "path" in own else _as_mapping(self.corpus) | own
        if "path" not in corpus:
            raise SettingsError("It has no corpus. Give the pipeline or the stage one.")
        return kind, str(corpus.pop("path")), Reading(**corpus), options

    def _earlier(self, name: str) -> dict[str, str]:
        """The stages that a stage names, by option."""
        options = dict(self.stages[name] or {})
        options["corpus"] = _as_mapping(options.get("corpus")).get("path")
        named = {option: options.get(option) for option in ("corpus", "model", *MODEL_OPTIONS)}
        if named["tokenizer"] == name and name in TOKENIZERS:
            del named["tokenizer"]
        return {option: value for option, value in named.items() if isinstance(value, str) and value in self.stages}

    def _check(self) -> None:
        """Find the mistakes of every stage before the first one starts."""
        if not self.stages:
            raise SettingsError("The pipeline has no stages.")
        _ = self.tracking
        for name in self.order():
            try:
                if not re.fullmatch(r"[^\W_][\w.-]*", name):
                    raise SettingsError("Its name is a folder's: use letters, digits, dots, hyphens and underscores.")
                kind, _, _, options = self._parts(name)
                if kind == ENCODE and set(options) != {"model"}:
                    raise SettingsError("An encode stage takes model and corpus, and nothing else.")
                if kind != ENCODE:
                    _check_options(method_type(kind), options, set(self._earlier(name)))
            except SettingsError as error:
                raise SettingsError(f"Stage {name!r}: {error}") from None


def _check_options(method: type[Method], options: dict[str, Any], unborn: set[str]) -> None:
    later = {name for name in MODEL_OPTIONS if name in unborn or "://" in str(options.get(name))}
    method(**{name: value for name, value in options.items() if name not in later & set(method.model_fields)})


def _as_mapping(corpus: Any) -> dict[str, Any]:
    return dict(corpus) if isinstance(corpus, dict) else {} if corpus is None else {"path": corpus}


def _apply(content: dict[str, Any], change: str) -> None:
    path, is_assignment, value = change.partition("=")
    if not is_assignment:
        raise SettingsError(f"--set {change} should look like stages.tfidf.min_df=5.")
    *parents, key = path.split(".", 1) if path.startswith("spark.") else path.split(".")
    stages = content.get("stages")
    if parents[:1] == ["stages"] and parents[1:] and isinstance(stages, dict) and parents[1] not in stages:
        raise SettingsError(f"--set {change}: there is no stage {parents[1]!r}. {suggestion(parents[1], stages)}")
    for parent in parents:
        if not isinstance(inner := content.get(parent), dict):
            inner = {} if inner is None else {"path" if parent == "corpus" else "kind": inner}
        # A copy, since YAML's anchors let stages share one mapping.
        content[parent] = dict(inner)
        content = content[parent]
    content[path if parents == ["spark"] and not key.startswith("spark.") else key] = parse_yaml(value, f"--set {path}")
