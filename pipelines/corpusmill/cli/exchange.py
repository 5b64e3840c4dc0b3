"""The commands `export` and `import`."""

from corpusmill.analysis import exchange
from corpusmill.base.errors import OutputError
from corpusmill.cli.flags import MODEL_HELP, Parser
from corpusmill.pipeline.models import open_model, open_output
from corpusmill.spark.storage import locate


def _add_format(parser: Parser, names: list[str]) -> None:
    described = "; ".join(f"{name}: {exchange.FORMATS[name].description}" for name in names)
    parser.add_argument("--format", required=True, choices=names, metavar="FORMAT", help=described)
    parser.add_argument("--overwrite", action="store_true", help="replace what is there")


def export(parser: Parser, words: list[str]) -> None:
    parser.add_argument("MODEL", help=MODEL_HELP)
    parser.add_argument("FILE")
    _add_format(parser, list(exchange.FORMATS))
    parser.add_argument("--spaces", metavar="TEXT", help="write this for each space in a word, instead of refusing it")
    arguments = parser.read(words)
    source = (open_output if exchange.FORMATS[arguments.format].reads_data else open_model)(arguments.MODEL)
    target = locate(arguments.FILE)
    if target.local is None and (entry := target.entry()) and (entry.is_folder or not arguments.overwrite):
        raise OutputError(f"{target} exists. Choose another name, or for a file add --overwrite.")
    with target.filled() as local:
        exchange.export(source, local, arguments.format, spaces=arguments.spaces, overwrite=arguments.overwrite)
    print(f"Wrote {target}")


def import_(parser: Parser, words: list[str]) -> None:
    parser.add_argument("FILE")
    parser.add_argument("MODEL", help="the model folder to write")
    _add_format(parser, [name for name, each in exchange.FORMATS.items() if each.reader])
    arguments = parser.read(words)
    target = locate(arguments.MODEL)
    if target.children() and not (arguments.overwrite and target.local):
        raise OutputError(f"{target} is not empty. Choose another folder, or for a local model add --overwrite.")
    with locate(arguments.FILE).fetched() as source, target.filled() as local:
        exchange.import_model(source, arguments.format).save(local)
    print(f"Wrote {target}")
