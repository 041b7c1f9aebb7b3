import chex
import numpy as np
import pytest

from gbgm_jax import models
from gbgm_jax.cli import main
from gbgm_jax.errors import InputError
from gbgm_jax.train import train
from tests.helpers import saved_state, small_config, small_trainer
from tests.train.test_loop import crash_before_saving
from tests.train.test_randomness import inputs_of

WRAPPED = {"model.maskanynet.enabled": True, "mask.name": "none"}


@pytest.mark.parametrize("prob", [0.0, 0.5])
def test_an_image_is_either_masked_and_reused_or_clean_in_both_branches(folder, prob):
    inputs = inputs_of(folder, range(12), WRAPPED | {"model.maskanynet.prob": prob})
    clean = (inputs["image"] == inputs["reuse"]).all((2, 3, 4))
    np.testing.assert_array_equal(inputs["masked_fraction"], np.where(clean, 0, 0.25))
    assert 1 - clean.mean() == pytest.approx(prob, abs=0.25 * prob)


@pytest.mark.parametrize(
    ("options", "scopes"),
    [
        ({"fusion": "none"}, None),
        ({"ffa_depth": 0}, {"project"}),
        ({"ffa_depth": 1}, {"project", "ffa"}),
    ],
)
def test_the_ablations_build_only_their_parts(folder, options, scopes):
    overrides = WRAPPED | {f"model.maskanynet.{key}": value for key, value in options.items()}
    task = small_trainer(folder, overrides).task
    fusion = task.abstract_variables()["params"]["backbone"].get("fusion")
    assert (fusion and {name.partition(".")[0] for name in fusion}) == scopes
    assert task.reusing.prob == 0.5


@pytest.mark.parametrize("fusion", ["features", "decision"])
def test_a_wrapped_run_resumes_exports_and_predicts(folder, tmp_path, capsys, fusion):
    options = {"model.maskanynet.fusion": fusion}
    options |= {"model.maskanynet.ffa_depth": 1} if fusion == "features" else {}
    config = small_config(folder, WRAPPED | options)
    train(config, tmp_path / "whole")
    crash_before_saving(8, config, tmp_path / "run")
    train(config, tmp_path / "run")
    state = saved_state(tmp_path / "run")
    chex.assert_trees_all_equal(state, saved_state(tmp_path / "whole"))
    assert main(["export", f"--workdir={tmp_path / 'run'}"]) == 0
    chex.assert_trees_all_equal(models.pretrained(tmp_path / "run/export")[1], state["variables"])
    capsys.readouterr()
    assert main(["predict", f"--weights={tmp_path / 'run/export'}", str(folder / "val")]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 38


def hide_the_top(key, image):
    return (np.arange(16) >= 4)[:, None].repeat(16, 1), image[:4].repeat(4, 0)


def test_a_strategy_can_be_the_users_own_function(folder):
    own = {"model.maskanynet.strategy": f"{__name__}:hide_the_top", "model.maskanynet.prob": 1.0}
    inputs = inputs_of(folder, range(1), WRAPPED | own)
    assert not inputs["image"][0, :, :4].any()
    np.testing.assert_array_equal(inputs["reuse"][0, :, 0], inputs["reuse"][0, :, 3])
    with pytest.raises(InputError, match="a reuse function must return"):
        small_trainer(folder, WRAPPED | own | {"data.image_size": 8})
