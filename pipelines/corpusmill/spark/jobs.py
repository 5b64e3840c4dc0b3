"""What a job does on Spark: read, fit, and write into its attempt's folder."""

from collections import Counter

from corpusmill.base.model import Model
from corpusmill.base.monitor import Monitor
from corpusmill.base.settings import Method
from corpusmill.spark.corpus import SparkCorpus
from corpusmill.spark.encoding import Encoding, refuse_clashes
from corpusmill.spark.reading import TEXT, Reader
from corpusmill.spark.session import session
from corpusmill.spark.sources import Reading, Source
from corpusmill.spark.storage import Place
from corpusmill.spark.writing import part_name, write_file


class Job:
    def __init__(self, source: Source, reading: Reading, folder: Place) -> None:
        self._reader, self._source, self._folder = Reader(source, reading, folder / "copies"), source, folder
        self.first_problem = self._reader.first_problem
        session()

    def set_aside(self) -> int:
        return self._reader.set_aside(self._folder / "rejected")

    def fit(self, method: Method, monitor: Monitor) -> Model:
        refuse_clashes(method.kind, method.model_type().columns, self._reader.known_columns())
        return method.learn(SparkCorpus(self._reader.texts(), self._source.size), monitor)

    def write(self, model: Model, is_fitted_here: bool) -> Counter[str]:
        """Write `model/` and `data/`. Returns the tally of the documents, where `data/` holds documents."""
        with (self._folder / "model").filled() as local:
            model.save(local)
        if not is_fitted_here or (rows := model.rows()) is None:
            return Encoding(model, self._reader.documents(), TEXT).write(self._folder / "data")
        for number, table in enumerate(rows):
            with (self._folder / "data" / part_name(number)).filled() as local:
                write_file([table], local)
        return Counter()
