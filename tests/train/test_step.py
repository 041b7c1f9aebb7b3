import chex
import jax
import numpy as np
import pytest

from gbgm_jax.errors import InputError
from gbgm_jax.train.step import training_inputs
from tests.helpers import KEY, noise, small_trainer

ROWS = np.arange(8, dtype=np.int32)
LABELS = ROWS % 3
# Dark images land on the first devices and bright ones on the last.
BATCH = {
    "image": noise(8, 16, 16, 3) // 4 + 24 * ROWS.astype("u1")[:, None, None, None],
    "label": LABELS,
}
PLAIN = {
    "train.momentum": 0,
    "train.weight_decay": 0,
    "train.schedule": "polynomial",
    "train.power": 1,
}


def run(trainer, steps=1, batch=BATCH):
    devices = trainer.devices
    state = devices.replicate(trainer.initial_state(0))
    for _ in range(steps):
        state, metrics = trainer.stepper.program(state, devices.shard(batch), devices.shard(ROWS))
    return devices.unreplicate((state, metrics))


def by_hand(trainer, steps, accumulate, rho, ema):
    """SGD with a linear decay from 0.05 over 10 steps, one micro-batch at a time."""
    task = trainer.task
    variables = average = trainer.initial_state(0).variables

    @jax.jit
    def gradient(params, stats, part):
        def mean_loss(params):
            loss = task.loss({"params": params, "batch_stats": stats}, part, KEY)
            return loss.total / 8, loss.model_state["batch_stats"]

        return jax.grad(mean_loss, has_aux=True)(params)

    def whole(params, stats, inputs):
        total = jax.tree.map(np.zeros_like, params)
        for i in range(accumulate):
            part = {
                key: inputs[key][i::accumulate] for key in ("image", "label", "masked_fraction")
            }
            grads, stats = gradient(params, stats, part)
            total = jax.tree.map(np.add, total, grads)
        return total, stats

    def moved(tree, scale, direction):
        return jax.tree.map(lambda a, b: a + scale * b, tree, direction)

    for step in range(steps):
        inputs = jax.jit(training_inputs, static_argnums=0)(task, 0, step, BATCH, ROWS, step / 10)
        params, before = variables["params"], variables["batch_stats"]
        grads, stats = whole(params, before, inputs)
        if rho:
            norm = np.sqrt(sum((g**2).sum() for g in jax.tree.leaves(grads)))
            grads, _ = whole(moved(params, rho / norm, grads), before, inputs)
        variables = {"params": moved(params, -0.05 * (1 - step / 10), grads), "batch_stats": stats}
        decay = min(ema, (1 + step) / (10 + step))
        average = moved(average, 1 - decay, moved(variables, -1, average))
    return variables, average


@pytest.mark.parametrize(
    ("accumulate", "rho", "ema", "devices"),
    [(1, 0, 0, 1), (1, 0, 0, 4), (2, 0, 0, 1), (1, 0.5, 0, 1), (1, 0, 0.2, 1), (2, 0.5, 0.2, 4)],
)
def test_steps_match_a_computation_by_hand(folder, accumulate, rho, ema, devices):
    options = {
        "train.accumulate": accumulate,
        "train.sam_rho": rho,
        "train.ema_decay": ema,
        "train.devices": devices,
    }
    trainer = small_trainer(folder, PLAIN | options)
    state, _ = run(trainer, steps=3)
    variables, average = by_hand(trainer, 3, accumulate, rho, ema)
    chex.assert_trees_all_close(state.variables, variables, atol=2e-6)
    chex.assert_trees_all_close(state.scored, average, atol=2e-6)


def test_sam_takes_batch_norm_statistics_from_its_first_pass(folder):
    sam, sgd = (run(small_trainer(folder, {"train.sam_rho": rho}))[0].variables for rho in (1, 0))
    chex.assert_trees_all_close(sam["batch_stats"], sgd["batch_stats"], atol=1e-7)
    assert not np.allclose(sam["params"]["head"]["kernel"], sgd["params"]["head"]["kernel"])


def test_unshared_batch_norm_is_each_devices_own_and_its_running_statistics_agree(folder):
    options = PLAIN | {"train.devices": 2, "train.sync_batch_norm": False}
    trainer = small_trainer(folder, options)
    task, devices, start = trainer.task, trainer.devices, trainer.initial_state(0)
    inputs = devices.shard(training_inputs(task, 0, 0, BATCH, ROWS, 0.0))
    halves = jax.vmap(task.loss, (None, 0, None))(start.variables, inputs, KEY)
    state, metrics = trainer.stepper.program(
        devices.replicate(start), *devices.shard((BATCH, ROWS))
    )
    np.testing.assert_allclose(metrics["loss"], halves.total.sum() / 8, rtol=1e-5)
    means = jax.tree.map(lambda a: np.stack([a.mean(0)] * 2), halves.model_state["batch_stats"])
    chex.assert_trees_all_close(jax.device_get(state.variables["batch_stats"]), means, atol=1e-6)


def test_remat_changes_nothing(folder):
    plain, remat = (run(small_trainer(folder, {"model.remat": on}))[0] for on in (False, True))
    chex.assert_trees_all_close(plain, remat, atol=1e-6)


def test_clipping_bounds_the_update(folder):
    trainer = small_trainer(folder, PLAIN | {"train.clip_norm": 0.01})
    before, after = trainer.initial_state(0), run(trainer)[0]
    change = jax.tree.map(np.subtract, after.variables["params"], before.variables["params"])
    norm = np.sqrt(sum((leaf**2).sum() for leaf in jax.tree.leaves(change)))
    assert norm == pytest.approx(0.05 * 0.01, rel=1e-2)


def test_layer_decay_slows_earlier_blocks(folder):
    trainer = small_trainer(folder, PLAIN)
    start = trainer.initial_state(0).variables["params"]
    full, slowed = (
        jax.tree.map(np.subtract, run(t)[0].variables["params"], start)
        for t in (trainer, small_trainer(folder, PLAIN | {"train.layer_decay": 0.5}))
    )
    chex.assert_trees_all_close(slowed["head"], full["head"], atol=1e-7)
    for block, scale in (("first", 0.25), ("second", 0.5)):
        expected = jax.tree.map(lambda leaf, s=scale: s * leaf, full["backbone"][block])
        chex.assert_trees_all_close(slowed["backbone"][block], expected, atol=2e-7)


@pytest.mark.parametrize("maskanynet", [False, True])
def test_frozen_stages_keep_their_weights_and_statistics(folder, maskanynet):
    trainer = small_trainer(
        folder,
        {
            "model.frozen_stages": 1,
            "model.maskanynet.enabled": maskanynet,
            "train.optimizer": "adamw",
        },
    )
    before, after = trainer.initial_state(0).variables, run(trainer, steps=2)[0].variables
    for collection in before:
        for block, old in before[collection]["backbone"].items():
            same = jax.tree.map(np.array_equal, old, after[collection]["backbone"][block])
            assert jax.tree.all(same) == (block == "first")


@pytest.mark.parametrize("ratio", [0.1, 1.0])
def test_flat_and_fully_masked_images_in_bfloat16(folder, ratio):
    options = {"train.dtype": "bfloat16", "mask.prob": 1, "mask.gbgm.ratio": ratio}
    flat = {"image": np.full((8, 16, 16, 3), 77, np.uint8), "label": LABELS}
    state, metrics = run(small_trainer(folder, options), steps=2, batch=flat)
    chex.assert_tree_all_finite((state, metrics))
    assert metrics["masked_fraction"] == (1 if ratio == 1 else 2 / 16)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.variables)} == {"float32"}


def test_label_smoothing(folder):
    trainer = small_trainer(folder, {"train.label_smoothing": 0.3})
    task, variables = trainer.task, trainer.initial_state(0).variables
    inputs = training_inputs(task, 0, 0, BATCH, ROWS, 0.0)
    logits, _ = task.model.apply(variables, inputs["image"], train=True, mutable=True)
    log_probs = np.asarray(jax.nn.log_softmax(logits))
    expected = -(0.7 * log_probs[ROWS, LABELS] + 0.3 * log_probs.mean(1)).sum()
    assert task.loss(variables, inputs, KEY).total == pytest.approx(expected, rel=1e-5)


def test_a_batch_smaller_than_the_machine_takes_a_device_for_each_example(folder):
    assert small_trainer(folder, {"train.devices": 0, "train.batch_size": 2}).devices.total == 2
    for overrides in (
        {"train.devices": 4, "train.batch_size": 2},
        {"train.devices": 0, "train.batch_size": 6},
    ):
        with pytest.raises(InputError, match="must be a multiple of 4"):
            small_trainer(folder, overrides)
