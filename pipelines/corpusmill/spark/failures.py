"""Spark's failures as one line: the worker's own message, or the cause at the bottom of the Java trace."""

import contextlib
import re
import sys
import traceback
from collections.abc import Iterator

from corpusmill.base import errors

# Wraps the text of an InputError that is raised inside the JVM.
MARK = "<corpusmill>"

_STOPPED = "Spark's JVM has stopped. Most often it has run out of memory: raise spark.driver.memory."
_OURS = re.compile(r"^corpusmill\.base\.errors\.(\w+): (.*)$", re.MULTILINE)
_CAUSE = re.compile(r"^(?:Caused by: |: )?((?:\w+\.)*\w+(?:Exception|Error)\b.*)$", re.MULTILINE)
_FILE = re.compile(r"while reading file (\S+?)\.?\s")


class SparkError(errors.CorpusmillError):
    """Spark could not start, or a job on it failed."""


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "pyspark" not in sys.modules:
            raise
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        if isinstance(error, ConnectionError) and "py4j" in traceback.extract_tb(error.__traceback__)[-1].filename:
            raise SparkError(_STOPPED) from error
        if not isinstance(error, Py4JError | PySparkException):
            raise
        raise _plain(error) from error


def _plain(error: Exception) -> errors.CorpusmillError:
    trace = str(error) + "\n" + str(getattr(error, "getStackTrace", str)() or "")
    if ours := _OURS.findall(trace):
        return getattr(errors, ours[-1][0])(ours[-1][1])
    if MARK in trace:
        return errors.InputError(trace.split(MARK)[1])
    if type(error).__name__ == "Py4JNetworkError" or "Py4JNetworkError" in repr(error.__context__):
        return SparkError(_STOPPED)
    causes = _CAUSE.findall(trace)
    is_analysis = type(error).__name__ in ("AnalysisException", "ParseException")
    cause = str(error).strip().split("\n")[0] if is_analysis or not causes else causes[-1]
    if file := _FILE.search(trace):
        return errors.InputError(f"Cannot read {file[1]}: {cause:.400}")
    return SparkError(f"Spark failed: {cause:.400}")
