"""The commands that run on Spark: one method, `encode`, and a pipeline file."""

import argparse
import os
import shlex
from collections.abc import Callable, Sequence

from corpusmill.base.errors import SettingsError, suggestion
from corpusmill.base.settings import Method
from corpusmill.cli.display import Display
from corpusmill.cli.flags import Parser, add_flags, given
from corpusmill.pipeline.models import build_method, kind_of_output
from corpusmill.pipeline.stages import Result, Stage, run_stage
from corpusmill.pipeline.tracking import Tracker, Tracking
from corpusmill.spark.session import launch
from corpusmill.spark.sources import Reading
from corpusmill.spark.storage import open_model, without_password


def method(settings: type[Method], parser: Parser, words: list[str]) -> None:
    _add_corpus(parser)
    add_flags(parser, settings, "options")
    add_flags(parser, Reading, "reading")
    arguments = _read(parser, words)
    reading = Reading(**given(arguments, Reading))
    options = given(arguments, settings)
    if "cooccurrence" in settings.model_fields and kind_of_output(arguments.INPUT) == "cooccurrence":
        options.setdefault("cooccurrence", arguments.INPUT)
    work = build_method(settings.kind, options)
    _run_one(Stage(settings.kind, work, arguments.INPUT, arguments.OUTPUT, reading), arguments)


def encode(parser: Parser, words: list[str]) -> None:
    parser.add_argument("MODEL", help="a job's OUTPUT, or a model folder")
    _add_corpus(parser)
    add_flags(parser, Reading, "reading")
    arguments = _read(parser, words)
    reading, model = Reading(**given(arguments, Reading)), open_model(arguments.MODEL)
    model.document_columns()
    _run_one(Stage("encode", model, arguments.INPUT, arguments.OUTPUT, reading), arguments)


def run(parser: Parser, words: list[str]) -> None:
    from corpusmill.pipeline.files import Pipeline

    parser.add_argument("FILE", help="a pipeline file in YAML")
    parser.add_argument("--stage", action="append", default=[], metavar="NAME", help="run only this stage")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as in stages.tfidf.min_df=5")
    arguments = _read(parser, words)
    pipeline = Pipeline.read(arguments.FILE, arguments.set)
    for name in arguments.stage:
        if name not in pipeline.stages:
            raise SettingsError(f"{arguments.FILE} has no stage {name!r}. {suggestion(name, pipeline.stages)}")
    launch.conf = {
        key: str(value).lower() if isinstance(value, bool) else value for key, value in pipeline.spark.items()
    } | launch.conf
    names = [name for name in pipeline.order() if name in arguments.stage or not arguments.stage]
    tracking = pipeline.tracking.replace(**given(arguments, Tracking))
    _run(pipeline.name, names, pipeline.stage, tracking, arguments.overwrite)


def _add_corpus(parser: Parser) -> None:
    parser.add_argument("INPUT", help="a file, a folder, a glob, an earlier OUTPUT, or table:NAME")
    parser.add_argument("OUTPUT", help="the folder to write")


def _read(parser: Parser, words: list[str]) -> argparse.Namespace:
    add_flags(parser, Tracking, "MLflow")
    group = parser.add_argument_group("running")
    group.add_argument("--overwrite", action="store_true", help="replace a result of other input or settings")
    group.add_argument("--master", metavar="URL", help="Spark's master (default: all cores of this machine)")
    group.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a Spark setting")
    arguments = parser.read(words)
    if bad := [each for each in arguments.conf if "=" not in each]:
        raise SettingsError(f"--conf {bad[0]} should look like spark.driver.memory=8g.")
    launch.conf = dict(each.split("=", 1) for each in arguments.conf)
    launch.conf |= {"spark.master": arguments.master} if arguments.master else {}
    launch.show_logs = arguments.debug
    return arguments


def _run_one(stage: Stage, arguments: argparse.Namespace) -> None:
    name = os.path.basename(stage.output.rstrip("/")) or stage.name
    _run(name, [stage.name], lambda _: stage, Tracking(**given(arguments, Tracking)), arguments.overwrite)


def _run(name: str, names: Sequence[str], stage: Callable[[str], Stage], tracking: Tracking, overwrite: bool) -> None:
    tracker, display, status = Tracker(tracking, name), Display(), "FAILED"
    try:
        for each in names:
            with display.stage(each):
                result = run_stage(stage(each), tracker, display, overwrite)
            print(f"{each}: {_outcome(result, display.seconds)} -> {result.output}", flush=True)
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        is_recorded = tracker.close(status)
    if is_recorded:
        uri = without_password(tracking.uri)
        print(f"MLflow: {uri if uri.startswith('http') else 'mlflow ui --backend-store-uri ' + shlex.quote(uri)}")


def _outcome(result: Result, seconds: float) -> str:
    if result.was_done:
        return "up to date, skipped"
    facts = {"documents": result.manifest["documents_read"], "empty": result.manifest["empty_documents"]}
    for name, value in result.manifest["metrics"].items():
        if name == "vocabulary_size" or name.endswith("_documents"):
            facts["in the vocabulary" if name == "vocabulary_size" else name.removesuffix("_documents")] = value
    return ", ".join(
        [*(f"{value:,} {name.replace('_', ' ')}" for name, value in facts.items() if value), f"{seconds:.1f} s"]
    )
