"""Learning a vocabulary, and the model that is nothing more."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from corpusmill.base.errors import SettingsError
from corpusmill.base.model import Contents, Model
from corpusmill.base.monitor import Monitor
from corpusmill.base.settings import Fitted
from corpusmill.counts.settings import Counted
from corpusmill.text.lexicon import Lexicon

if TYPE_CHECKING:
    from corpusmill.base.corpus import Corpus, Shared
    from corpusmill.base.ragged import Ragged
    from corpusmill.text.streams import Numbering, Stream


def stream_opener(settings: Counted) -> Callable[[], "Stream"]:
    return partial(settings.tokenizer.ngram_stream, getattr(settings, "ngrams", (1, 1)))


def numbering(settings: Counted, vocabulary: Lexicon) -> "Numbering":
    """Reads documents as the vocabulary's ids, on one thread."""
    from corpusmill.text.streams import Numbering

    return Numbering(stream_opener(settings), vocabulary.index.find)


def known_words(shared: "Shared") -> Callable[[pa.Array], "Ragged"]:
    """From shared settings and a vocabulary, a reader of documents as ids that leaves out all other words."""
    return numbering(*shared.value).known


def learn_vocabulary(settings: Counted, corpus: "Corpus", monitor: Monitor, earlier: Lexicon | None = None) -> Lexicon:
    """Count and prune. The tokens of an `earlier` vocabulary stay, with their ids; counts are this corpus's alone."""
    from corpusmill.base.sorting import byte_order
    from corpusmill.base.strings import whole_strings
    from corpusmill.text.counting import Pruning, count_tokens, frequency_order, require_tokens

    monitor.progress("Counting tokens")
    supplied: Any = settings.vocabulary
    if supplied is not None:
        earlier = supplied.vocabulary if isinstance(supplied, Fitted) else Lexicon.uncounted(pa.array(supplied))  # type: ignore[attr-defined]
    min_count = settings.min_count if supplied is None else 2**62
    always = None if earlier is None else earlier.strings
    pruning = Pruning(min_count, settings.min_df, settings.max_df, settings.max_size, always)
    found, survivors, highest = count_tokens(corpus, stream_opener(settings), pruning)
    require_tokens(found)
    if len(found) == 0 and supplied is not None:
        raise SettingsError("No token of the supplied vocabulary is in the corpus. Check that the tokenizer fits it.")
    if len(found) == 0:
        name = next(name for name in ("min_count", "min_df", "max_df") if not survivors[name])
        facts = f"the highest count is {highest}, in {found.corpus['documents']} documents"
        remedy = "Raise" if name == "max_df" else "Lower"
        raise SettingsError(f"{name}={getattr(settings, name)} leaves no words; {facts}. {remedy} {name}.")
    is_alphabetical = settings.order == "alphabetical"
    found = found.take(byte_order(found.strings) if is_alphabetical else frequency_order(found.strings, found.counts))
    if earlier is None:
        return found
    ids = earlier.index.find(whole_strings(found.strings))
    is_new = ids < 0
    ids[is_new] = len(earlier) + np.arange(np.count_nonzero(is_new))
    strings = pa.concat_arrays([earlier.strings, found.strings.filter(is_new)])
    counts = np.zeros((2, len(strings)), np.int64)
    counts[:, ids] = found.counts, found.document_frequencies
    return Lexicon(strings, counts[0], counts[1], found.corpus)


def without_supplied(settings: Counted) -> Counted:
    """Once fitted, a supplied vocabulary is the model's own. It is neither stored twice nor sent to workers."""
    return settings if settings.vocabulary is None else settings.replace(vocabulary=None)


class WithVocabulary(Model):
    def __init__(self, settings: Any, vocabulary: Lexicon) -> None:
        super().__init__(without_supplied(settings))
        self.vocabulary = vocabulary

    @classmethod
    def learn(cls, settings: Any, corpus: "Corpus", monitor: Monitor) -> Self:
        return cls(settings, learn_vocabulary(settings, corpus, monitor))

    def contents(self) -> Contents:
        return self.vocabulary.contents()

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        return cls(settings, Lexicon.restore(contents))

    def summary(self) -> dict[str, float]:
        return {**self.vocabulary.corpus, "vocabulary_size": len(self.vocabulary)}


class VocabularyModel(WithVocabulary):
    def rows(self) -> Iterator[pa.Table]:
        yield self.vocabulary.table()
