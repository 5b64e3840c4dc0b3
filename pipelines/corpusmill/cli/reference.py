"""The reference page, made from the settings types: python -m corpusmill.cli.reference > docs/reference.md"""

from collections.abc import Iterator

from pydantic.fields import FieldInfo

from corpusmill.analysis.settings import Evaluation
from corpusmill.base.settings import Method, Settings
from corpusmill.cli.flags import members, shown
from corpusmill.counts.settings import Counted
from corpusmill.pipeline.registry import Registration
from corpusmill.pipeline.tracking import Tracking
from corpusmill.spark.sources import Reading
from corpusmill.text.settings import TOKENIZERS

_INTRODUCTION = """# Reference

`make docs` writes this page from the settings types. Each option has one name: `min_df=2` in Python, `min_df: 2` in
a pipeline file, and `--min-df 2` on the command line.
"""


def _table(fields: dict[str, FieldInfo]) -> Iterator[str]:
    yield from ("| Option | Default | Meaning |", "|---|---|---|")
    for name, field in fields.items():
        kinds = list(members(field.annotation))
        choices = f" One of `{'`, `'.join(kinds)}`." if all(isinstance(kind, str) for kind in kinds) else ""
        default = "" if field.default in (None, (), "") else f"`{shown(field.default)}`"
        meaning = str(field.description).replace("<", "\\<")
        yield f"| `{name}` | {default} | {meaning}{choices} |"


def _section(title: str, settings: type[Settings]) -> str:
    fields, note = settings.model_fields, ""
    if issubclass(settings, Counted) and settings is not Counted:
        shared = Counted.model_fields
        fields = {name: f for name, f in fields.items() if name not in shared or f.default != shared[name].default}
        note = " It takes the [vocabulary options](#vocabulary-options)."
    return "\n".join([f"## {title}", "", f"{settings.__doc__}{note}", "", *(_table(fields) if fields else []), ""])


def reference() -> str:
    sections = [_section(f"`{kind}` (`{method.__name__}`)", method) for kind, method in sorted(Method.kinds.items())]
    sections += [_section(f"`{each.kind}`", each) for each in (Evaluation, Registration)]
    sections.append(_section("Vocabulary options", Counted))
    sections += [_section(f"Tokenizer `{kind}` (`{each.__name__}`)", each) for kind, each in TOKENIZERS.items()]
    return "\n".join([_INTRODUCTION, *sections, _section("Reading", Reading), _section("MLflow", Tracking)])


if __name__ == "__main__":
    print(reference(), end="")
