"""PySpark's daemon for local mode, with the slow imports done once, before it forks its workers."""

import gc
import importlib
import os
import sys

from corpusmill.spark.session import warm_up

if __name__ == "__main__":
    # Spark puts its archives first on the path. They hold no bytecode, and each task reads their listings again.
    sys.path[:] = [entry for entry in sys.path if not os.path.isfile(entry)]
    gc.disable()
    for module in ("pyspark.worker", "corpusmill.spark.corpus"):
        importlib.import_module(module)
    warm_up()
    # Workers collect garbage after each task; this spares them all that was imported.
    gc.freeze()
    gc.enable()
    importlib.import_module("pyspark.daemon").manager()
