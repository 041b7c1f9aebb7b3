import csv
import json
import shutil

import chex
import jax
import numpy as np
import pytest
from PIL import Image
from scipy import special

from gbgm_jax import models
from gbgm_jax.cli import main
from gbgm_jax.data.loader import stack
from gbgm_jax.errors import InputError
from gbgm_jax.study import compare
from gbgm_jax.tasks.tampering import losses, scores
from gbgm_jax.train import train
from gbgm_jax.train.step import training_inputs
from tests.helpers import KEY, noise, resampled_scores, saved_state, small_config, small_trainer

TAMPERING = {
    "task": "tampering",
    "data.image_size": 32,
    "data.eval_limit": 4,
    "augment.crop": "scaled",
    "augment.scale": (0.5, 1.5),
    "model.name": "restormer_small",
    "tampering.dct_width": 8,
    "tampering.eval_size": 80,
    "train.batch_size": 2,
    "train.steps": 2,
}
RNG = np.random.default_rng(0)
TAMPERED, COUNTED = RNG.random((6, 6)) < 0.3, RNG.random((6, 6)) < 0.8


def masked(options, change=lambda batch: batch):
    trainer, rows = small_trainer("sample", TAMPERING | {"mask.prob": 1} | options), np.arange(8)
    batch = change(stack([trainer.train_examples.make_at(0, row, row) for row in rows]))
    inputs = jax.jit(training_inputs, static_argnums=0)(trainer.task, 0, 0, batch, rows, 1)
    return batch, jax.device_get(inputs)


@pytest.mark.parametrize("name", ["gbgm", "fencemask", "random_erasing"])
def test_a_mask_hides_the_same_whole_cells_of_the_image_the_dct_and_the_loss(name):
    batch, inputs = masked({"mask.name": name, "data.image_size": 64})
    hidden = (inputs["image"] == 0).all(-1)
    cells = hidden.reshape(8, 4, 16, 4, 16)
    assert hidden.any() and (cells.all((2, 4)) == cells.any((2, 4))).all()
    np.testing.assert_array_equal(inputs["counted"], ~hidden & inputs["valid"])
    np.testing.assert_array_equal(inputs["coefficients"], batch["coefficients"] * ~hidden)
    assert inputs["text"][hidden].all()


def test_gbgm_takes_other_blank_cells_each_time_and_spares_text():
    def blank_below(batch):
        batch["grey"][:], batch["maps"][..., 2] = 255, 1
        batch["grey"][:, :64] = noise(64, 128)
        return batch

    hidden = ~masked({"data.image_size": 128}, blank_below)[1]["counted"]
    assert not hidden[:, :64].any() and len(np.unique(hidden, axis=0)) == 8
    assert hidden.sum((1, 2)).tolist() == [(2 * 4 + 6) * 16 * 16] * 8


def test_autoaugment_comes_before_compression():
    trainer = small_trainer(
        "sample", TAMPERING | {"augment.policy": "imagenet", "tampering.misaligned": 0}
    )
    batch = stack([trainer.train_examples.make_at(0, 0, place) for place in range(24)])
    np.testing.assert_array_equal(batch["aligned"], batch["maps"][..., 2].all((1, 2)))
    assert 0 < batch["aligned"].sum() < 24
    brightness = np.abs(batch["grey"][:, :8, :8].mean((1, 2)) - 128) * 8 / batch["table"][:, 0, 0]
    np.testing.assert_allclose(batch["coefficients"][:, 0, 0], np.minimum(brightness, 255), atol=12)


def test_a_turned_or_distorted_crop_keeps_its_marks():
    plain = {"augment.crop": "none", "augment.flip": False, "tampering.misaligned": 0}
    plain |= {"tampering.quality": (100, 100), "tampering.passes": (1, 1)}
    recipe = {key: value for key, value in TAMPERING.items() if key != "augment.scale"} | plain

    def crops(options):
        examples = small_trainer("sample", recipe | options).train_examples
        return [examples.make_at(0, 0, place) for place in range(12)]

    turns, changes = set(), []
    changed = crops({"tampering.turns": True}), crops({"tampering.distortion": 1})
    for before, turned, distorted in zip(crops({}), *changed, strict=True):
        grey = before["grey"].astype(float)
        turn = np.argmin([abs(np.rot90(grey, k) - turned["grey"]).mean() for k in range(4)])
        np.testing.assert_array_equal(turned["maps"], np.rot90(before["maps"], turn))
        np.testing.assert_array_equal(distorted["maps"], before["maps"])
        turns.add(turn)
        changes.append(abs(grey - distorted["grey"]).mean())
    assert len(turns) > 2 and np.median(changes) > 1


def test_lovasz_is_one_less_the_iou_for_sure_predictions():
    guess = RNG.random((6, 6)) < 0.4
    logits = 50.0 * np.stack([~guess, guess], -1)
    pairs = ((guess[COUNTED] == c, TAMPERED[COUNTED] == c) for c in (0, 1))
    expected = 1 - np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])
    assert losses.lovasz(logits, TAMPERED, COUNTED) == pytest.approx(expected, abs=1e-5)


def test_the_contrastive_loss_matches_its_definition():
    features = RNG.normal(size=(6, 6, 4))
    vectors, labels = features[COUNTED], TAMPERED[COUNTED]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    each = []
    for i, vector in enumerate(vectors):
        logs = special.log_softmax(np.delete(vectors, i, 0) @ vector / 0.1)
        each.append(-logs[np.delete(labels, i) == labels[i]].mean())
    found = losses.contrast(KEY, features, TAMPERED, COUNTED, 36)
    assert found == pytest.approx(np.mean(each), rel=1e-4)


def test_hidden_pixels_have_no_part_in_the_loss():
    def total(outputs, counted):
        wanted = {"tampered": TAMPERED, "counted": counted, "inputs": np.zeros((6, 6, 4))}
        return sum(losses.loss_terms(KEY, outputs, wanted, 0.1).values())

    grid = RNG.normal(size=(6, 6, 4))
    outputs = {"logits": grid[..., :2], "rebuilt": grid, "features": [grid], "projections": [grid]}
    run = jax.jit(jax.value_and_grad(total))
    gradients = run(outputs, COUNTED)[1]
    [sampled] = gradients.pop("projections")  # The contrast draws only some of the pixels.
    assert sampled[COUNTED].any() and not sampled[~COUNTED].any()
    for gradient in jax.tree.leaves(gradients):
        np.testing.assert_array_equal(np.any(gradient, -1), COUNTED)
    value, gradients = run(outputs, np.zeros_like(COUNTED))
    assert value == 0 and not any(np.any(gradient) for gradient in jax.tree.leaves(gradients))


def summary(*tiles):
    page, hits, alarms, true, second = np.array(tiles).T
    columns = {"page": page, "hits": hits, "alarms": alarms, "true": true, "finite": page >= 0}
    sets = {"in_A": second == 0} | ({"in_B": second == 1} if second.any() else {})
    return scores.summarise(columns | sets)


def test_a_clean_and_a_tampered_page_both_right_score_one():
    assert summary((0, 0, 0, 0, 0), (1, 9, 9, 9, 0)) == {
        "f1": 1,
        "precision": 1,
        "recall": 1,
        "count": 2,
    }


def test_a_page_that_is_missed_altogether_has_no_precision():
    found = summary((0, 90, 100, 100, 0), (1, 0, 0, 100, 0))
    assert (found["precision"], found["recall"], found["f1"]) == pytest.approx([0.45] * 3)


def test_a_false_alarm_on_a_clean_page_costs_precision_alone():
    assert summary((0, 0, 5, 0, 0), (1, 9, 9, 9, 0))["precision"] == 0.5
    assert summary((0, 0, 5, 0, 0), (1, 9, 9, 9, 0))["recall"] == 1


def test_f1_comes_from_the_means_over_pages_and_the_sets_count_equally():
    found = summary((0, 1, 2, 1, 0), (0, 0, 2, 0, 0), (1, 100, 100, 200, 0), (2, 0, 5, 5, 1))
    assert (found["precision_A"], found["recall_A"], found["f1_B"]) == (0.625, 0.75, 0)
    assert found["f1"] == pytest.approx(0.625 * 0.75 / 1.375)


def test_adcd_net_has_its_parameters():
    shapes = jax.eval_shape(models.create_adcd().init, KEY, np.zeros((1, 16, 16, 3), np.float32))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == 23_148_237


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("mask.gbgm.block_size", 24, "multiple of 16"),
        ("data.image_size", 40, "multiple of 16"),
        ("tampering.quality", (50, 100), "from 75 to 100"),
        ("augment.crop", "pad", "does not apply"),
        ("model.name", "resnet18", "needs a Restormer"),
    ],
)
def test_settings_that_cannot_work_are_refused(key, value, cause):
    with pytest.raises(InputError, match=cause):
        small_trainer("sample", TAMPERING | {key: value})


@pytest.mark.parametrize("dct", [0, 8])
@pytest.mark.parametrize("wrapped", [False, True])
def test_the_branch_can_be_left_out_and_the_encoder_wrapped(dct, wrapped):
    model = models.create_adcd("restormer_small", dct_width=dct, maskanynet=wrapped)
    images = np.zeros((2, 16, 24, 3), np.float32)
    outputs, variables = jax.eval_shape(lambda: model.init_with_output(KEY, images, reuse=images))
    assert outputs["logits"].shape == (2, 16, 24, 2)
    assert ("dct" in variables["params"]) == bool(dct)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("tampering")
    train(small_config("sample", TAMPERING), workdir)
    return workdir


def test_eval_counts_each_pixel_of_each_page_once(run, tmp_path):
    assert main(["eval", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())["metrics"]
    assert metrics == json.loads((run / "result.json").read_text())["metrics"]
    source = small_trainer("sample", TAMPERING).dataset.eval
    rows = csv.DictReader((tmp_path / "per_image.csv").read_text().splitlines())
    assert [int(row["true"]) for row in rows] == [
        source.read(i)[1].tampered.sum() for i in range(4)
    ]


def test_predict_draws_a_page_of_any_size(run, tmp_path, capsys):
    for name, size in {"tiny.png": (3, 5), "wide.jpg": (70, 203)}.items():
        Image.fromarray(noise(*size, 3)).save(tmp_path / name)
    assert main(["predict", f"--workdir={run}", f"--out={tmp_path}/out", str(tmp_path)]) == 0
    tiny, wide = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (Image.open(tiny["mask"]).size, Image.open(wide["overlay"]).size) == ((5, 3), (203, 70))
    assert float(wide["suspected"]) == pytest.approx(
        np.mean(Image.open(wide["mask"])) / 255, abs=1e-6
    )


def test_export_check_and_preview(run, tmp_path, capsys):
    assert main(["export", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    chex.assert_trees_all_equal(models.pretrained(tmp_path)[1], saved_state(run)["variables"])
    assert main(["check", f"--workdir={run}", "--config.data.train_limit=20"]) == 0
    assert "2 classes; 20 training images" in capsys.readouterr().out
    assert main(["preview", f"--workdir={run}", f"--out={tmp_path}/p.png", "--methods=cutout"]) == 0


def test_f1_can_be_resampled_by_image(run):
    draws, score = resampled_scores(run)
    assert abs(draws.mean() - score) < draws.std()


def test_a_study_under_the_old_f1_takes_no_new_runs(run, tmp_path):
    old = shutil.copytree(run, tmp_path / "runs/none/seed-0") / "result.json"
    result = json.loads(old.read_text())
    assert result.pop("fixes") == ["missed_pages"]
    old.write_text(json.dumps(result))
    with pytest.raises(InputError, match="before a fix to the precision of a page that is missed"):
        compare(small_config("sample", TAMPERING | {"study.methods": "none,gbgm"}), tmp_path)
