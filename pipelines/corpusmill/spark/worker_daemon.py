"""PySpark's daemon for local mode, with the slow imports done once, before it forks its workers."""

import gc
import importlib

from corpusmill.spark.jvm import use_installed_spark
from corpusmill.spark.session import warm_up

if __name__ == "__main__":
    use_installed_spark()
    gc.disable()
    for module in ("pyspark.worker", "corpusmill.spark.corpus"):
        importlib.import_module(module)
    warm_up()
    # Workers collect garbage after each task; this spares them all that was imported.
    gc.freeze()
    gc.enable()
    importlib.import_module("pyspark.daemon").manager()
