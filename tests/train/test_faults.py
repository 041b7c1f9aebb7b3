"""Real processes, stopped and starved, and the same faults at chosen moments of a checkpoint."""

import errno
import json
import logging
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import chex
import numpy as np
import orbax.checkpoint as ocp
import pytest

from gbgm_jax.cli import main
from gbgm_jax.train import train
from gbgm_jax.train.checkpoints import Checkpoints
from gbgm_jax.train.logs import Logs
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.writer import Writer
from tests.helpers import ROOT, log_rows, saved_state, small_config, small_flags, snapshot, start

KILLS = int(os.environ.get("GBGM_TEST_KILLS", 3))
OPTIONS = {"train.steps": 40 * KILLS, "train.checkpoint_every": 3, "data.image_size": 8}


def logged_steps(workdir):
    path = workdir / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_step(process, workdir, step):
    deadline = time.monotonic() + 300
    while logged_steps(workdir) < step:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finish(process):
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors


@pytest.fixture(scope="module")
def undisturbed(folder, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("undisturbed")
    finish(start(*small_flags(folder, workdir, OPTIONS)))
    return workdir


def assert_same_run(workdir, other):
    chex.assert_trees_all_equal(saved_state(workdir), saved_state(other))
    losses = [[(row["step"], row["train/loss"]) for row in log_rows(w)] for w in (workdir, other)]
    assert losses[0] == losses[1]


def test_a_run_killed_at_random_moments_ends_the_same(folder, undisturbed, tmp_path):
    """Most of the time goes into checkpoints here, so most kills land inside a write."""
    flags, rng = small_flags(folder, tmp_path, OPTIONS), random.Random(0)
    for kill in range(KILLS):
        with start(*flags) as process:
            if kill % 4 == 2:  # While it starts up and restores.
                time.sleep(rng.uniform(0.5, 3))
            else:
                wait_for_step(process, tmp_path, logged_steps(tmp_path) + rng.randint(1, 9))
                time.sleep(rng.uniform(0, 0.1))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    finish(start(*flags))
    assert_same_run(tmp_path, undisturbed)


def test_signals_save_first_and_a_second_process_is_refused(folder, undisturbed, tmp_path, capsys):
    flags = small_flags(folder, tmp_path, OPTIONS | {"train.checkpoint_every": 1000})
    for number in (signal.SIGTERM, signal.SIGINT):
        with start(*flags) as process:
            wait_for_step(process, tmp_path, logged_steps(tmp_path) + 2)
            process.send_signal(signal.SIGSTOP)
            second = main(flags)
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            _, errors = process.communicate(timeout=300)
        assert second == 1
        assert "another process is training" in capsys.readouterr().err
        assert process.returncode == 128 + number
        assert f"saved at step {logged_steps(tmp_path)};" in errors.splitlines()[-1]
        assert saved_state(tmp_path)["step"] == logged_steps(tmp_path)
    finish(start(*flags))
    assert_same_run(tmp_path, undisturbed)


def test_a_failed_write_leaves_the_last_checkpoint_whole(folder, undisturbed, tmp_path):
    flags = small_flags(folder, tmp_path, OPTIONS)
    with start(*flags) as process:
        wait_for_step(process, tmp_path, 7)  # Step 3's write ends before step 6's starts.
        # From here on no file can pass 30 kB, as on a disk with no more room than that.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
        _, errors = process.communicate(timeout=300)
    assert process.returncode == 1
    assert "could not save step" in errors.splitlines()[-1]
    assert "Traceback" not in errors
    assert saved_state(tmp_path)["step"] >= 3
    finish(start(*flags))
    assert all(path.name.isdecimal() for path in (tmp_path / "checkpoints").iterdir())
    assert_same_run(tmp_path, undisturbed)


def save_steps(folder, *steps):
    checkpoints = Checkpoints(folder)
    for step in steps:
        checkpoints.save(step, {"step": np.int32(step)})
        checkpoints.wait()
    return checkpoints


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def disk_is_full(*arguments, **options):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_training_goes_on_while_a_checkpoint_is_written(folder, tmp_path, monkeypatch):
    finalize, write, went_on = ocp.PyTreeCheckpointHandler.finalize, Logs.write, threading.Event()
    finished_by_then = []

    def slow_finalize(self, directory):
        assert went_on.wait(60)
        finalize(self, directory)

    def watched_write(self, step, values):
        write(self, step, values)
        if step == 7:  # The first checkpoint is of step 4.
            finished_by_then.append(RunFolder(tmp_path / "slow").checkpoints.steps())
            went_on.set()

    train(small_config(folder), tmp_path / "quick")
    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "finalize", slow_finalize)
    monkeypatch.setattr(Logs, "write", watched_write)
    train(small_config(folder), tmp_path / "slow")
    assert finished_by_then == [[]]
    assert_same_run(tmp_path / "slow", tmp_path / "quick")


def test_a_failed_background_write_stops_the_run_at_the_next_log(tmp_path, monkeypatch):
    run = RunFolder(tmp_path)
    save_steps(tmp_path / "checkpoints", 1, 2)
    before = snapshot(tmp_path / "checkpoints")
    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "finalize", disk_is_full)
    with Writer(run) as writer:
        writer.open_logs(0)
        writer.save(3, {"step": np.int32(3)})
        with pytest.raises(OSError, match=r"step 3 \(the disk is full\)"):
            for _ in range(1000):
                writer.log(4, {})
                time.sleep(0.01)
    assert snapshot(tmp_path / "checkpoints") == before


@pytest.mark.parametrize("failing", ["os.mkdir", "etils.epath.Path.write_text"])
def test_a_disk_that_is_full_from_the_start_gives_one_error(tmp_path, monkeypatch, failing):
    checkpoints = save_steps(tmp_path, 1, 2)
    before = snapshot(tmp_path)
    monkeypatch.setattr(failing, disk_is_full)
    with pytest.raises(OSError, match=r"step 3 \(the disk is full\)"):
        checkpoints.save(3, {"step": np.int32(3)})
        checkpoints.wait()
    checkpoints.wait()
    assert snapshot(tmp_path) == before


def test_a_half_deleted_checkpoint_never_counts(tmp_path):
    save_steps(tmp_path, 9, 10)
    shutil.copytree(tmp_path / "9", tmp_path / "8")
    shutil.rmtree(tmp_path / "8/default")  # Orbax deletes a folder's files in no fixed order.
    assert Checkpoints(tmp_path).steps() == [9, 10]
    # Nor when there is room for it, because the newer ones are replaced.
    assert save_steps(tmp_path, 9).steps() == [9]


def test_a_checkpoint_with_damaged_metadata_is_passed_over_and_replaced(tmp_path):
    checkpoints = save_steps(tmp_path, 1, 2)
    for file in (tmp_path / "2").rglob("*METADATA"):
        file.write_text("{")
    assert checkpoints.restore()["step"] == 1
    assert save_steps(tmp_path, 3).restore()["step"] == 3


def test_only_a_save_removes_what_is_unfinished_and_it_spares_other_folders(tmp_path, caplog):
    save_steps(tmp_path, 1, 2)
    for name in ("3", "notes"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    before = snapshot(tmp_path)
    assert Checkpoints(tmp_path).restore()["step"] == 2
    assert Checkpoints(tmp_path / "missing").restore() is None
    assert (snapshot(tmp_path), names_in(tmp_path)) == (before, {"1", "2", "3", "notes"})
    save_steps(tmp_path, 4)
    assert names_in(tmp_path) == {"2", "4", "notes"}
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_newer_run_folder_is_refused(finished_run, tmp_path, capsys):
    record = json.loads((finished_run / "run.json").read_text())
    assert record["format_version"] == 4
    (tmp_path / "run.json").write_text(json.dumps(record | {"format_version": 5}))
    assert main(["eval", f"--workdir={tmp_path}"]) == 1
    assert "upgrade gbgm_jax" in capsys.readouterr().err


def test_the_commands_use_no_network(folder, tmp_path):
    script = """
import os, sys
from gbgm_jax.cli import main

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(watch)
folder, workdir, *flags = sys.argv[1:]
assert main(flags) == main(["export", "--workdir", workdir]) == 0
assert main(["predict", "--weights", workdir + "/export", folder]) == 0
assert main(["check", "--config.data.source=tfds:imagenet2012", "--config.data.tfds_dir", workdir])
"""
    flags = small_flags(folder, tmp_path, OPTIONS)
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    command = [sys.executable, "-c", script, folder, tmp_path, *flags]
    result = subprocess.run(command, cwd=ROOT, env=online, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def start_hosts(flags, cache):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_COMPILATION_CACHE_DIR": str(cache)}
    shared = (*flags, f"--coordinator={address}", "--hosts=2")
    return [start(*shared, f"--host-id={host}", env=environment) for host in range(2)]


def test_two_hosts_match_one_and_their_checkpoint_resumes_on_one_device(folder, tmp_path):
    options = {"train.steps": 60, "data.image_size": 8, "train.learning_rate": 0.002}
    options |= {"train.devices": 0, "train.checkpoint_every": 1000}
    workdir, cache, hosts = tmp_path / "hosts", tmp_path / "cache", []
    flags = small_flags(folder, workdir, options)
    try:
        for signalled in (1, 0):  # A signal to either host saves, and stops both.
            hosts = start_hosts(flags, cache)
            wait_for_step(hosts[0], workdir, logged_steps(workdir) + 1)
            hosts[signalled].terminate()
            assert [host.wait(timeout=300) for host in hosts] == [143, 143]
            assert saved_state(workdir)["step"] == logged_steps(workdir) < 60
            assert any(cache.iterdir())  # So the next start is a warm one.
        shutil.copytree(workdir, tmp_path / "single")
        hosts = start_hosts(flags, cache)
        for host in hosts:
            finish(host)
    finally:
        for host in hosts:
            host.kill()
    finish(start(*small_flags(folder, tmp_path / "four", options)))
    finish(start(*small_flags(folder, tmp_path / "single", options | {"train.devices": 1})))

    runs = [tmp_path / name for name in ("hosts", "four", "single")]
    chex.assert_trees_all_close(*(saved_state(run)["variables"] for run in runs), atol=1e-4)
    results = [json.loads((run / "result.json").read_text())["metrics"] for run in runs]
    chex.assert_trees_all_close(*results, atol=1e-4)
    assert results[0]["count"] == 37
    assert [row["step"] for row in log_rows(runs[0])] == list(range(1, 61))
