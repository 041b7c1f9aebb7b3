import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from gbgm_jax import models
from gbgm_jax.config import resolve
from gbgm_jax.errors import InputError
from gbgm_jax.models.registry import NETWORKS
from gbgm_jax.models.weights.cards import Card, Preprocessing
from gbgm_jax.models.weights.export import export
from gbgm_jax.models.weights.tensors import to_tensors
from gbgm_jax.train import train
from tests.helpers import SMALL_FAMILIES, log_rows, random_variables, small_config, small_trainer

INPUTS = Preprocessing(16, "crop", 0.8, "bicubic", (0.1, 0.2, 0.3), (0.4, 0.5, 0.6))


def exported(folder, name="two_layers", classes=("a", "b", "c")):
    model = models.create(name, len(classes), image_size=16)
    variables = random_variables(model, np.zeros((1, 16, 16, 3), np.float32))
    export(folder, model, variables, Card(name, INPUTS, classes, run_config={"seed": 0}))
    return model, variables


@pytest.mark.parametrize("family", SMALL_FAMILIES)
def test_an_export_loads_again(family, tmp_path, monkeypatch):
    monkeypatch.setitem(models.BACKBONES, family, SMALL_FAMILIES[family])
    model, variables = exported(tmp_path, family)
    again, loaded = models.pretrained(tmp_path)
    assert again == model
    chex.assert_trees_all_equal(loaded, variables)
    assert models.read_card(tmp_path).preprocessing == INPUTS


def test_scanned_blocks_load_again(tmp_path, monkeypatch):
    monkeypatch.setattr("gbgm_jax.models.backbones.cifar_resnet._MOST_UNROLLED", 1)
    _, variables = exported(tmp_path, "cifar_resnet20")
    chex.assert_trees_all_equal(models.pretrained(tmp_path)[1], variables)


@pytest.mark.parametrize("family", ["vit", "swin"])
def test_tables_fit_another_image_size(family, tmp_path, monkeypatch):
    monkeypatch.setitem(models.BACKBONES, family, SMALL_FAMILIES[family])
    model, variables = exported(tmp_path, family)
    smaller, fitted = models.pretrained(tmp_path, image_size=8)
    assert jax.tree.map(np.shape, fitted) != jax.tree.map(np.shape, variables)
    images = np.random.default_rng(0).normal(size=(2, 8, 8, 3)).astype(np.float32)
    expected = jax.jit(model.apply)(variables, images)
    np.testing.assert_allclose(jax.jit(smaller.apply)(fitted, images), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("first.bn.running_var"), "lacks tensors first.bn.running_var"),
        (lambda t: t.pop("fc.bias"), "lacks tensors fc.bias"),
        (lambda t: t.update(extra=np.zeros(1)), "has unused tensors extra"),
        (lambda t: t.update({"first.bn.bias": np.zeros(5)}), "first.bn.bias has the shape"),
    ],
)
def test_tensors_must_fit_exactly(tmp_path, change, message):
    tensors = to_tensors(*exported(tmp_path))
    change(tensors)
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=message):
        models.pretrained(tmp_path)


def test_a_lone_bfloat16_file_with_a_new_head(tmp_path):
    model, variables = exported(tmp_path / "export")
    halves = {name: t.astype(jnp.bfloat16) for name, t in to_tensors(model, variables).items()}
    save_file(halves, tmp_path / "lone.safetensors")
    with pytest.raises(InputError, match="name must be given"):
        models.pretrained(tmp_path / "lone.safetensors")
    _, loaded = models.pretrained(tmp_path / "lone.safetensors", name="two_layers", num_classes=7)
    assert loaded["params"]["head"]["kernel"].shape == (8, 7)
    chex.assert_trees_all_close(
        loaded["params"]["backbone"], variables["params"]["backbone"], rtol=0.01
    )


def test_a_pickle_is_not_opened(tmp_path):
    (tmp_path / "model.pth").write_bytes(b"\x80\x04K\x01.")
    with pytest.raises(InputError, match="not a safetensors file"):
        models.pretrained(tmp_path / "model.pth", name="resnet18")


def test_a_newer_export_is_refused(tmp_path):
    exported(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["gbgm_jax"]["format_version"] += 1
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="upgrade"):
        models.pretrained(tmp_path)


def test_an_export_of_an_unknown_task_is_one_line(tmp_path):
    model, variables = exported(tmp_path / "known")
    export(tmp_path / "other", model, variables, Card("two_layers", INPUTS, task="counting"))
    with pytest.raises(InputError, match="no network for the task 'counting'"):
        models.pretrained(tmp_path / "other")


def test_the_network_and_not_the_tasks_name_decides_how_weights_load(tmp_path, monkeypatch):
    monkeypatch.setitem(models.BACKBONES, "vit", SMALL_FAMILIES["vit"])
    monkeypatch.setitem(NETWORKS, "inpainting", NETWORKS["reconstruction"])
    decoder = {"decoder_width": 8, "decoder_depth": 1, "decoder_heads": 2}
    mae = models.create_mae("vit", **decoder)
    variables = random_variables(mae, np.zeros((1, 16, 16, 3), np.float32))
    export(tmp_path, mae, variables, Card("vit", INPUTS, task="inpainting", decoder=decoder))
    assert models.pretrained(tmp_path)[0] == mae
    classifier, loaded = models.pretrained(tmp_path, num_classes=5, dropout=0.1)
    assert classifier == models.create("vit", 5, dropout=0.1)
    blocks = [tree["params"]["backbone"]["blocks.0"] for tree in (loaded, variables)]
    chex.assert_trees_all_equal(*blocks)


def test_weights_bring_their_preprocessing_and_are_scored_at_step_0(folder, tmp_path):
    exported(tmp_path / "weights")
    options = {"model.pretrained": str(tmp_path / "weights"), "data.interpolation": "nearest"}
    config = small_config(folder, options | {"model.name": ""})
    data = resolve(config).data
    assert (data.mean, data.crop_fraction, data.interpolation) == (INPUTS.mean, 0.8, "nearest")
    train(config, tmp_path / "run")
    first = log_rows(tmp_path / "run")[0]
    assert (first["step"], first["eval/count"]) == (0, 37)
    with pytest.raises(InputError, match="holds a two_layers, not a resnet18"):
        resolve(small_config(folder, options | {"model.name": "resnet18"}))


@pytest.mark.parametrize(("classes", "kept"), [(("a", "b", "c"), True), (("x", "y", "z"), False)])
def test_a_head_is_kept_only_for_its_own_classes(folder, tmp_path, classes, kept):
    _, variables = exported(tmp_path, classes=classes)
    trainer = small_trainer(folder, {"model.pretrained": str(tmp_path)})
    assert trainer.task.starts_trained() == kept
    start = trainer.initial_state(0).variables
    heads = [tree["params"]["head"]["kernel"] for tree in (start, variables)]
    assert np.array_equal(*heads) == kept
    chex.assert_trees_all_equal(start["params"]["backbone"], variables["params"]["backbone"])


@pytest.mark.parametrize(
    ("config", "what"),
    [
        ({"model_type": "beit"}, "a model of the type beit"),
        ({"model_type": "dinov2", "hidden_act": "silu"}, "a dinov2 with the activation silu"),
        (
            {"architecture": "regnety_040", "pretrained_cfg": {"input_size": [3, 8, 8]}},
            "regnety_040",
        ),
    ],
)
def test_an_unsupported_checkpoint_is_named_as_such(config, what, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    for name in ("", "resnet18"):
        with pytest.raises(InputError, match=f"{what}, which is not supported"):
            models.pretrained(tmp_path, name=name)
