"""What `Words` does to each distinct word: filters, stop words, lemmas, stems and accents."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.text.languages import language_code
from corpusmill.text.settings import Words

Step = Callable[[pa.Array], pa.Array]

NUMBER = "<number>"
# Only the accents of Latin, Greek and Cyrillic: in other scripts marks are vowels and tones.
_ACCENTS = re.compile("[\u0300-\u036f]")


def word_rewriter(settings: Words) -> Step | None:
    """A function from words to their final forms, or null for those dropped; None if nothing changes."""
    steps: list[Step] = []
    if settings.min_length > 1:
        steps.append(lambda words: _replace(words, pc.less(pc.utf8_length(words), settings.min_length), None))
    if settings.numbers != "keep":
        mask = NUMBER if settings.numbers == "mask" else None
        steps.append(lambda words: _replace(words, pc.utf8_is_numeric(words), mask))
    if settings.stop_words:
        stop_words = _stop_tokens(settings)
        steps.append(lambda words: _replace(words, pc.is_in(pc.utf8_lower(words), stop_words), None))
    if settings.lemmatize:
        steps.append(_each(partial(_lemmas, language_code(settings.lemmatize), settings.lowercase)))
    if settings.stem:
        import Stemmer

        steps.append(_each(Stemmer.Stemmer(settings.stem, 0).stemWords))
    if settings.strip_accents:
        steps.append(_each(_without_accents))
    return (lambda words: reduce(lambda forms, step: step(forms), steps, words)) if steps else None


def _replace(words: pa.Array, where: pa.Array, replacement: str | None) -> pa.Array:
    return pc.if_else(where, pa.scalar(replacement, words.type), words)


def _each(change: Callable[[list[str]], list[str]]) -> Step:
    def step(words: pa.Array) -> pa.Array:
        changed = pa.array(change(words.drop_null().to_pylist()), words.type)
        # A word that would be left with nothing, as Porter leaves "s", stays as it was.
        changed = pc.if_else(pc.equal(changed, ""), words.drop_null(), changed)
        return pc.replace_with_mask(words, pc.is_valid(words), changed)

    return step


def _stop_tokens(settings: Words) -> pa.Array:
    """The stop words as this tokenizer would split them, so that a listed "don't" drops "don" and "t"."""
    listed = settings.stop_words
    splitting = {name: getattr(settings, name) for name in ("contractions", "hyphens", "unicode", "segment", "pattern")}
    stream = Words(**splitting).stream()
    stream.read(pa.array(listed))
    return pc.utf8_lower(pa.concat_arrays([stream.table.strings(), pa.array(listed, pa.large_string())]))


def _lemmas(language: str, lowercase: bool, words: list[str]) -> list[str]:
    import simplemma

    lemmas = [simplemma.lemmatize(word, lang=language) for word in words]
    return [lemma.lower() for lemma in lemmas] if lowercase else lemmas


def _without_accents(words: list[str]) -> list[str]:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", "\n".join(words)))
    return unicodedata.normalize("NFC", bare).split("\n") if words else []
