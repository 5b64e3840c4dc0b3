"""Command-line flags, made from the settings types."""

import argparse
import re
import typing
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Literal, NoReturn

from pydantic.fields import FieldInfo

from corpusmill.base.errors import SettingsError, suggestion
from corpusmill.base.settings import Settings
from corpusmill.text.settings import TOKENIZERS

MODEL_HELP = "a job's OUTPUT, a model folder, or models:/NAME@ALIAS"


class Parser(argparse.ArgumentParser):
    """Raises a mistake as one line, with the nearest flag."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def read(self, words: list[str]) -> argparse.Namespace:
        words = _join_pairs(words)
        for word in words[: words.index("--")] if "--" in words else words:
            flag = word.partition("=")[0]
            if re.fullmatch(r"--\S+", flag) and flag not in self._option_string_actions:
                hint = suggestion(flag, self._option_string_actions)
                hint = hint if hint.startswith("Did") else f"See {self.prog} --help."
                raise SettingsError(f"{self.prog} has no option {flag}. {hint}")
        return self.parse_intermixed_args(words)


def _join_pairs(words: list[str]) -> list[str]:
    """`--ngrams 1 2` is `--ngrams 1,2`."""
    for at, word in enumerate(words[:-2]):
        if word in ("--ngrams", "--window") and words[at + 1].isdigit() and words[at + 2].isdigit():
            return [*words[: at + 1], ",".join(words[at + 1 : at + 3]), *_join_pairs(words[at + 3 :])]
    return words


def members(annotation: Any) -> Iterator[Any]:
    """The plain types that an option takes; for a Literal, its values."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType, Annotated):
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from members(argument)
    elif origin is Literal:
        yield from arguments
    elif annotation is not type(None):
        yield annotation


def shown(default: Any) -> str:
    if isinstance(default, Settings):
        return default.kind
    return ",".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()


def add_flags(parser: Parser, settings: type[Settings], title: str, without: tuple[str, ...] = ()) -> None:
    group = parser.add_argument_group(title)
    for name, field in settings.model_fields.items():
        if name not in without:
            _add_flag(group, f"{settings.kind}.{name}", [name], field)
    if "tokenizer" in settings.model_fields:
        group = parser.add_argument_group("tokenizer options (also as --tokenizer.NAME)")
        fields = {name: field for each in reversed(TOKENIZERS.values()) for name, field in each.model_fields.items()}
        for name in TOKENIZERS["words"].model_fields:
            spellings = [name] * (name not in settings.model_fields) + [f"tokenizer.{name}"]
            _add_flag(group, f"tokenizer.{name}", spellings, fields[name])


def _add_flag(group: Any, destination: str, names: list[str], field: FieldInfo) -> None:
    kinds = list(members(field.annotation))
    default = "" if field.default in (None, (), False) and field.default != 0 else f" (default: {shown(field.default)})"
    options: dict[str, Any] = {"dest": destination, "default": argparse.SUPPRESS}
    if kinds == [bool]:
        options["action"] = argparse.BooleanOptionalAction
    else:
        is_choice = all(isinstance(kind, str) for kind in kinds)
        options["metavar"] = "|".join(kinds) if is_choice else "N" if int in kinds or float in kinds else "VALUE"
        options["action"] = "extend" if kinds == [tuple[str, ...]] else "store"
        options["type"] = lambda text: _parse(text, kinds)
    for at, name in enumerate(names):
        text = f"{field.description}{default}".replace("%", "%%") if at == 0 else argparse.SUPPRESS
        group.add_argument("--" + name.replace("_", "-"), help=text, **options)


def _parse(text: str, kinds: list[Any]) -> Any:
    """Only the shape is settled here. The settings type converts and checks the value."""
    if all(kind is str or isinstance(kind, str) for kind in kinds):
        return text
    is_words = kinds == [tuple[str, ...]]
    # A list of words is one only with quotes, since [PAD] is a word too.
    if text.startswith(('["', "['", "[]") if is_words else ("{", "[")):
        from corpusmill.pipeline.yaml_text import parse_yaml

        return parse_yaml(text, text)
    takes_list = any(typing.get_origin(kind) is tuple for kind in kinds)
    if takes_list and ("," in text or is_words):
        return [item.strip() for item in text.split(",") if item.strip()]
    return int(text) if text.isdecimal() and (int in kinds or takes_list) else text


def given(arguments: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    """The options of this settings type that the command line set."""

    def under(prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): value for key, value in vars(arguments).items() if key.startswith(prefix)}

    options = under(f"{settings.kind}.")
    if "tokenizer" in settings.model_fields and (changes := under("tokenizer.")):
        base = options.get("tokenizer", {})
        if isinstance(base, str) and base not in TOKENIZERS:
            raise SettingsError(f"--{next(iter(changes)).replace('_', '-')} cannot change the fitted tokenizer {base}.")
        options["tokenizer"] = ({"kind": base} if isinstance(base, str) else base) | changes
    return options
