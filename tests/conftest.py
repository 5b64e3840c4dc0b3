import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import settings

from corpusmill.cli.main import run
from corpusmill.spark import session as sessions

ROOT = Path(__file__).parent.parent
CORPUS = ROOT / "conf" / "demo-corpus"
FIVE = [
    "this is a good phone",
    "this is a bad mobile",
    "she is a good cat",
    "he has a bad temper",
    "this mobile phone is not good",
]
FOREIGN = [
    "",
    "a",
    "Café CAFÉ cafe\u0301 naïve Straße İstanbul ΣΟΦΟΣ",
    "किताब पानी น้ำ",
    "我们在北京大学学习。日本語を勉強します。",
    "don't  stop\tme\u00a0now… 12,345.6 km² 😀😀 snake_case\r\n",
]

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)


@pytest.fixture(scope="session")
def corpus():
    return pq.read_table(sorted(map(str, CORPUS.glob("*.parquet"))))


@pytest.fixture(scope="session")
def texts(corpus):
    """The whole demo corpus: about 900,000 words."""
    return corpus["text"].to_pylist()


@pytest.fixture(scope="session")
def sample(texts):
    return texts[::8]


@pytest.fixture(scope="session")
def spark():
    sessions.launch.input_bytes = 0
    sessions.launch.conf = {"spark.master": "local[2]"}
    return sessions.session()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder of its own. Returns what it printed, or with `fails` its error."""
    monkeypatch.chdir(tmp_path)

    def command(*words, fails=False):
        capsys.readouterr()
        status = run(list(map(str, words)))
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return err.splitlines()[-1] if fails else out

    return command


@pytest.fixture
def job(cli, spark):
    return lambda *words, fails=False: cli(*words, "--no-tracking", fails=fails)


@pytest.fixture
def five(tmp_path):
    (path := tmp_path / "five.txt").write_text("\n".join(FIVE) + "\n")
    return path
