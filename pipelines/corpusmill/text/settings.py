"""The options of tokenizers and of the methods in this package."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from corpusmill.base.errors import suggestion
from corpusmill.base.settings import Fitted, Method, Settings, load_if_path, option, read_word_list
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
    stop_words: tuple[str, ...] | str | None = option(None, "Words to drop: a language, a list, or a file of one a line.")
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
            raise ValueError(f"There are no lemmas for {language!r}. {suggestion(language, sorted(SUPPORTED_LANGUAGES))}")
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
                raise ValueError(f"{kind!r} is neither a tokenizer nor a model's folder. {suggestion(kind, TOKENIZERS)}")
            return TOKENIZERS[kind](**options)
        value = load_if_path(value)
        if isinstance(value, Method):
            raise ValueError(f"Fit the {value.kind} model first, and give the result as tokenizer.")
        if isinstance(value, Fitted) and not isinstance(value, Tokenizer):
            raise ValueError(f"A {value.settings.kind} model is no tokenizer. Use a bpe or phrases model.")
        return value


class Tokenize(Tokenized):
    """Write each document's tokens, a corpus for later stages."""

    kind: ClassVar[str] = "tokenize"

    @classmethod
    def model_type(cls) -> type[Model]:
        from corpusmill.text.token_lists import TokenizeModel

        return TokenizeModel
