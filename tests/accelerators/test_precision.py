"""A run folder outlives the machine that trained it."""

import json
import shutil

import pytest

from gbgm_jax.errors import InputError
from gbgm_jax.train import train
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trained import load_trained
from tests.helpers import CPU, H100, T4, small_config


def stored_in(dtype, finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["train"]["dtype"] = dtype
    (run / "config.json").write_text(json.dumps(config))
    return run


@pytest.mark.parametrize(
    ("stored", "target", "used"),
    [
        ("bfloat16", CPU, "float32"),
        ("bfloat16", T4, "float32"),
        ("auto", T4, "float32"),
        ("auto", H100, "bfloat16"),
        ("float32", H100, "float32"),
    ],
)
def test_a_trained_model_computes_in_what_suits_this_machine(
    finished_run, tmp_path, stored, target, used
):
    with target.chosen():
        assert load_trained(stored_in(stored, finished_run, tmp_path)).task.dtype == used


def test_a_run_records_its_precision_and_auto_resumes_any(folder, finished_run, tmp_path):
    assert RunFolder(finished_run).record()["dtype"] == "float32"
    run = stored_in("bfloat16", finished_run, tmp_path)
    options = {"model.name": "cifar_resnet8", "train.steps": 40}
    assert train(small_config(folder, options), run)["step"] == 40
    with pytest.raises(InputError, match="dtype was 'bfloat16'"):
        train(small_config(folder, options | {"train.dtype": "float32"}), run)
