"""The commands that ask a model or an output a question."""

from collections.abc import Callable, Iterable
from typing import Any

from corpusmill.base.errors import ModelError, SettingsError
from corpusmill.cli.flags import MODEL_HELP, Parser
from corpusmill.pipeline.models import open_model, open_output


def _add_top(parser: Parser) -> None:
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many to show (default: 10)")


def _vectors(uri: str) -> Any:
    model = open_model(uri)
    if not hasattr(model, "most_similar"):
        raise ModelError(f"{uri} is a {model.settings.kind} model, which has no word vectors.")
    return model


def _show(scored: Iterable[tuple[str, float]], heading: str | None = None) -> None:
    if heading is not None:
        print(f"{heading}:")
    for word, score in scored:
        print(f"{'  ' * (heading is not None)}{word}\t{score:.4f}")


def similar(parser: Parser, words: list[str]) -> None:
    _for_each_word(parser, words, lambda uri: _vectors(uri).most_similar)


def translate(parser: Parser, words: list[str]) -> None:
    def translator(uri: str) -> Any:
        if not hasattr(model := open_model(uri), "translate"):
            raise ModelError(f"{uri} is a {model.settings.kind} model. Give the OUTPUT of corpusmill align.")
        return model.translate

    _for_each_word(parser, words, translator)


def _for_each_word(parser: Parser, words: list[str], open_question: Callable[[str], Any]) -> None:
    parser.add_argument("MODEL", help=MODEL_HELP)
    parser.add_argument("WORD", nargs="+")
    _add_top(parser)
    arguments = parser.read(words)
    answers = open_question(arguments.MODEL)(arguments.WORD, arguments.top)
    for word, neighbours in zip(arguments.WORD, answers, strict=True):
        _show(neighbours, word if len(answers) > 1 else None)


def analogy(parser: Parser, words: list[str]) -> None:
    parser.add_argument("MODEL", help=MODEL_HELP)
    for name in "ABC":
        parser.add_argument(name)
    _add_top(parser)
    arguments = parser.read(words)
    _show(_vectors(arguments.MODEL).analogy(arguments.A, arguments.B, arguments.C, arguments.top))


def search(parser: Parser, words: list[str]) -> None:
    from corpusmill.analysis.search import search_output

    parser.add_argument("OUTPUT", help="the output of a job that gives each document a vector")
    parser.add_argument("QUERY", nargs="*")
    parser.add_argument("--like", metavar="ID", help="search with the document of this id")
    parser.add_argument("--model", metavar="MODEL", help="encode the query with this; it must be the data's own model")
    _add_top(parser)
    arguments = parser.read(words)
    if bool(arguments.QUERY) == (arguments.like is not None):
        raise SettingsError("Give either a QUERY or --like ID.")
    model = open_model(arguments.model) if arguments.model else None
    hits = search_output(open_output(arguments.OUTPUT), " ".join(arguments.QUERY), arguments.like, arguments.top, model)
    for hit in hits:
        print(f"{hit.id}\t{hit.score:.4f}\t{', '.join(hit.terms)}")


def top_terms(parser: Parser, words: list[str]) -> None:
    from corpusmill.analysis.search import top_terms_of_output

    parser.add_argument("OUTPUT", help="the output of a bow, tfidf or encode job")
    parser.add_argument("ID", nargs="*", help="the documents to show (default: all)")
    _add_top(parser)
    arguments = parser.read(words)
    for document, terms in top_terms_of_output(open_output(arguments.OUTPUT), arguments.ID, arguments.top):
        print(f"{document}\t{', '.join(f'{term} {weight:.3f}' for term, weight in terms)}")
