"""A user's own Linen module, on her own arrays."""

import sys

import chex
import flax.linen as nn
import numpy as np
import pytest

from gbgm_jax import data, models
from gbgm_jax.cli import main
from gbgm_jax.config import from_dict, override
from gbgm_jax.errors import InputError
from gbgm_jax.study import compare
from gbgm_jax.train import load_trained, train
from tests.helpers import SMALL, noise, saved_state, small_flags

LABELS = np.arange(48) % 3
IMAGES = noise(48, 8, 12) // 4 + np.uint8(90) * LABELS[:, None, None].astype(np.uint8)
ARRAYS = data.from_arrays(IMAGES, LABELS)


class Stem(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        return nn.relu(nn.BatchNorm(not train, momentum=0.5)(nn.Conv(4, (3, 3), 2)(images)))


class Rest(nn.Module):
    classes: int
    dropout: float = 0.1

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Dropout(self.dropout, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(self.classes, name="head")(x)


def two_parts(classes, dropout=0.1):
    return Stem(), Rest(classes, dropout)


@pytest.fixture(autouse=True)
def forget_her_models():
    before = dict(models.BACKBONES)
    yield
    for name in models.BACKBONES.keys() - before.keys():
        del models.BACKBONES[name]


def config(**overrides):
    recipe = {key: value for key, value in SMALL.items() if key != "data.image_size"}
    return override(from_dict(recipe | {"mask.name": "none"}), overrides)


def test_it_learns_and_predicts_and_a_changed_model_is_refused(tmp_path):
    run = train(config(**{"train.steps": 30}), tmp_path, data=ARRAYS, model=two_parts)
    assert run["metrics"]["top1"] == 1
    assert "<img" in run._repr_html_()
    found = run.model.predict(IMAGES[:11])
    np.testing.assert_array_equal(found.labels, LABELS[:11])
    as_floats = run.model.predict(list(IMAGES[:11] / 255)).probabilities
    np.testing.assert_allclose(as_floats, found.probabilities, atol=1e-6)

    def edited(classes):
        return two_parts(classes, dropout=0.2)

    edited.__name__ = "two_parts"
    with pytest.raises(InputError, match=r"model\.name .* has changed"):
        train(config(**{"train.steps": 30}), tmp_path, data=ARRAYS, model=edited)
    with pytest.raises(InputError, match="your model is not the"):
        load_trained(tmp_path, edited)


def test_her_batch_norm_shares_its_statistics_between_devices(tmp_path):
    for devices in (1, 4):
        options = {"train.devices": devices, "train.steps": 2, "model.options.dropout": 0.0}
        train(config(**options), tmp_path / str(devices), data=ARRAYS, model=two_parts)
    chex.assert_trees_all_close(saved_state(tmp_path / "1"), saved_state(tmp_path / "4"), atol=1e-5)


def test_a_study_wraps_her_stem_in_maskanynet(tmp_path):
    options = {"study.methods": "none,maskanynet", "study.seeds": 2, "study.robustness": False}
    options["data.mean"] = (0.4,)
    summary = compare(config(**options), tmp_path, data=ARRAYS, model=two_parts)
    plain, wrapped = (finding.mean("parameters") for finding in summary.findings)
    assert wrapped > plain
    assert repr(summary) in summary._repr_html_()
    again = compare(config(**options), tmp_path, model=two_parts, report_only=True)
    assert again.outcomes == summary.outcomes


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (Rest(3), {}, "a function from the number of classes"),
        (lambda classes: None, {}, "must return a Linen module"),
        (lambda classes: Rest(7), {}, r"logits of shape \(\d+, 3\), not \(\d+, 7\)"),
        (lambda classes: nn.Dense(classes), {}, r"Dense\(images, train\) failed: TypeError"),
        (Rest, {"model.maskanynet.enabled": True}, "a stem and the rest"),
        (Rest, {"train.layer_decay": 0.8}, "layer_decay needs to know"),
        (Rest, {"model.drop_path": 0.1}, "drop_path has no effect"),
        (Rest, {"model.name": "resnet18"}, "not both"),
    ],
)
def test_what_cannot_work_is_said_in_a_line(model, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(config(**options), tmp_path, data=ARRAYS, model=model)


def test_stored_code_is_imported_only_if_the_command_names_it(
    folder, tmp_path, monkeypatch, capsys
):
    (tmp_path / "hers.py").write_text("from tests.train.test_own_model import two_parts as net\n")
    monkeypatch.chdir(tmp_path)
    named, photo = "--config.model.name=hers:net", str(min(folder.glob("val/a/*")))
    study = {"model.name": "hers:net", "study.methods": "none,cutout", "study.seeds": 1}
    assert (
        main(["compare", *small_flags(folder, "study", study | {"study.robustness": False})]) == 0
    )
    run = "--workdir=study/runs/none/seed-0"
    assert main(["export", run, named, "--out=export"]) == 0
    capsys.readouterr()
    assert main(["predict", run, named, photo]) == 0
    of_the_run = capsys.readouterr().out
    assert main(["explain", run, named, photo]) == 1
    assert "looks inside a model's stages" in capsys.readouterr().err

    del models.BACKBONES["hers:net"], sys.modules["hers"]
    for flags in (
        ["eval", run],
        ["preview", run],
        ["predict", "--weights=export", photo],
        ["compare", "--workdir=study"],
        ["--config=finetune:export", f"--config.data.source={folder}"],
    ):
        assert main(flags) == 1
        assert "hers:net" in capsys.readouterr().err
        assert "hers" not in sys.modules
    assert main(["predict", "--weights=export", named, photo]) == 0
    assert capsys.readouterr().out == of_the_run
    del sys.modules["hers"]


def test_an_edit_is_noticed_in_a_model_that_fits_only_her_classes(tmp_path):
    def with_dropout(dropout):
        return lambda classes: Rest(3, dropout)

    train(config(**{"train.steps": 1}), tmp_path, data=ARRAYS, model=with_dropout(0.1))
    with pytest.raises(InputError, match=r"model\.name .* has changed"):
        train(config(**{"train.steps": 1}), tmp_path, data=ARRAYS, model=with_dropout(0.2))
