"""Real processes: killed in training and in saving, out of disk, and several at once."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from pyarrow.csv import write_csv
from support import SRPLR, TORCHRUN, frame, ring, same_weights

from srplr import Recommender
from srplr.storage.folder import CHECKPOINTS, writing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")
SETTINGS = {"dim": 16, "epochs": 12, "patience": 99, "batch_size": 64, "device": "cpu"}
OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]


@pytest.fixture
def events(tmp_path):
    write_csv(frame(ring(users=201)), tmp_path / "events.csv")
    return tmp_path / "events.csv"


def wait_for_checkpoint(folder, process):
    while not list(folder.glob(f"{CHECKPOINTS}/stage-*")):
        assert process.poll() is None
        time.sleep(0.005)


def test_a_killed_fit_keeps_the_old_model_and_resumes_to_the_same_result(events, tmp_path, cli):
    folder = tmp_path / "model"
    Recommender("popular").fit(events, out=folder)
    words = ["fit", str(events), "--out", str(folder), "--sparse", *OPTIONS]
    with subprocess.Popen([*SRPLR, *words], stderr=subprocess.DEVNULL) as process:
        wait_for_checkpoint(folder, process)
        process.kill()
    assert Recommender.load(folder).settings.model == "popular"
    assert "Resuming after epoch" in cli(*words)[2]
    assert same_weights(Recommender.load(folder), Recommender(sparse=True, **SETTINGS).fit(events))
    assert not (folder / CHECKPOINTS).exists()


KILL_AT_EACH_RENAME = """
import glob, os, signal, sys
from srplr import Recommender
old_parts = glob.glob(sys.argv[2] + "/*-*")
model = Recommender.load(sys.argv[1])
for fatal in range(9):  # a child dies just before its n-th rename, or the deletion after the last
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        print(status, Recommender.load(sys.argv[2]).settings.model)
        continue
    steps = iter(range(99))
    def hook(event, given):
        old_part = event == "os.remove" and given[0] in old_parts
        if (event == "os.rename" or old_part) and next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)
    model.save(sys.argv[2])
    os._exit(0)
"""


def test_a_kill_at_any_step_of_saving_leaves_a_whole_model(events, tmp_path):
    new = Recommender("rules").fit(events, out=tmp_path / "new")
    Recommender("popular").fit(events, out=tmp_path / "model")
    command = [sys.executable, "-c", KILL_AT_EACH_RENAME, tmp_path / "new", tmp_path / "model"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines == [f"{signal.SIGKILL:d} popular"] * 8 + [f"{signal.SIGKILL:d} rules"]
    new.save(tmp_path / "model")
    assert len([*(tmp_path / "model").glob("*-*.*")]) == 7  # the leftovers are gone


def test_a_failed_write_and_a_second_writer_leave_the_model_alone(events, tmp_path):
    import resource

    folder = tmp_path / "model"
    Recommender("rules").fit(events, out=folder)
    before = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}

    def refused(**options):
        command = [*SRPLR, "update", folder, "--retire", "1"]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
        assert {path.name: path.read_bytes() for path in folder.glob("[!.]*")} == before
        return done.stderr

    assert "unchanged" in refused(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000,) * 2)
    )
    with writing(folder):
        assert "Another process" in refused()


def test_two_processes_compute_what_one_does(tmp_path, shop_model):
    script = Path(__file__).with_name("two_process_check.py")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes.txt").touch()
    done = subprocess.run(
        [*TORCHRUN, script, tmp_path / "found.json"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("True") == 2, done.stdout
    *found, (first, second) = json.loads((tmp_path / "found.json").read_text())
    assert first == second
    assert "other" in second["refusal"]
    assert "no-such-file.csv" in second["error"]
    assert second["one user"]["list"][0] == "5"
    assert second["shop"]["replay"]
    assert second["shop"]["events"] == shop_model.state.log.events.digest
    assert second["shop"]["check"]["ndcg@10"] > 0.9 * shop_model.state.check["ndcg@10"]
    assert len(found) == 3
    for result in found:
        assert result["cases"] % 2 == 1
        assert result["gradient_gap"] < 1e-5 < result["gradient_size"]
        assert result["shared_ndcg"] == pytest.approx(result["whole_ndcg"])


def test_under_torchrun_one_process_writes_and_a_killed_worker_resumes(events, tmp_path):
    folder = tmp_path / "model"
    command = [
        *TORCHRUN,
        "--max-restarts=2",
        "-m",
        "srplr",
        "fit",
        events,
        "--out",
        folder,
        *OPTIONS,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        wait_for_checkpoint(folder, run)
        psutil.Process(run.pid).children()[-1].kill()
        output = run.communicate(timeout=120)[0]
    assert run.returncode == 0, output
    assert (output.count("Resuming after epoch"), output.count("Saved the model")) == (1, 1)
    assert Recommender.load(folder).recommend([3, 4]).ids[0] == "5"
