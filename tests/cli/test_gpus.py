import os
import tempfile

import pytest

from gbgm_jax.cli.gpus import own_gpus

VISIBLE = "CUDA_VISIBLE_DEVICES"


@pytest.fixture(autouse=True)
def three_gpus(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nprintf '0, GPU-a\\n1, GPU-b\\n2, GPU-c\\n'\n")
    program.chmod(0o700)
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_shards_take_different_gpus_and_give_them_back():
    with own_gpus(1):
        assert os.environ.pop(VISIBLE) == "GPU-a"
        with own_gpus(2):
            assert os.environ.pop(VISIBLE) == "GPU-b,GPU-c"
    with own_gpus(1):
        assert os.environ[VISIBLE] == "GPU-a"


def test_a_shard_waits_for_enough_gpus_and_holds_none_meanwhile(monkeypatch, capsys):
    first = own_gpus(2)
    first.__enter__()
    del os.environ[VISIBLE]

    def meanwhile(seconds):
        with own_gpus(1):
            assert os.environ.pop(VISIBLE) == "GPU-c"
        first.__exit__(None, None, None)

    monkeypatch.setattr("gbgm_jax.cli.gpus.time", type("Clock", (), {"sleep": meanwhile}))
    with own_gpus(2):
        assert os.environ[VISIBLE] == "GPU-a,GPU-b"
    assert "waiting" in capsys.readouterr().err


@pytest.mark.parametrize(("named", "taken"), [("2", "2"), ("2,1", "GPU-c"), ("", "")])
def test_the_users_choice_of_gpus_holds(named, taken):
    os.environ[VISIBLE] = named
    with own_gpus(1):
        assert os.environ[VISIBLE] == taken
