"""Repairing texts: markup and wrong decoding."""

import re
from collections.abc import Callable
from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.documents import is_text
from corpusmill.base.errors import InputError
from corpusmill.text.settings import Clean

_MARKUP = r"</?[a-zA-Z][a-zA-Z0-9:-]*(\s[^<>]*)?/?>|<!|&#?\w+;"
_INLINE = set("a abbr b bdi cite code em font i kbd mark q s small span strong sub sup tt u var wbr".split())  # noqa: SIM905
_HIDDEN = ("script", "style")


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in _HIDDEN

    def handle_endtag(self, tag: str) -> None:
        self.parts.append("" if tag in _INLINE else "\n")
        self._is_hidden = False

    def handle_data(self, data: str) -> None:
        self.parts.append("" if self._is_hidden else data)


def _without_markup(text: str) -> str:
    parser = _Text()
    # A bracket that opens no tag is text, as in a<b or <me@example.org>.
    parser.feed(re.sub(r"<(?!/?[a-zA-Z][a-zA-Z0-9:-]*(\s[^<>]*)?/?>|!--|!(?i:doctype)|\?xml)", "&lt;", text))
    parser.close()
    return "\n".join(filter(None, map(str.strip, "".join(parser.parts).split("\n"))))


def _changed(texts: pa.Array, where: pa.Array, change: Callable[[str], str]) -> pa.Array:
    return pc.replace_with_mask(texts, where, pa.array(map(change, texts.filter(where).to_pylist()), texts.type))


def repaired(texts: pa.Array, settings: Clean) -> pa.Array:
    if (settings.strip_markup or settings.repair_encoding) and not is_text(texts.type):
        raise InputError("strip_markup and repair_encoding need texts, and these documents are lists of tokens.")
    if settings.strip_markup:
        texts = _changed(texts, pc.match_substring_regex(texts, _MARKUP), _without_markup)
    if settings.repair_encoding:
        import ftfy

        texts = _changed(texts, pc.invert(pc.string_is_ascii(texts)), ftfy.fix_encoding)
    return texts
