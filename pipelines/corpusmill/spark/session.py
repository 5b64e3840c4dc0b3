"""The SparkSession of a job. Whatever spark-submit, spark-defaults.conf or the user set is left as it is."""

from __future__ import annotations

import atexit
import hashlib
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from corpusmill.base.threads import cores
from corpusmill.spark.failures import SparkError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_EVERYWHERE = {
    "spark.app.name": "corpusmill",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Otherwise JSON's bare NaN could not be told from the string "NaN".
    "spark.sql.json.enableExactStringParsing": "false",
}
_ONE_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.broadcast.compress": "false",
    "spark.broadcast.checksum": "false",
    "spark.shuffle.compress": "false",
    "spark.shuffle.checksum.enabled": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * cores()),
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.buffer.size": str(1 << 20),
}
# Below this much input, the optimizing compiler of the JVM costs more time than it saves.
_QUICK_START_BYTES = 128 << 20


@dataclass
class Launch:
    """How to start Spark, should a job need it."""

    conf: dict[str, str] = field(default_factory=dict)
    show_logs: bool = False
    input_bytes: int | None = None


launch = Launch()


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def has_remote_driver() -> bool:
    """Whether this is the driver of spark-submit's cluster deploy mode. Kubernetes reports that as client mode."""
    if not is_submitted():
        return False
    setting = session().sparkContext.getConf().get
    return setting("spark.submit.deployMode") == "cluster" or setting("spark.kubernetes.submitInDriver") == "true"


def spark_cores() -> int | None:
    """The executors' cores, if Spark is running."""
    context = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    running = context and context._active_spark_context
    return running._jsc.sc().taskScheduler().defaultParallelism() if running else None


def is_local(spark: SparkSession) -> bool:
    return _is_local_master(spark.sparkContext.master or "")


def _is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def require_classic(spark: Any) -> None:
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        raise SparkError(
            "Spark Connect has no broadcast, which corpusmill needs. Use spark-submit or a classic session."
        )


def session() -> SparkSession:
    """The running session, or a new one."""
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    if (running := SparkSession._instantiatedSession) is not None:
        return running
    if "SPARK_REMOTE" in os.environ:
        raise SparkError("SPARK_REMOTE selects Spark Connect, which has no broadcast. Unset it, or use spark-submit.")
    is_ours = not is_submitted() and SparkContext._gateway is None
    warming = threading.Thread(target=warm_up)
    warming.start()
    SparkContext._ensure_initialized(gateway=_start_jvm() if is_ours else None)
    conf = SparkConf()
    defaults = _EVERYWHERE | launch.conf
    if _is_local_master(conf.get("spark.master") or "local"):
        defaults = _ONE_MACHINE | defaults
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if is_ours and os.environ["PYSPARK_PYTHON"] == sys.executable and "SPARK_HOME" not in os.environ:
            defaults.setdefault("spark.python.daemon.module", "corpusmill.spark.worker_daemon")
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    spark = SparkSession(SparkContext.getOrCreate(conf))
    warming.join()
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, partial(_interrupt, spark))
    if is_submitted():
        atexit.register(spark.stop)
    if not launch.show_logs:
        # These print a failed query's whole Java trace, as JSON.
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(name).disabled = True
        # This prints a traceback when the JVM dies.
        spark.sparkContext._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]
        if not conf.contains("spark.log.level"):
            spark.sparkContext.setLogLevel("WARN")
    return spark


def _interrupt(spark: SparkSession, *_: Any) -> None:
    """PySpark's own handler calls Java on the interrupted thread, whose connection may be in the middle of a call."""
    cancelling = threading.Thread(target=spark.sparkContext.cancelAllJobs, daemon=True)
    cancelling.start()
    cancelling.join(5)
    raise KeyboardInterrupt


def warm_up() -> None:
    """The slow imports that every job needs, to be done while something else is waited for."""
    import pandas  # noqa: F401
    from numba.core.registry import cpu_target

    import corpusmill.text.counting  # noqa: F401

    cpu_target.target_context.refresh()


def _start_jvm() -> Any:
    from pyspark import SparkConf
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    java = shutil.which(os.path.join(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java")
    if java is None:
        raise SparkError(
            f"Spark needs Java 17 or newer, and there is none {'in JAVA_HOME' if home else 'on PATH'}. Install it: "
            "apt install openjdk-17-jre-headless, or brew install openjdk@17."
        )
    conf = SparkConf(loadDefaults=False).setAll(list(launch.conf.items()))
    if not conf.contains("spark.app.name"):
        conf.setAppName(_EVERYWHERE["spark.app.name"])
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{max(1024, psutil.virtual_memory().total >> 22)}m")
    archive, before = _ClassArchive(java), dict(os.environ)
    is_untuned = not {"SPARK_HOME", "SPARK_CONF_DIR", "SPARK_SUBMIT_OPTS", "PYSPARK_SUBMIT_ARGS"} & set(os.environ)
    if is_untuned and not conf.contains("spark.driver.extraJavaOptions"):
        os.environ["SPARK_SUBMIT_OPTS"] = " ".join([*_jvm_flags(), *archive.flags()])
        os.environ.setdefault("SPARK_LAUNCHER_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    with tempfile.TemporaryFile() as log:
        try:
            gateway = launch_gateway(conf, {} if launch.show_logs else {"stdout": log, "stderr": log})
        except PySparkRuntimeError:
            log.seek(0)
            said = " ".join(log.read(600).decode(errors="replace").split())
            raise SparkError(f"Spark did not start. It needs Java 17 or newer. {said}") from None
        finally:
            os.environ.clear()
            os.environ.update(before)
    atexit.register(archive.finish, gateway)
    return gateway


def _jvm_flags() -> list[str]:
    # A young generation of fixed size keeps the JVM's memory the same for a small corpus and a large one.
    young = min(96 * cores(), psutil.virtual_memory().total >> 24)
    flags = [
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:+UseParallelGC",
        f"-Xmn{young}m",
        "-XX:MetaspaceSize=256m",
        "-XX:-UsePerfData",
    ]
    if launch.input_bytes is not None and launch.input_bytes < _QUICK_START_BYTES:
        flags += ["-XX:TieredStopAtLevel=1"]
    return flags


class _ClassArchive:
    """Java's class data sharing. The first job leaves its loaded classes in the cache, and later ones map them."""

    def __init__(self, java: str) -> None:
        import pyspark

        from corpusmill.base.folders import cache_folder

        installed = [(os.path.realpath(path), os.stat(path).st_mtime) for path in (java, pyspark.__file__)]
        self._path = cache_folder() / f"spark-{hashlib.sha256(repr(installed).encode()).hexdigest()[:16]}.jsa"
        self._draft: Path | None = None

    def flags(self) -> list[str]:
        if self._path.exists():
            return [f'"-XX:SharedArchiveFile={self._path}"']
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        except OSError:
            return []
        self._draft = self._path.with_suffix(f".{os.getpid()}")
        return (
            [f'"-XX:ArchiveClassesAtExit={self._draft}"', "-Xlog:cds=off"]
            if os.access(self._path.parent, os.W_OK)
            else []
        )

    def finish(self, gateway: Any) -> None:
        if self._draft is None:
            return
        from pyspark import SparkContext

        if SparkContext._active_spark_context is not None:
            SparkContext._active_spark_context.stop()
        gateway.proc.stdin.close()
        try:
            if gateway.proc.wait(60) == 0 and self._draft.exists():
                self._draft.replace(self._path)
        except subprocess.TimeoutExpired:
            gateway.proc.kill()
        # Jobs that were killed leave their drafts too.
        for draft in self._path.parent.glob("spark-*.[0-9]*"):
            draft.unlink(missing_ok=True)
