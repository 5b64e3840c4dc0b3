"""Starting Spark's JVM, and its Python, quickly."""

import functools
import os
import shutil
import sys
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import psutil

from corpusmill.base.threads import cores
from corpusmill.spark.class_archive import ClassArchive
from corpusmill.spark.failures import SparkError

# Below this much input, the optimizing compiler of the JVM costs more time than it saves.
_QUICK_START_BYTES = 128 << 20
# With any of these set, our flags could clash: two collectors stop the JVM, and an agent can crash on the archive.
_TUNING = {"SPARK_HOME", "SPARK_CONF_DIR", "SPARK_SUBMIT_OPTS", "PYSPARK_SUBMIT_ARGS"}
_TUNING |= {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"}


@functools.cache
def use_installed_spark() -> bool:
    """Whether Spark is the one that pip installed. If so, its archives leave the path.

    Spark puts them first. They hold no bytecode, and each task reads their listings again.
    """
    if "SPARK_HOME" not in os.environ:
        return True
    home = Path(os.environ["SPARK_HOME"]).resolve()
    others = [entry for entry in sys.path if not Path(entry).resolve().is_relative_to(home)]
    package = PathFinder.find_spec("pyspark", others)
    if not (package and package.origin and Path(package.origin).resolve().parent == home):
        return False
    if "pyspark" not in sys.modules:
        sys.path[:] = others
    return True


def start_jvm(settings: dict[str, str], show_logs: bool, input_bytes: int | None) -> Any:
    """Returns its gateway."""
    import pyspark
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    java = shutil.which(os.path.join(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java")
    if java is None:
        raise SparkError(
            f"Spark needs Java 17 or newer, and there is none {'in JAVA_HOME' if home else 'on PATH'}. Install it: "
            "apt install openjdk-17-jre-headless, or brew install openjdk@17."
        )
    conf = pyspark.SparkConf(loadDefaults=False).setAll(list(settings.items()))
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{max(1024, psutil.virtual_memory().total >> 22)}m")
    archive, before = ClassArchive(java, pyspark.__file__), dict(os.environ)
    is_untuned = not _TUNING & set(os.environ)
    if is_untuned and not {"spark.driver.extraJavaOptions", "spark.driver.extraClassPath"} & set(settings):
        os.environ["SPARK_SUBMIT_OPTS"] = " ".join([*_jvm_flags(input_bytes), *archive.flags()])
        os.environ.setdefault("SPARK_LAUNCHER_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    with tempfile.TemporaryFile() as log:
        try:
            gateway = launch_gateway(conf, {} if show_logs else {"stdout": log, "stderr": log})
        except PySparkRuntimeError:
            log.seek(0)
            said = " ".join(log.read(600).decode(errors="replace").split())
            raise SparkError(f"Spark did not start. It needs Java 17 or newer. {said}") from None
        finally:
            os.environ.clear()
            os.environ.update(before)
    archive.make_after_exit(gateway.proc.pid, gateway.jvm.System.getProperty("java.class.path"))
    return gateway


def _jvm_flags(input_bytes: int | None) -> list[str]:
    # A young generation of fixed size keeps the JVM's memory the same for a small corpus and a large one.
    young = min(96 * cores(), psutil.virtual_memory().total >> 24)
    flags = [
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:+UseParallelGC",
        f"-Xmn{young}m",
        "-XX:MetaspaceSize=256m",
        "-XX:-UsePerfData",
    ]
    if input_bytes is not None and input_bytes < _QUICK_START_BYTES:
        flags += ["-XX:TieredStopAtLevel=1"]
    return flags
