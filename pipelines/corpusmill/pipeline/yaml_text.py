"""YAML as people mean it, and changes to it from the command line."""

import re
from typing import Any, ClassVar

import yaml

from corpusmill.base.errors import InputError, SettingsError, suggestion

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


def apply_change(content: dict[str, Any], change: str) -> None:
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
