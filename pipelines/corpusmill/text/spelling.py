"""Correcting rare words towards a corpus's common ones."""

from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from symspellpy import SymSpell, Verbosity

from corpusmill.base.corpus import Corpus
from corpusmill.base.model import Contents
from corpusmill.base.monitor import Monitor
from corpusmill.base.strings import whole_strings
from corpusmill.text.counting import common_tokens, frequency_order
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.streams import Rewrite, Stream
from corpusmill.text.token_lists import TokenizerModel

_LONGEST_WORD = 40


class SpellingModel(TokenizerModel):
    """`words` are those that are left as they are, commonest first."""

    def __init__(self, settings: Any, words: Lexicon) -> None:
        super().__init__(settings)
        self.words = words

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        words = common_tokens(settings, corpus, monitor)
        return cls(settings, words.take(frequency_order(words.strings, words.counts)))

    @cached_property
    def _dictionary(self) -> SymSpell:
        dictionary = SymSpell(self.settings.max_edits)
        for word, count in zip(self.words.tokens, self.words.counts.tolist(), strict=True):
            if count >= self.settings.common_count and word.isalpha():
                dictionary.create_dictionary_entry(word, count)
        return dictionary

    def _nearest(self, word: str) -> str:
        found = self._dictionary.lookup(word, Verbosity.CLOSEST) if len(word) <= _LONGEST_WORD else []
        return min(found, key=lambda each: (-each.count, each.term)).term if found else word

    def _correct(self, words: pa.Array) -> pa.Array:
        is_long = pc.greater_equal(pc.utf8_length(words), self.settings.min_length)
        is_suspect = pc.and_(pc.and_(is_long, pc.utf8_is_alpha(words)), self.words.index.find(whole_strings(words)) < 0)
        corrected = [self._nearest(word) for word in words.filter(is_suspect).to_pylist()]
        return pc.replace_with_mask(words, is_suspect, pa.array(corrected, words.type))

    def stream(self) -> Stream:
        return Rewrite(self.settings.tokenizer.stream(), self._correct)

    def contents(self) -> Contents:
        return self.words.contents()

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings, Lexicon.restore(contents))

    def summary(self) -> dict[str, float]:
        return {**self.words.corpus}
