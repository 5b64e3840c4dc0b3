"""A fitted byte-pair encoding."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.base.corpus import Corpus
from corpusmill.base.documents import Texts, is_text
from corpusmill.base.errors import InputError, SettingsError
from corpusmill.base.model import Contents, Encoder, Model, require
from corpusmill.base.monitor import Monitor
from corpusmill.base.ragged import Ragged, python_lists
from corpusmill.base.strings import padded_bytes, whole_strings
from corpusmill.text.bpe_alphabets import ALPHABETS, Alphabet
from corpusmill.text.bpe_encoding import Merger
from corpusmill.text.bpe_pieces import piece_stream
from corpusmill.text.bpe_training import learn_merges
from corpusmill.text.counting import Pruning, count_tokens, require_tokens
from corpusmill.text.lexicon import Lexicon
from corpusmill.text.settings import Bpe, Tokenizer
from corpusmill.text.streams import BoundedStream, Expand, Stream


class BpeModel(Model, Tokenizer):
    """`tokens[i]` spells id i. `merge_ids` has a row of (left, right, result) for each merge, in order."""

    columns = pa.schema([("ids", pa.list_(pa.int32()))])

    def __init__(self, settings: Bpe, vocabulary: Lexicon, merge_ids: np.ndarray, special_ids: list[int]) -> None:
        super().__init__(settings)
        self.vocabulary, self.merge_ids = vocabulary, merge_ids
        self.special_ids = dict(zip(settings.special_tokens, special_ids, strict=True))

    @property
    def is_trained(self) -> bool:
        return bool(self.vocabulary.corpus.get("documents"))

    @classmethod
    def learn(cls, settings: Any, corpus: Corpus, monitor: Monitor) -> Self:
        monitor.progress("Counting pieces")
        opener = partial(_AsText, partial(piece_stream, settings.alphabet, settings.split))
        pieces, survivors, _ = count_tokens(corpus, opener, Pruning(max_size=settings.max_pieces))
        require_tokens(pieces)
        pruned = survivors["distinct"] - len(pieces), survivors["occurrences"] - int(pieces.counts.sum())
        if pruned[0]:
            monitor.warn(
                f"To fit max_pieces={settings.max_pieces:,}, the {pruned[0]:,} rarest pieces were left out: "
                f"{pruned[1] / survivors['occurrences']:.2%} of the text's pieces."
            )
        pieces.corpus |= {"pieces": len(pieces), "pruned_pieces": pruned[0], "pruned_occurrences": pruned[1]}
        return cls.from_counts(settings, pieces, monitor)

    @classmethod
    def from_counts(cls, settings: Bpe, pieces: Lexicon, monitor: Monitor) -> Self:
        monitor.progress("Merging")
        kind, specials = ALPHABETS[settings.alphabet], len(settings.special_tokens)
        tokens = kind.tokens(pieces.strings)
        size = len(tokens)
        wanted = settings.merges if settings.merges is not None else (settings.vocab_size or 32_000) - size - specials
        if wanted < 0:
            raise SettingsError(f"vocab_size is too small: the alphabet and special tokens need {size + specials}.")
        symbols = kind({token: at for at, token in enumerate(tokens)}).symbols(pieces.strings)
        is_sennrich = settings.alphabet == "characters"
        spelling = padded_bytes(pa.array(tokens)) if is_sennrich else None
        pairs = learn_merges(symbols, pieces.counts, size, wanted, settings.min_count or 1 + is_sennrich, spelling)
        if len(pairs) < wanted:
            monitor.warn(f"The corpus has only {len(pairs):,} of the {wanted:,} merges that were asked for.")
        for left, right in pairs.tolist():
            tokens.append(tokens[left] + tokens[right])
        merge_ids = np.column_stack([pairs, np.arange(size, len(tokens))]).astype(np.int32) + np.int32(specials)
        vocabulary = Lexicon.uncounted(pa.array([*settings.special_tokens, *tokens]))
        vocabulary.corpus = pieces.corpus
        return cls(settings, vocabulary, merge_ids, list(range(specials)))

    @property
    def tokens(self) -> list[str]:
        return self.vocabulary.tokens

    @property
    def vocab_size(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        return [(self.tokens[left], self.tokens[right]) for left, right, _ in self.merge_ids.tolist()]

    @cached_property
    def _parts(self) -> tuple[Alphabet, Merger]:
        special = set(self.special_ids.values())
        # From the last, so that the alphabet's own tokens win over a merged one of the same spelling.
        ids = {token: at for at, token in reversed(list(enumerate(self.tokens))) if at not in special}
        return ALPHABETS[self.settings.alphabet](ids), Merger(self.merge_ids)

    def _ids(self, pieces: pa.Array) -> Ragged:
        alphabet, merger = self._parts
        return merger.merge(alphabet.symbols(pieces))

    def _merged(self, spelling: pa.Array | None = None) -> Stream:
        return _Merged(piece_stream(self.settings.alphabet, self.settings.split), self._ids, spelling)

    def stream(self) -> Stream:
        return self._merged(self.vocabulary.strings)

    def encoder(self) -> Encoder:
        stream, end = BoundedStream(partial(_AsText, self._merged)), self.special_ids.get(self.settings.end_token)

        def encode(documents: pa.Array, _tally: Counter[str]) -> list[pa.Array]:
            ids = stream.read(documents).ids
            if end is not None:
                ids = Ragged(np.insert(ids.values, ids.offsets[1:], end), ids.offsets + np.arange(ids.rows + 1))
            return [ids.to_arrow()]

        return encode

    def transform(self, texts: Texts) -> pa.ChunkedArray:
        """Each text's ids as Arrow lists, which is much faster than `encode` for many texts."""
        return pa.chunked_array(self.encoded(texts)[0])

    def encode(self, texts: Texts) -> Any:
        """Each text's ids as a list; or, given one text, its ids."""
        return self.encode([texts])[0] if isinstance(texts, str) else python_lists(self.encoded(texts)[0])

    def decode(self, ids: Iterable[Any], keep_special: bool = False) -> Any:
        """The text of each list of ids; or, given one list of ids, its text."""
        rows = ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids)
        if rows and np.ndim(rows[0]) == 0:
            return self._text(rows, keep_special)
        return [self._text(row, keep_special) for row in rows]

    def _text(self, ids: Any, keep_special: bool) -> str:
        if len(ids) and not 0 <= min(ids) <= max(ids) < self.vocab_size:
            bad = min(ids) if min(ids) < 0 else max(ids)
            raise InputError(f"{bad} is no id of this model, whose ids run from 0 to {self.vocab_size - 1}.")
        special, text = set(self.special_ids.values()), ALPHABETS[self.settings.alphabet].text
        runs = (
            (is_special, [self.tokens[at] for at in run])
            for is_special, run in itertools.groupby(ids, special.__contains__)
        )
        parts = [
            "".join(run) if is_special else text(run) for is_special, run in runs if keep_special or not is_special
        ]
        return " ".join(parts) if self.settings.alphabet == "characters" else "".join(parts)

    def contents(self) -> Contents:
        return self.vocabulary.contents() | {"merges": self.merge_ids, "special_ids": list(self.special_ids.values())}

    @classmethod
    def restore(cls, settings: Any, contents: Contents) -> Self:
        model = cls(
            settings, Lexicon.restore(contents), np.array(contents["merges"], np.int32), contents["special_ids"]
        )
        used = np.append(model.merge_ids, contents["special_ids"])
        require(model.merge_ids.shape[1:] == (3,), "merges.npy should have three columns")
        require(((used >= 0) & (used < model.vocab_size)).all(), "a merge names a token that is not in the vocabulary")
        return model

    def summary(self) -> dict[str, float]:
        corpus = {name: value for name, value in self.vocabulary.corpus.items() if name != "tokens"}
        return corpus | {"vocabulary_size": self.vocab_size, "merges": len(self.merge_ids)}


class _Merged(Expand):
    """Pieces as the model's ids or, given the `spelling` of those, as ids in this stream's table."""

    def __init__(self, pieces: Stream, ids_of: Callable[[pa.Array], Ragged], spelling: pa.Array | None) -> None:
        super().__init__(pieces)
        self._ids_of = ids_of
        self._names = None if spelling is None else self.table.intern(whole_strings(spelling))

    def expand(self, tokens: pa.Array) -> Ragged:
        ids = self._ids_of(tokens)
        return ids if self._names is None else ids.renumber(self._names)


class _AsText(Stream):
    """BPE splits tokens further, so it reads a list of them as one text with spaces between."""

    def __init__(self, open_stream: Callable[[], Stream]) -> None:
        self._inner = open_stream()
        self.table = self._inner.table

    @property
    def nbytes(self) -> int:
        return self._inner.nbytes

    def read(self, documents: pa.Array) -> Ragged:
        if not is_text(documents.type):
            documents = pc.binary_join(documents, pa.scalar(" ", pa.large_string()))
        return self._inner.read_text(documents)
