import json

import chex
import numpy as np
import pytest
from scipy import special

from gbgm_jax import models
from gbgm_jax.cli import main
from gbgm_jax.config import load_config
from gbgm_jax.errors import InputError
from gbgm_jax.study import compare
from gbgm_jax.tasks.probing import fit_linear
from gbgm_jax.train import load_trained, train
from tests.helpers import saved_state, small_config, write_classes
from tests.tasks.test_reconstruction import MAE


def test_the_head_is_the_optimum_on_standardised_features():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    standard = rng.normal(size=(200, 6)) + np.eye(6)[labels]
    standard = (standard - standard.mean(0)) / standard.std(0)
    scales = 10.0 ** np.arange(-3, 3)
    features = np.float32(np.c_[(standard + 2) * scales, np.ones(200)])
    head = fit_linear(features, labels, 3, c=0.5)
    errors = special.softmax(head.logits(features), axis=1) - np.eye(3)[labels]
    gradient = 0.5 * standard.T @ errors + head.kernel[:6] * scales[:, None]
    np.testing.assert_allclose(gradient, 0, atol=0.02)


def test_noise_is_regularised_more_than_a_clear_signal():
    labels, noise = np.arange(300) % 2, np.random.default_rng(0).normal(size=(300, 40))
    weak, strong = (
        fit_linear(np.float32(noise + by * labels[:, None]), labels, 2) for by in (0, 3)
    )
    assert (weak.c, strong.c) == (0.001, 1)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("mae")
    train(small_config("sample", MAE | {"train.steps": 1}), workdir)
    assert main(["export", f"--workdir={workdir}"]) == 0
    return workdir


def test_a_probe_fits_only_the_head_and_is_a_classifier_like_any(encoder, folder, tmp_path, capsys):
    flags = [f"--config=probe:{encoder / 'export'}", f"--config.data.source={folder}"]
    flags.append(f"--workdir={tmp_path}")
    assert main(flags) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["step"], result["metrics"]["top1"]) == (0, 1)
    before, after = (saved_state(run)["variables"]["params"] for run in (encoder, tmp_path))
    chex.assert_trees_all_equal(before["backbone"]["blocks.0"], after["backbone"]["blocks.0"])

    assert main(["export", f"--workdir={tmp_path}"]) == 0
    assert (
        main(["eval", f"--weights={tmp_path / 'export'}", flags[1], f"--out={tmp_path / 'e'}"]) == 0
    )
    assert "top1 1.0000" in capsys.readouterr().out
    assert models.pretrained(tmp_path / "export")[0].backbone.pooling == "mean"

    assert main([*flags, "--config.train.epochs=3"]) == 1
    assert "train.epochs does not apply to probe" in capsys.readouterr().err
    assert main(["compare", *flags[:2], f"--workdir={tmp_path / 'study'}"]) == 1
    assert "no training to compare" in capsys.readouterr().err


def test_a_fine_tune_of_an_encoder_pools_its_tokens_and_decays_by_layer(encoder, folder, tmp_path):
    flags = {"data.source": str(folder), "train.steps": 1}
    train(load_config(f"finetune:{encoder / 'export'}", flags), tmp_path)
    trained = load_trained(tmp_path)
    assert (trained.task.model.backbone.pooling, trained.settings.train.layer_decay) == (
        "mean",
        0.75,
    )


def test_a_finished_study_of_encoders_can_be_judged_by_probes(tmp_path):
    write_classes(tmp_path / "data", {"a": 15, "b": 15, "c": 15})
    options = MAE | {"train.steps": 1, "study.seeds": 2, "study.methods": "random,gbgm"}
    assert (
        "probe"
        not in compare(small_config(tmp_path / "data", options), tmp_path / "s").outcomes[0].scores
    )
    options |= {"study.metric": "probe"}
    summary = compare(small_config(tmp_path / "data", options), tmp_path / "s")
    assert [outcome.score for outcome in summary.outcomes] == [1] * 4

    with pytest.raises(InputError, match="a probe needs images in classes"):
        compare(small_config(tmp_path / "data/a", options), tmp_path / "unlabelled")
    assert not (tmp_path / "unlabelled").exists()
