import json
import socket
import sys
import time

import mlflow
import numpy as np
import pandas as pd
import pytest
import servers
from servers import SPARK_4, fetch, run, running, wait_for

import corpusmill as cm
from conftest import FIVE


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with servers.mlflow_server(tmp_path_factory.mktemp("mlflow")) as uri:
        yield uri


@pytest.fixture
def server(address, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    return address


def test_a_run_has_its_dataset_its_versions_and_a_model_but_no_password(server, five, tmp_path):
    uri = server.replace("://", "://me:hunter2@")
    printed = run("corpusmill", "tfidf", five, "out", "--tracking-uri", uri, "--experiment", "one", cwd=tmp_path)
    (found,) = mlflow.search_runs(experiment_names=["one"], filter_string="run_name = 'tfidf'", output_format="list")
    found = mlflow.get_run(found.info.run_id)
    assert json.loads(found.inputs.dataset_inputs[0].dataset.source) == {"uri": str(five)}
    assert found.data.tags["version.numpy"] == np.__version__
    assert cm.load(f"runs:/{found.info.run_id}/model").identity == cm.load(tmp_path / "out").identity
    assert "hunter2" not in printed + str(found) + (tmp_path / "out/manifest.json").read_text()


@pytest.mark.parametrize(
    "method",
    [
        *(cm.BagOfWords(), cm.Sequences(), cm.OneHot(), cm.Bpe(merges=5), cm.Phrases()),
        *(kind(min_count=1, dim=4) for kind in (cm.FastText, cm.GloVe, cm.Doc2Vec)),
    ],
    ids=lambda method: method.kind,
)
def test_every_encoder_can_be_registered_and_has_a_signature(server, cli, method, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (model := method.fit(FIVE)).save("model")
    for _ in range(2):
        assert f"models:/{method.kind}/1" in cli(
            "register", "model", method.kind, "--alias", "current", "--no-tracking"
        )
    loaded = mlflow.pyfunc.load_model(f"models:/{method.kind}@current")
    answer = loaded.predict(pd.DataFrame({"text": FIVE}))
    assert list(answer) == loaded.metadata.get_output_schema().input_names() == model.columns.names
    assert answer.iloc[0, -1] == model.encoded(FIVE)[-1][0][0].as_py()


def test_a_registered_model_is_served_without_java_or_corpusmill_and_named_as_model(server, cli, five, tmp_path):
    (model := cm.Tfidf().fit(FIVE)).save("model")
    cli("register", "model", "served", "--alias", "current", "--no-tracking")
    python, port = servers.bare_python(tmp_path / "bare", SPARK_4.parent), servers.free_port()
    (uvicorn := python.with_name("uvicorn")).write_text(f'#!/bin/bash\nexec {python} -m uvicorn "$@"\n')
    uvicorn.chmod(0o755)
    for tool in ("bash", "env"):
        python.with_name(tool).symlink_to(f"/usr/bin/{tool}")
    words = "-m", "models:/served@current", "--env-manager", "local", "--host", "127.0.0.1", "--port", port
    environment = {"MLFLOW_TRACKING_URI": server, "PATH": str(python.parent), "JAVA_HOME": ""}
    with running(python, "-m", "mlflow", "models", "serve", *words, log=tmp_path / "serve.log", **environment):
        wait_for(lambda: fetch(f"http://127.0.0.1:{port}/ping"))
        request = json.dumps({"inputs": {"text": FIVE}}).encode()
        answer = fetch(f"http://127.0.0.1:{port}/invocations", request, headers={"Content-Type": "application/json"})
    first, expected = json.loads(answer)["predictions"][0], model.transform(FIVE)[0]
    assert (first["indices"], first["values"]) == (expected.indices.tolist(), expected.data.tolist())
    run("corpusmill", "encode", "models:/served@current", five, "out", "--tracking-uri", server, cwd=tmp_path)
    assert (cm.read("out").matrix != model.transform(FIVE)).nnz == 0
    assert "cannot find models:/served@old" in cli("encode", "models:/served@old", five, "other", fails=True)


def test_a_server_that_hangs_costs_seconds_and_one_that_is_dead_fails_registration(five, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri, started = f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}", time.monotonic()
        printed = run("corpusmill", "bow", five, "out", "--tracking-uri", uri, cwd=tmp_path)
        # MLflow's own patience is twenty minutes.
        assert time.monotonic() - started < 120
    assert "has not recorded" in printed
    refused = run("corpusmill", "register", "out", "name", "--tracking-uri", uri, cwd=tmp_path, fails=True)
    assert "cannot register name" in refused
    assert "hunter2" not in printed + refused
