import json
from functools import partial

import chex
import jax
import numpy as np
import pytest
import safetensors.numpy

from gbgm_jax import models
from gbgm_jax.cli import main
from gbgm_jax.errors import InputError
from gbgm_jax.models.backbones.vit import ViT
from gbgm_jax.study import compare
from gbgm_jax.train import train
from tests.helpers import KEY, noise, random_variables, saved_state, small_config, small_trainer

models.BACKBONES["one_block_vit"] = partial(ViT, 4, 16, 2, depth=1)
MAE = {
    "task": "reconstruction",
    "model.name": "one_block_vit",
    "reconstruction.decoder_width": 16,
    "reconstruction.decoder_depth": 1,
    "reconstruction.decoder_heads": 2,
    "data.train_limit": 256,
    "data.eval_limit": 32,
}
BATCH = {"image": noise(4, 16, 16, 3), "index": np.arange(4)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    options = {"train.optimizer": "adamw", "train.learning_rate": 0.02, "train.steps": 150}
    train(small_config("sample", MAE | options | {"train.checkpoint_every": 200}), workdir)
    return workdir


def test_parameters_are_as_published():
    model = models.create_mae("vit_base_patch16_224")
    shapes = jax.eval_shape(model.init, KEY, np.zeros((1, 224, 224, 3), np.float32))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == 111_655_680


@pytest.mark.parametrize("normalised", [False, True])
def test_no_fill_knows_the_hidden_pixels_unless_its_name_says_so(normalised):
    task = small_trainer("sample", MAE | {"reconstruction.normalised_targets": normalised}).task
    variables = random_variables(task.model, np.zeros((1, 16, 16, 3), np.float32))
    reconstruct = jax.jit(task.reconstruct)
    before = reconstruct(variables, BATCH)
    darker = np.where(before["keep"][..., None], BATCH["image"], BATCH["image"] // 3)
    after = reconstruct(variables, BATCH | {"image": darker})
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == ({"true_patch_statistics"} if normalised else set())


def test_every_model_is_scored_on_the_same_masks():
    others = ({"mask.name": "none"}, {"seed": 5, "reconstruction.ratio": 0.5})
    first, second = (small_trainer("sample", MAE | o).task.scoring_masks(BATCH)[0] for o in others)
    np.testing.assert_array_equal(first, second)
    assert first.mean((1, 2)).tolist() == [0.25] * 4


def test_it_beats_the_floor_and_has_no_lpips_without_weights(run, tmp_path, capsys):
    scores = json.loads((run / "result.json").read_text())["metrics"]
    assert scores["psnr"] > scores["psnr_floor"] + 1
    assert "lpips" not in scores
    assert main(["eval", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    assert "lpips unavailable" in capsys.readouterr().out
    assert json.loads((tmp_path / "metrics.json").read_text())["metrics"] == pytest.approx(scores)
    assert len((tmp_path / "per_image.csv").read_text().splitlines()) == 33
    flag = "--config.reconstruction.eval_mask=gbgm_hidden"
    assert main(["eval", f"--workdir={run}", f"--out={tmp_path / 'hard'}", flag]) == 0
    harder = json.loads((tmp_path / "hard/metrics.json").read_text())["metrics"]
    assert harder["psnr"] < scores["psnr"]


def test_the_encoder_of_an_export_becomes_a_classifier(run, folder, tmp_path):
    assert main(["export", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    trained = saved_state(run)["variables"]
    chex.assert_trees_all_equal(models.pretrained(tmp_path)[1], trained)
    options = {"model.name": "", "model.pretrained": str(tmp_path)}
    params = small_trainer(folder, options).initial_state(0).variables["params"]
    positions = params["backbone"]["stem"].pop("pos_embed")
    chex.assert_trees_all_equal(positions, trained["constants"]["backbone"]["stem"]["pos_embed"])
    chex.assert_trees_all_equal(params["backbone"], trained["params"]["backbone"])


def test_the_other_commands(run, folder, tmp_path, capsys):
    images, out = str(folder / "val/a"), tmp_path / "figure.png"
    assert main(["predict", f"--workdir={run}", f"--against={run}", f"--out={out}", images]) == 0
    assert out.stat().st_size > 10_000
    assert main(["preview", f"--workdir={run}", f"--out={out}", "--methods=gbgm", "--count=2"]) == 0
    assert main(["check", f"--workdir={run}", images]) == 0
    assert "10 training images, 3 held out" in capsys.readouterr().out


def test_a_study_reports_decibels(tmp_path):
    summary = compare(small_config("sample", MAE | {"train.steps": 1, "study.seeds": 1}), tmp_path)
    assert [finding.method for finding in summary.findings] == ["random", "gbgm", "gbgm_hidden"]
    assert len({outcome.score for outcome in summary.outcomes}) == 3
    report = (tmp_path / "report.md").read_text()
    assert "psnr, dB" in report
    assert f" {summary.outcomes[0].score:.2f} |" in report


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model.name": "resnet18"}, "must be a ViT"),
        ({"data.image_size": 18}, "multiple of its patches"),
        ({"model.maskanynet.enabled": True}, "does not apply"),
        ({"reconstruction.ratio": 1}, "none or all"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(InputError, match=cause):
        small_trainer("sample", MAE | options)


def test_incomplete_lpips_weights_are_refused_before_training(tmp_path):
    widths = enumerate((64, 192, 384, 256, 256))
    linear = {
        f"lin{i}.model.1.weight": np.ones((1, width, 1, 1), np.float32) for i, width in widths
    }
    safetensors.numpy.save_file(linear, path := tmp_path / "lpips.safetensors")
    weights = {"reconstruction.lpips": str(path), "reconstruction.lpips_trunk": str(path)}
    with pytest.raises(InputError, match="not the trunk"):
        small_trainer("sample", MAE | weights | {"data.image_size": 32})
