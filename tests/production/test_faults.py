import json
import os
import signal
import subprocess

import pyarrow.parquet as pq
import pytest
from servers import ENVIRONMENT, run, running, wait_for

import corpusmill as cm
from conftest import CORPUS

# Each stage, and what it says when it is killed.
STAGES = {
    "clean": ("{}", "Writing"),
    "bpe": ("{corpus: clean, vocab_size: 1000}", "Counting"),
    "tfidf": ("{corpus: clean}", "Writing"),
    "cooccurrence": ("{corpus: clean}", "Counting pairs"),
    "glove": ("{cooccurrence: cooccurrence, dim: 16, checkpoint_seconds: 0}", "Training, epoch 3"),
    "word2vec": (
        "{corpus: clean, dim: 16, workers: 2, threads: 1, epochs: 2, checkpoint_seconds: 0}",
        "Training, epoch 2",
    ),
    "encode": ("{model: word2vec}", "Writing"),
    "align": ("{source: glove, target: word2vec}", "Refining"),
    "evaluate": ("{models: [tfidf], label: source}", "Scoring"),
    "report": ("{}", "Drawing"),
}
TRAINING = "corpusmill", "word2vec", "in", "out", "--threads", 1, "--epochs", 30, "--dim", 16, "--checkpoint-seconds", 0


def contents(output):
    manifest = json.loads((output / "manifest.json").read_text())
    rows = sorted(map(str, pq.read_table(output / "data").to_pylist())) if "data" in manifest["parts"] else None
    return rows, [manifest.get(key) for key in ("model", "documents_read", "scores")], sorted(os.listdir(output))


def test_a_driver_killed_in_each_kind_of_stage_ends_like_an_unbroken_run(tmp_path):
    stages = "".join(f"  {name}: {options}\n" for name, (options, _) in STAGES.items())
    (tmp_path / "p.yaml").write_text(f"corpus: {CORPUS}/part-0.parquet\noutput: broken\nstages:\n{stages}")
    command = "corpusmill", "run", "p.yaml", "--no-tracking"
    run(*command, "--set", "output=whole", cwd=tmp_path)
    for name, (_, activity) in STAGES.items():
        with running(*command, log=(log := tmp_path / "job.log")):
            wait_for(lambda: f"{name}: {activity}" in log.read_text())  # noqa: B023
        assert not (tmp_path / "broken" / name / "manifest.json").exists(), name
    run(*command, cwd=tmp_path)
    for name in STAGES:
        assert contents(tmp_path / "broken" / name) == contents(tmp_path / "whole" / name), name


def test_of_two_jobs_on_one_output_one_writes(tmp_path, texts):
    command = "corpusmill", "tfidf", CORPUS, "out", "--no-tracking"
    with running(*command, log=tmp_path / "a.log") as first, running(*command, log=tmp_path / "b.log") as second:
        assert sorted([first.wait(200), second.wait(200)]) == [0, 1]
    assert "Another job is writing" in (tmp_path / "a.log").read_text() + (tmp_path / "b.log").read_text()
    assert len(cm.read(tmp_path / "out").table) == len(texts)


@pytest.mark.parametrize(("stop", "activity"), [(signal.SIGINT, "Counting"), (signal.SIGTERM, "epoch 3")])
def test_an_interrupted_job_says_so_and_new_input_is_not_mixed_with_its_checkpoint(tmp_path, texts, stop, activity):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.parquet").symlink_to(CORPUS / "part-0.parquet")
    with running(*TRAINING, log=(log := tmp_path / "job.log")) as job:
        wait_for(lambda: activity in log.read_text())
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(job.pid, stop)
        assert job.wait(60) == 130
    assert "Traceback" not in log.read_text()
    assert log.read_text().endswith("Interrupted. The same command resumes.\n")
    (tmp_path / "in/b.parquet").symlink_to(CORPUS / "part-1.parquet")
    run(*TRAINING, "--no-tracking", cwd=tmp_path)
    expected = cm.Word2Vec(threads=1, epochs=30, dim=16).fit(pq.read_table(tmp_path / "in")["text"])
    assert cm.load(tmp_path / "out").identity == expected.identity
    assert sorted(os.listdir(tmp_path / "out")) == ["data", "manifest.json", "model"]


def test_a_full_disk_fails_the_job_and_keeps_the_old_result(tmp_path, five):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mkdir -p small; mount -t tmpfs -o size=2m tmpfs small"
    if subprocess.run([*private, mount], cwd=tmp_path, env=ENVIRONMENT).returncode:
        pytest.skip("needs a mount namespace")
    script = f"""{mount}
        corpusmill bow five.txt small/out --no-tracking
        corpusmill bow "$0" small/out --no-tracking --overwrite || echo "status $?"
        cp -R small/out kept
    """
    *_, said, status = run(*private, script, CORPUS, cwd=tmp_path).splitlines()
    assert "No space left on device" in said
    assert status == "status 1"
    assert len(cm.read(tmp_path / "kept").table) == 5
    assert sorted(os.listdir(tmp_path / "kept")) == ["data", "manifest.json", "model"]
