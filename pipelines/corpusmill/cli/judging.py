"""The commands `evaluate`, `register` and `report`. Each is a pipeline's stage of that kind, with no OUTPUT to keep."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from corpusmill.analysis.settings import Evaluation
from corpusmill.base.errors import OutputError, SettingsError
from corpusmill.base.secrets import without_secrets
from corpusmill.cli.flags import MODEL_HELP, Parser, add_flags, given
from corpusmill.cli.jobs import add_changes, read, read_pipeline, run_stages
from corpusmill.pipeline.commits import MANIFEST
from corpusmill.pipeline.judging import REPORT, Evaluating, Registering, Reporting
from corpusmill.pipeline.models import open_model
from corpusmill.pipeline.registry import Registration
from corpusmill.pipeline.stages import Input, Stage
from corpusmill.pipeline.tracking import Tracking
from corpusmill.spark.sources import Reading
from corpusmill.spark.storage import locate


@contextlib.contextmanager
def _run_aside(name: str, stage: Callable[[str], Stage], tracking: Tracking) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="corpusmill-") as folder:
        run_stages(name, [name], lambda _: stage(f"file:{folder}"), tracking, False, shows_outputs=False)
        yield Path(folder)


def evaluate(parser: Parser, words: list[str]) -> None:
    parser.add_argument("MODEL", nargs="+", help=MODEL_HELP)
    parser.add_argument("--corpus", metavar="INPUT", help="the documents to classify, with --label")
    add_flags(parser, Evaluation, "options")
    add_flags(parser, Reading, "reading")
    arguments = read(parser, words)
    settings = Evaluation(**given(arguments, Evaluation))
    if arguments.corpus and settings.label is None:
        raise SettingsError("--corpus needs --label, the column to classify.")
    corpus: Any = arguments.corpus and Input(arguments.corpus, Reading(**given(arguments, Reading)))
    models = {without_secrets(uri): open_model(uri, arguments.tracking) for uri in arguments.MODEL}
    with _run_aside("evaluate", lambda out: Evaluating("evaluate", out, corpus, settings, models), arguments.tracking):
        pass


def register(parser: Parser, words: list[str]) -> None:
    parser.add_argument("MODEL", help=MODEL_HELP)
    parser.add_argument("NAME", help=Registration.model_fields["name"].description)
    add_flags(parser, Registration, "options", without=("name",))
    arguments = read(parser, words)
    settings, tracking = Registration(name=arguments.NAME, **given(arguments, Registration)), arguments.tracking
    model = open_model(arguments.MODEL, tracking)
    with _run_aside(
        "register", lambda out: Registering("register", out, None, settings, model, tracking, []), tracking
    ):
        pass


def report(parser: Parser, words: list[str]) -> None:
    parser.add_argument("SOURCE", help="a pipeline file, a folder of OUTPUTs, or one OUTPUT")
    parser.add_argument("FILE", nargs="?", default=REPORT, help=f"the page to write (default: {REPORT})")
    add_changes(parser)
    arguments = read(parser, words)
    source, target, tracking = locate(arguments.SOURCE), locate(arguments.FILE), arguments.tracking
    if (there := target.entry()) and (there.is_folder or not (arguments.overwrite or _is_report(target.read_bytes()))):
        raise OutputError(f"{target} exists and is no report. Choose another name, or for a file add --overwrite.")
    if (entry := source.entry()) and not entry.is_folder:
        pipeline = read_pipeline(arguments.SOURCE, arguments)
        title, outputs, tracking = pipeline.name, pipeline.outputs, pipeline.tracking
    else:
        folders = [source] if (source / MANIFEST).exists() else [each.place for each in source.children()]
        title, outputs = os.path.basename(str(source)), {folder.name: folder.uri for folder in folders}
    with _run_aside("report", lambda out: Reporting("report", out, None, title, outputs), tracking) as folder:
        target.write_bytes((folder / REPORT).read_bytes())
    print(f"Wrote {target}")


def _is_report(page: bytes) -> bool:
    return b'<meta name="generator" content="corpusmill">' in page
