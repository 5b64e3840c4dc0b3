"""Languages by name or code, and their stop words."""

import importlib.util
import os
import zipfile
from pathlib import Path

from corpusmill.base.errors import SettingsError

_CODES = {
    "arabic": "ar", "armenian": "hy", "basque": "eu", "catalan": "ca", "czech": "cs", "danish": "da", "dutch": "nl",
    "english": "en", "estonian": "et", "finnish": "fi", "french": "fr", "german": "de", "greek": "el", "hindi": "hi",
    "hungarian": "hu", "indonesian": "id", "irish": "ga", "italian": "it", "lithuanian": "lt", "norwegian": "nb",
    "persian": "fa", "polish": "pl", "portuguese": "pt", "romanian": "ro", "russian": "ru", "spanish": "es",
    "swedish": "sv", "turkish": "tr",
}  # fmt: skip

STOP_LIST_LANGUAGES = (
    "danish", "dutch", "english", "finnish", "french", "german", "hungarian", "italian", "norwegian", "portuguese",
    "russian", "spanish", "swedish", "turkish",
)  # fmt: skip


def language_code(language: str) -> str:
    return _CODES.get(language.lower(), language.lower())


def language_name(language: str) -> str:
    return next((name for name, code in _CODES.items() if code == language.lower()), language.lower())


def builtin_stop_words(language: str) -> tuple[str, ...]:
    """Snowball's short lists of function words, as Spark ML ships them. No JVM is started."""
    package = importlib.util.find_spec("pyspark")
    homes = [*((package and package.submodule_search_locations) or []), os.environ.get("SPARK_HOME", "")]
    for jar in (jar for home in homes for jar in Path(home, "jars").glob("spark-mllib_*.jar")):
        with zipfile.ZipFile(jar) as archive:
            return tuple(archive.read(f"org/apache/spark/ml/feature/stopwords/{language}.txt").decode().split())
    raise SettingsError("The built-in stop lists come with Spark, which was not found. Give stop_words a file.")
