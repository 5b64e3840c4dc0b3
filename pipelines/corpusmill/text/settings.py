"""The options of tokenizers and of the methods in this package."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from corpusmill.base.errors import suggestion
from corpusmill.base.settings import Fitted, Method, Settings, load_if_path, option
from corpusmill.base.small_files import read_word_list
from corpusmill.text.languages import STOP_LIST_LANGUAGES, builtin_stop_words, language_code, language_name

if TYPE_CHECKING:
    from corpusmill.base.documents import Texts
    from corpusmill.base.model import Model
    from corpusmill.text.streams import Stream


class Tokenizer:
    """Anything that splits text: `Words`, `Whitespace`, `Characters`, or a fitted model that does."""

    def stream(self) -> Stream:
        raise NotImplementedError

    def ngram_stream(self, ngrams: tuple[int, int]) -> Stream:
        from corpusmill.text.ngrams import NgramStream

        return self.stream() if ngrams == (1, 1) else NgramStream(self.stream(), ngrams)

    def tokenize(self, texts: Texts) -> list[list[str]]:
        """Each text's tokens."""
        return Tokenize.model_type()(Tokenize(tokenizer=self)).transform(texts)  # type: ignore[attr-defined]


class Words(Settings, Tokenizer):
    """Runs of letters, marks, digits and underscores."""

    kind: ClassVar[str] = "words"

    lowercase: bool = option(True, "Fold to lower case.")
    strip_accents: bool = option(False, "Remove the accents of Latin, Greek and Cyrillic letters.")
    stop_words: tuple[str, ...] | str | None = option(
        None, "Words to drop: a language, a list, or a file of one a line."
    )
    stem: str | None = option(None, "Reduce words to their Snowball stems in this language.")
    lemmatize: str | None = option(None, "Reduce words to their dictionary forms in this language.")
    punctuation: Literal["drop", "keep"] = option("drop", "Keep makes a token of each punctuation mark or symbol.")
    contractions: Literal["split", "keep", "expand"] = option(
        "split", "What becomes of don't: don and t, don't, or (in English) do and not."
    )
    hyphens: Literal["split", "keep"] = option("split", "Whether well-known is two words or one.")
    numbers: Literal["keep", "drop", "mask"] = option("keep", "Mask turns each run of digits into <number>.")
    min_length: int = option(1, "Drop words of fewer characters.", ge=1)
    segment: bool = option(True, "Split Chinese, Japanese, Thai, Lao, Khmer and Burmese into words, with ICU.")
    unicode: bool = option(
        True, "Compose accents (NFC), keep marks in words and segment. If false, a word is Python's \\w+."
    )
    pattern: str | None = option(None, "A regular expression for a word. It is applied between spaces, never across.")

    @field_validator("stop_words", mode="before")
    @classmethod
    def _read_stop_words(cls, value: Any) -> Any:
        """A model stores the words themselves, so it outlives the file and any change to a built-in list."""
        if isinstance(value, set | frozenset):
            return sorted(value)
        if not isinstance(value, str | os.PathLike):
            return value
        if language_name(str(value)) in STOP_LIST_LANGUAGES:
            return builtin_stop_words(language_name(str(value)))
        if not os.path.exists(value):
            hint = suggestion(str(value), STOP_LIST_LANGUAGES)
            raise ValueError(f"stop_words={str(value)!r} is neither a file nor a language with a list. {hint}")
        return read_word_list(value)

    @field_validator("stem")
    @classmethod
    def _check_stemmer(cls, language: str | None) -> str | None:
        if language is None:
            return None
        import Stemmer

        if language_name(language) not in Stemmer.algorithms():
            raise ValueError(f"There is no stemmer for {language!r}. {suggestion(language, Stemmer.algorithms())}")
        return language_name(language)

    @field_validator("lemmatize")
    @classmethod
    def _check_lemmas(cls, language: str | None) -> str | None:
        if language is None:
            return None
        from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

        if language_code(language) not in SUPPORTED_LANGUAGES:
            raise ValueError(
                f"There are no lemmas for {language!r}. {suggestion(language, sorted(SUPPORTED_LANGUAGES))}"
            )
        return language

    @model_validator(mode="after")
    def _check_pattern(self) -> Self:
        if self.pattern is None:
            return self
        import regex

        try:
            regex.compile(self.pattern)
        except regex.error as error:
            raise ValueError(f"pattern={self.pattern!r} is not a regular expression: {error}.") from None
        if regex.search(r" |\\s", regex.sub(r"\[\^[^]]*\]", "", self.pattern)):
            raise ValueError("pattern is applied between spaces, so it cannot match one. Use ngrams or phrases.")
        if (self.punctuation, self.contractions, self.hyphens) != ("drop", "split", "split"):
            raise ValueError("pattern alone says what a word is: leave out punctuation, contractions and hyphens.")
        return self

    def stream(self) -> Stream:
        from corpusmill.text.words import words_stream

        return words_stream(self)


class Whitespace(Settings, Tokenizer):
    """Whatever lies between spaces."""

    kind: ClassVar[str] = "whitespace"

    lowercase: bool = option(False, "Fold to lower case.")
    unicode: bool = option(True, "Compose accents (NFC) and split at every Unicode space, not only at ASCII ones.")

    def stream(self) -> Stream:
        from corpusmill.text.words import whitespace_stream

        return whitespace_stream(self)


class Characters(Settings, Tokenizer):
    """Each code point, spaces included. A run of spaces counts as one."""

    kind: ClassVar[str] = "characters"

    lowercase: bool = option(True, "Fold to lower case.")
    unicode: bool = option(True, "Compose accents (NFC).")

    def stream(self) -> Stream:
        return self.ngram_stream((1, 1))

    def ngram_stream(self, ngrams: tuple[int, int]) -> Stream:
        from corpusmill.text.characters import CharacterStream

        return CharacterStream(self, ngrams)


TOKENIZERS: dict[str, type[Settings]] = {each.kind: each for each in (Words, Whitespace, Characters)}


class Tokenized(Method):
    """A method that reads tokens."""

    tokenizer: Tokenizer = option(
        Words(), "words, whitespace, characters, a mapping such as {kind: words, stem: english}, or a fitted model."
    )

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _build_tokenizer(cls, value: Any) -> Any:
        if isinstance(value, str) and (value in TOKENIZERS or not os.path.exists(value)):
            value = {"kind": value}
        if isinstance(value, dict):
            options = dict(value)
            kind = str(options.pop("kind", Words.kind))
            if kind not in TOKENIZERS:
                raise ValueError(
                    f"{kind!r} is neither a tokenizer nor a model's folder. {suggestion(kind, TOKENIZERS)}"
                )
            return TOKENIZERS[kind](**options)
        value = load_if_path(value)
        if isinstance(value, Method):
            raise ValueError(f"Fit the {value.kind} model first, and give the result as tokenizer.")
        if isinstance(value, Fitted) and not isinstance(value, Tokenizer):
            raise ValueError(f"A {value.settings.kind} model is no tokenizer. Use a bpe, phrases or spelling model.")
        return value


class Tokenize(Tokenized):
    """Write each document's tokens, a corpus for later stages."""

    kind: ClassVar[str] = "tokenize"

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.text.token_lists import TokenizeModel

        return TokenizeModel


class Spelling(Tokenized):
    """Correct rare words towards the corpus's common ones. The fitted model is a tokenizer."""

    kind: ClassVar[str] = "spelling"

    min_count: int = option(3, "Words that occur this often are left as they are.", ge=1)
    common_count: int = option(20, "Only words that occur this often are corrections.", ge=1)
    max_edits: int = option(1, "The most letters to insert, delete, replace or swap.", ge=1, le=3)
    min_length: int = option(4, "Shorter words are left as they are.", ge=1)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.common_count < self.min_count:
            raise ValueError(f"common_count={self.common_count} is below min_count={self.min_count}.")
        return self

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.text.spelling import SpellingModel

        return SpellingModel


class Bpe(Method):
    """Learn a byte-pair encoding, and write each document's ids."""

    kind: ClassVar[str] = "bpe"

    vocab_size: int | None = option(
        None, "Tokens in all: special ones, the alphabet and merges. 32000 if unset.", ge=1, le=2**24
    )
    merges: int | None = option(None, "The number of merges, instead of vocab_size.", ge=0, le=2**24)
    alphabet: Literal["bytes", "characters"] = option(
        "bytes", "Bytes encode any text exactly. Characters is Sennrich's."
    )
    split: Literal["marks", "gpt2"] = option("marks", "For bytes: GPT-2's split, with or without marks kept in words.")
    special_tokens: tuple[str, ...] = option((), "Tokens with the first ids. Text that spells one stays text.")
    end_token: str | None = option(None, "A special token that closes each document.")
    min_count: int | None = option(None, "Merge no rarer pair. By default 1 for bytes and 2 for characters.", ge=1)
    max_pieces: int = option(10_000_000, "Train on at most this many distinct pieces, the commonest.", ge=1)

    @model_validator(mode="before")
    @classmethod
    def _add_end_token(cls, options: dict[str, Any]) -> dict[str, Any]:
        special, end = options.get("special_tokens", ()), options.get("end_token")
        is_new = isinstance(special, list | tuple) and end is not None and end not in special
        return options | {"special_tokens": (*special, end)} if is_new else options

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.vocab_size is not None and self.merges is not None:
            raise ValueError("vocab_size and merges both set the size. Leave one of them out.")
        if len(set(self.special_tokens) - {""}) < len(self.special_tokens):
            raise ValueError("special_tokens holds an empty token, or one twice.")
        if self.alphabet == "characters" and self.split != "marks":
            raise ValueError("split has no effect with alphabet='characters', which splits at spaces.")
        if self.alphabet == "bytes" and (self.vocab_size or 2**24) < (least := 256 + len(self.special_tokens)):
            raise ValueError(f"vocab_size={self.vocab_size} is too small: the bytes and special tokens need {least}.")
        return self

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.text.bpe import BpeModel

        return BpeModel


class Clean(Method):
    """Repair texts, and remove duplicates and documents of the wrong length. Writes a corpus."""

    kind: ClassVar[str] = "clean"

    deduplicate: Literal["exact", "near", "none"] = option("exact", "Remove equal texts, or similar ones too.")
    similarity: float = option(0.8, "For near: the least Jaccard similarity of two texts' shingles.", ge=0.5, le=1)
    shingle: int = option(5, "For near: the words in a shingle.", ge=1, le=32)
    min_words: int = option(1, "Remove documents with fewer words.", ge=0)
    max_words: int | None = option(None, "Remove documents with more words.", ge=1)
    strip_markup: bool = option(False, "Remove HTML tags, scripts and styles, and decode entities.")
    repair_encoding: bool = option(False, "Undo wrong decoding, such as cafÃ© for café.")

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.max_words is not None and self.min_words > self.max_words:
            raise ValueError(f"min_words={self.min_words} is above max_words={self.max_words}.")
        return self

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.text.cleaning import CleanModel

        return CleanModel
