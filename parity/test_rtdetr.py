import jax
import numpy as np
import pytest
import torch
import transformers

from gbgm_jax import models
from gbgm_jax.config import load_config, override, resolve
from gbgm_jax.tasks.detection import detr_loss
from gbgm_jax.train.trainer import Trainer
from parity.test_backbones import assert_match, calibrate, noise

CLASSES, PADDED, DENOISING, QUERIES = 7, 6, 10, 40
IMAGES = noise(128, 96)
PLANES = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
R18 = {
    "backbone_config": transformers.RTDetrResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", out_indices=[2, 3, 4]
    ),
    "encoder_in_channels": [128, 256, 512],
    "hidden_expansion": 0.5,
    "decoder_layers": 3,
    "freeze_backbone_batch_norms": False,
}


def saved(options, folder):
    """transformers' model with no trivial tensor, and ours from its files."""
    torch.manual_seed(0)
    config = transformers.RTDetrConfig(num_labels=CLASSES, num_queries=QUERIES, **options)
    config.num_denoising = DENOISING
    reference = transformers.RTDetrForObjectDetection(config).eval()
    with torch.no_grad():
        for parameter in reference.parameters():
            spread = 0.1 if parameter.ndim == 1 else 0.2 * parameter[0].numel() ** -0.5
            parameter += spread * torch.randn_like(parameter)
        norms = [m for m in reference.modules() if hasattr(m, "running_var")]
        for name, module in reference.named_modules():
            if module in norms:
                last = name.endswith("layer.2.normalization")  # Keeps deep residuals tame.
                module.weight.copy_((0.2 if last else 1) * (0.5 + torch.rand_like(module.weight)))
        hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
        reference(PLANES)
    for hook in hooks:
        hook.remove()
    reference.save_pretrained(folder)
    transformers.RTDetrImageProcessor().save_pretrained(folder)
    return reference, *models.pretrained(folder)


@pytest.fixture(scope="module", params=[R18, {}], ids=["r18", "r50"])
def pair(request, tmp_path_factory):
    return saved(request.param, tmp_path_factory.mktemp("rtdetr"))


def test_outputs(pair):
    reference, model, variables = pair
    with torch.no_grad():
        expected = reference.eval()(PLANES)
    outputs = jax.jit(model.apply)(variables, IMAGES)
    assert_match(outputs["logits"], expected.logits.numpy())
    assert_match(outputs["stage_boxes"][-1], expected.pred_boxes.numpy())


def test_the_training_loss_with_the_same_noise(pair, monkeypatch):
    reference, model, variables = pair
    rng, counts = np.random.default_rng(0), (4, 1)
    real = np.arange(PADDED) < np.array(counts)[:, None]
    centred = np.concatenate(
        [rng.uniform(0.3, 0.7, (2, PADDED, 2)), rng.uniform(0.1, 0.5, (2, PADDED, 2))], -1
    )
    boxes = (centred * real[..., None]).astype(np.float32)
    classes = np.where(real, rng.integers(CLASSES, size=real.shape), -1)
    keys = jax.random.split(jax.random.key(0))
    drawn = jax.vmap(lambda key: detr_loss.draw_noise(key, 2 * DENOISING, CLASSES))(keys)

    @jax.jit
    def loss(variables, boxes, classes):
        plan = detr_loss.Denoising.plan(2 * DENOISING, DENOISING, max(counts))
        hints = plan.hints(drawn, boxes, classes, CLASSES)
        outputs, _ = model.apply(variables, IMAGES, train=True, hints=hints, mutable=True)
        matched = sum(detr_loss.matched_loss(outputs, boxes, classes).values())
        return (matched + plan.loss(outputs, boxes, classes)) / sum(counts)

    used = 2 * max(counts) * (DENOISING // max(counts))
    labels, shifts = (torch.tensor(np.array(drawn[key][:, :used])) for key in ("classes", "shifts"))
    uniform = iter([(labels < 0).float(), shifts.abs()])
    whole = iter([labels.clamp(min=0), (shifts > 0).float()])
    monkeypatch.setattr(torch, "rand_like", lambda *_, **__: next(uniform))
    monkeypatch.setattr(torch, "randint_like", lambda *_, **__: next(whole))
    targets = [
        {"boxes": torch.tensor(b[:n]), "class_labels": torch.tensor(c[:n])}
        for b, c, n in zip(boxes, classes, counts, strict=True)
    ]
    with torch.no_grad():
        expected = float(reference.train()(PLANES, labels=targets).loss)
    actual = float(loss(variables, boxes, classes))
    print(f"loss {actual:.5f} against {expected:.5f}")
    assert actual == pytest.approx(expected, abs=1e-3)


def test_a_trained_detector_starts_a_fine_tune_with_a_new_class_head(tmp_path):
    theirs = saved(R18, tmp_path)[2]["params"]
    small = {"data.source": "sample", "data.train_limit": 8, "data.image_size": 64}
    trainer = Trainer(resolve(override(load_config(f"finetune_detector:{tmp_path}"), small)))
    ours = trainer.task.initial_variables(jax.random.key(0))["params"]
    pairs = list(zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True))
    new = [mine.shape for mine, given in pairs if not np.array_equal(mine, given)]
    assert 0 < len(new) < 12 and all({10, 11} & set(shape) for shape in new)
