"""The kit and the stages of `python -m gpu`, with small files and commands for the real ones."""

import os
import sys
import time
import zipfile

import pytest

from gbgm_jax.errors import InputError
from gpu import kit, results
from gpu.stages import FAILED, PASSED, TOO_LONG, UNFINISHED, Runner, Stage
from tests.helpers import noise

SAVES_ON_A_SIGNAL = """
import pathlib, signal, sys, time
saved = pathlib.Path("saved")
if saved.exists():
    sys.exit()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(saved.touch() or 143))
time.sleep(600)
"""


def python(name, code, **options):
    return Stage(name, [sys.executable, "-c", code], **options)


def states_after(folder, stages, seconds=300, again=False):
    runner = Runner(folder, folder, os.environ)
    runner.run(stages, time.monotonic() + seconds, again, lambda: None)
    return [runner.state(stage) for stage in stages]


def test_a_kit_arrives_part_by_part(tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    content = {f"a/{number}.png": noise(900, seed=number).tobytes() for number in range(7)}
    for name, data in content.items():
        (tmp_path / "data" / name).write_bytes(data)
    parts = kit.pack(tmp_path / "kit", {"set": tmp_path / "data"}, 3500)
    assert len(parts) == 3
    assert max(part.stat().st_size for part in parts) <= 3500

    (tmp_path / "carried").mkdir()
    for number, part in enumerate(parts, start=1):
        carried = part.rename(tmp_path / "carried" / part.name)
        assert kit.unpack(carried.parent, tmp_path / "there") == [p.name for p in parts[number:]]
        carried.unlink()
    assert {name: (tmp_path / "there/set" / name).read_bytes() for name in content} == content


def test_a_damaged_part_is_named_and_does_not_count(tmp_path):
    (tmp_path / "part-1-of-1.zip").write_bytes(b"PK")
    for _ in range(2):
        with pytest.raises(InputError, match=r"part-1-of-1\.zip is damaged"):
            kit.unpack(tmp_path, tmp_path / "there")


def test_stages_go_on_after_a_failure_and_in_the_next_call(tmp_path):
    stages = [
        python("once", "open('once', 'x')"),
        python("fails at first", "open('fixed')"),
        python("study", SAVES_ON_A_SIGNAL, resumes=True),
    ]
    assert states_after(tmp_path, stages, seconds=5) == [PASSED, FAILED, UNFINISHED]
    (tmp_path / "fixed").touch()
    assert states_after(tmp_path, stages) == [PASSED, FAILED, PASSED]
    assert states_after(tmp_path, stages, again=True) == [PASSED] * 3
    assert "No such file or directory: 'fixed'" in (tmp_path / "log.txt").read_text()


def test_a_stage_that_outlasts_a_whole_call_holds_up_no_other(tmp_path):
    stages = [python("slow", "import time; time.sleep(600)"), python("quick", "")]
    assert states_after(tmp_path, stages, seconds=0.5) == [TOO_LONG, "not started"]
    assert states_after(tmp_path, stages) == [TOO_LONG, PASSED]


def test_the_archive_keeps_the_checkpoints_of_unfinished_runs_alone(tmp_path):
    names = ["done/result.json", "done/checkpoints/9/weights", "begun/checkpoints/4/weights"]
    for name in names:
        (tmp_path / "results" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "results" / name).touch()
    runner = Runner(tmp_path / "results", tmp_path, {})
    results.publish(tmp_path / "results", tmp_path, "a card", runner, [python("tests", "")])
    assert zipfile.ZipFile(tmp_path / "results.zip").namelist() == [names[2], names[0]]
    assert "| tests | not started |" in (tmp_path / "summary.md").read_text()
