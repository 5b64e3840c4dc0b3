"""The command `init`."""

import importlib.resources
import json
import shlex

from corpusmill.base.errors import OutputError
from corpusmill.cli.flags import Parser


def init(parser: Parser, words: list[str]) -> None:
    parser.add_argument("FILE", nargs="?", default="pipeline.yaml", help="the file to write (default: pipeline.yaml)")
    parser.add_argument("--corpus", default="data", metavar="INPUT", help="the corpus that it names (default: data)")
    arguments = parser.read(words)
    template = importlib.resources.files(__package__).joinpath("starter.yaml").read_text(encoding="utf-8")
    try:
        with open(arguments.FILE, "x", encoding="utf-8") as file:
            file.write(template.replace("CORPUS", json.dumps(arguments.corpus, ensure_ascii=False)))
    except FileExistsError:
        raise OutputError(f"{arguments.FILE} exists. Choose another name.") from None
    print(f"Wrote {arguments.FILE}. Edit it, then: corpusmill run {shlex.quote(arguments.FILE)}")
