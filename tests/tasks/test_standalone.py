"""`export --standalone`, for every task."""

import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

from gbgm_jax.cli import main
from gbgm_jax.config import load_config, resolve
from gbgm_jax.train import load_trained
from gbgm_jax.train.standalone import standalone_program
from gbgm_jax.train.trained import Trained
from gpu.recipes import SMALL_RECIPES
from tests.helpers import noise, random_variables

_RUN = """
import sys, jax, numpy as np
program = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read()))
np.save(sys.argv[2], program.call(image=np.load(sys.argv[2]))["probabilities"])
assert not {"gbgm_jax", "flax"} & set(sys.modules)
"""


def test_a_classifier_runs_with_jax_alone(finished_run, tmp_path):
    exporting = ["export", f"--workdir={finished_run}", f"--out={tmp_path}"]
    assert main([*exporting, "--standalone"]) == 0
    np.save(file := tmp_path / "images.npy", images := noise(3, 16, 16, 3))
    subprocess.run([sys.executable, "-c", _RUN, tmp_path / "model.jax", file], check=True)
    expected = load_trained(finished_run).predict(images).probabilities
    np.testing.assert_allclose(np.load(file), expected, atol=1e-5)

    assert main(exporting) == 0
    assert not (tmp_path / "model.jax").exists()


@pytest.mark.parametrize("recipe", sorted(SMALL_RECIPES.keys() - {"classification"}))
def test_each_tasks_program_gives_what_its_model_does(recipe):
    spec, overrides = SMALL_RECIPES[recipe]
    smaller = {"tampering.eval_size": 32} if recipe == "tampering" else {}
    if recipe == "reconstruction":
        smaller = {"model.options": {"depth": 1}}
    settings = resolve(load_config(spec, overrides | smaller))
    task = settings.task_class(settings, "abc")
    variables = random_variables(
        task.model, np.zeros((1, *task.model.backbone.input_shape), np.float32)
    )
    batch = {key: np.stack([array] * 2) for key, array in task.standalone_inputs().items()}
    batch |= {key: noise(*batch[key].shape) for key in batch.keys() & {"image", "grey"}}

    program = standalone_program(Trained(settings, "abc", task, variables))
    found = jax.export.deserialize(bytearray(program)).call(**batch)
    expected = jax.jit(task.standalone)(variables, batch)
    chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
    for key in expected:  # Rounding may swap two detections, or tip a pixel.
        assert np.isclose(found[key], expected[key], 1e-2, 1e-3).mean() > 0.9
