"""BPE models as Hugging Face's tokenizer.json and as subword-nmt's codes."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import InputError, ModelError
from corpusmill.base.small_files import read_text
from corpusmill.text.bpe import BpeModel
from corpusmill.text.bpe_alphabets import BYTE_SPELLING
from corpusmill.text.bpe_pieces import PATTERNS
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.settings import Bpe

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
_MATCHING = ("single_word", "lstrip", "rstrip", "normalized")


def _require_alphabet(model: BpeModel, alphabet: str, other_format: str) -> None:
    if model.settings.alphabet != alphabet:
        raise ModelError(f"This format needs alphabet={alphabet!r}. Export this model as {other_format}.")


def write_codes(model: BpeModel, path: Path) -> None:
    _require_alphabet(model, "characters", "tokenizer-json")
    lines = ["#version: 0.2", *(f"{left} {right}" for left, right in model.merges)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")


def _splitting(pattern: str) -> dict[str, Any]:
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, _BYTE_LEVEL | {"use_regex": False}]}


def _closing(token: str, number: int) -> dict[str, Any]:
    def template(name: str, part: int) -> list[dict[str, Any]]:
        return [{"Sequence": {"id": name, "type_id": part}}, {"SpecialToken": {"id": token, "type_id": part}}]

    single, special = template("A", 0), {token: {"id": token, "ids": [number], "tokens": [token]}}
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single + template("B", 1),
        "special_tokens": special,
    }


def write_json(model: BpeModel, path: Path) -> None:
    _require_alphabet(model, "bytes", "subword-nmt")
    if twice := [token for token, count in Counter(model.tokens).items() if count > 1]:
        raise ModelError(
            f"The special token {twice[0]!r} is also an ordinary token, and tokenizer.json cannot hold both."
        )
    split, end = model.settings.split, model.settings.end_token
    added = [
        {"id": number, "content": token, "special": True, **dict.fromkeys(_MATCHING, False)}
        for token, number in model.special_ids.items()
    ]
    content = {
        "version": "1.0",
        "added_tokens": added,
        "pre_tokenizer": _BYTE_LEVEL if split == "gpt2" else _splitting(PATTERNS[split]),
        "post_processor": None if end is None else _closing(end, model.special_ids[end]),
        "decoder": _BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": model.vocabulary.ids, "merges": model.merges},
    }
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


class _Unreproducible(Exception):
    pass


def _need(condition: Any, otherwise: str) -> None:
    if not condition:
        raise _Unreproducible(otherwise)


def read_json(path: Path) -> BpeModel:
    try:
        return _model(json.loads(read_text(path)))
    except _Unreproducible as error:
        raise InputError(f"{path} cannot be imported with the same ids: {error}.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is damaged at line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path} is not a whole tokenizer.json: {type(error).__name__} {error}.") from None


def _split(step: dict[str, Any]) -> Any:
    *earlier, last = step["pretokenizers"] if step.get("type") == "Sequence" else [step]
    _need(last.get("type") == "ByteLevel", "it is not byte-level")
    _need(not last.get("add_prefix_space", True), "it adds a space before each text")
    if not earlier and last.get("use_regex", True):
        return "gpt2"
    known = [name for name, pattern in PATTERNS.items() if earlier == _splitting(pattern)["pretokenizers"][:1]]
    _need(known and not last.get("use_regex", True), "it splits text by a pattern of its own")
    return known[0]


def _end_token(step: dict[str, Any] | None) -> str | None:
    if step is None or step["type"] == "ByteLevel":
        return None
    parts = [(kind, part["id"]) for each in step.get("single", []) for kind, part in each.items()]
    _need(parts[:1] == [("Sequence", "A")] and len(parts) <= 2, f"its post-processor, {step['type']}, adds tokens")
    return parts[1][1] if len(parts) == 2 else None


def _model(content: dict[str, Any]) -> BpeModel:
    model = content["model"]
    _need(model.get("type", "BPE") == "BPE" and "merges" in model, "its model is not BPE")
    for name in ("normalizer", "truncation", "padding"):
        _need(not content.get(name), f"it has a {name}")
    for name in ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"):
        _need(not model.get(name), f"it sets {name}")
    split, end = _split(content.get("pre_tokenizer") or {}), _end_token(content.get("post_processor"))
    added = content.get("added_tokens") or []
    for token in added:
        _need(token["special"], f"it matches the added token {token['content']!r} in text")
    special = {token["content"]: token["id"] for token in added}
    ids = model["vocab"] | special
    _need(end is None or end in special, f"its end token {end!r} is not special")
    _need(sorted(ids.values()) == list(range(len(ids))), "its ids have gaps or repeats")
    _need(set(BYTE_SPELLING.values()) <= set(ids) - set(special), "some bytes have no token")
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    for rank, (left, right) in enumerate(pairs, 1):
        _need(left in ids and right in ids and left + right in ids, f"merge {rank}, {left} {right}, has no token")
        _need(left + right not in special, f"merge {rank} makes the special token {left + right!r}")
    spelled = set(BYTE_SPELLING.values())
    _need(all(spelled.issuperset(token) for token in ids if token not in special), "a token is not spelled in bytes")
    merges = np.array([(ids[left], ids[right], ids[left + right]) for left, right in pairs], np.int32).reshape(-1, 3)
    settings = Bpe(vocab_size=len(ids), split=split, special_tokens=tuple(special), end_token=end)
    return BpeModel(settings, Lexicon.uncounted(pa.array(sorted(ids, key=ids.get))), merges, list(special.values()))
