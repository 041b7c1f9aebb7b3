"""Each task's real programs are traced for devices that are not here, and lowered for them."""

import re
from types import SimpleNamespace

import pytest

from gbgm_jax.config.loading import bundled_configs
from gbgm_jax.target import Target
from gpu.lowering import scoring_call, training_call
from gpu.recipes import RECIPES, SMALL_RECIPES, offline_trainer
from tests.helpers import H100, ROOT, T4, TPU, posing_as, small_trainer

TARGETS = {"T4": T4, "H100": H100, "TPU": TPU}
WITH_ATTENTION = ("reconstruction", "yolo12", "rtdetr")


@pytest.mark.parametrize("device", TARGETS)
@pytest.mark.parametrize("recipe", SMALL_RECIPES)
def test_every_task_lowers(recipe, device):
    (spec, overrides), target = SMALL_RECIPES[recipe], TARGETS[device]
    trainer = offline_trainer(spec, posing_as(target, 2), overrides)
    step = training_call(trainer).lowered(target.platform).as_text()
    assert ("bf16" in step) == (target != T4)
    assert ("__cudnn$fmha" in step) == (target == H100 and recipe in WITH_ATTENTION)
    # The matching asks the host once for the encoder and all decoder layers, and nothing else does.
    callbacks = len(re.findall(r"custom_call @\w+_callback", step))
    assert callbacks == (recipe == "rtdetr" and target.is_gpu)
    assert "lapack" not in step
    assert "callback" not in scoring_call(trainer).lowered(target.platform).as_text()


def test_batch_norm_can_keep_its_statistics_to_each_device(folder):
    def all_reduces(shared):
        options = {"model.name": "cifar_resnet8", "train.sync_batch_norm": shared}
        trainer = small_trainer(folder, options, posing_as(H100, 2))
        lines = training_call(trainer).lowered("cuda").as_text(debug_info=True).splitlines()
        return [line for line in lines if "/bn" in line and "psum" in line]

    assert all_reduces(True)
    assert not all_reduces(False)


@pytest.mark.parametrize(
    ("platform", "capability", "dtype"),
    [
        ("gpu", "7.0", "float32"),
        ("gpu", "7.5", "float32"),
        ("gpu", "8.0", "bfloat16"),
        ("gpu", "12.0", "bfloat16"),
        ("gpu", "gfx90a", "float32"),
        ("tpu", None, "bfloat16"),
        ("cpu", None, "float32"),
    ],
)
def test_auto_is_bfloat16_only_where_that_is_fast(platform, capability, dtype):
    target = Target.of(SimpleNamespace(platform=platform, compute_capability=capability))
    assert (target.dtype("auto"), target.dtype("bfloat16")) == (dtype, "bfloat16")


def test_one_module_asks_which_backend_this_is():
    asking = re.compile(r"default_backend|backend=|compute_capability|device\.platform")
    files = [path for name in ("gbgm_jax", "benchmarks") for path in (ROOT / name).rglob("*.py")]
    assert [path.name for path in files if asking.search(path.read_text())] == ["target.py"]


def test_the_gpu_check_knows_every_recipe():
    recipes = {name for name in bundled_configs() if not name.startswith("study_")}
    stepless = {"probe"}  # The check compiles training steps, and a probe takes none.
    assert {spec.partition(":")[0] for spec in RECIPES} == recipes - stepless


@pytest.mark.parametrize("target", [H100, TPU])
@pytest.mark.parametrize("mix", ["saliencymix", "mixup_or_cutmix"])
def test_mixing_and_the_policies_lower_with_no_loop(folder, target, mix):
    policy = "randaugment" if mix == "saliencymix" else "trivialaugment"
    options = {"mix.name": mix, "augment.policy": policy, "train.steps_per_call": 1}
    trainer = small_trainer(folder, options, posing_as(target, 2))
    text = training_call(trainer).lowered(target.platform).as_text()
    assert "all_gather" in text and "stablehlo.while" not in text
