import jax
import numpy as np
import pytest

from gbgm_jax.config import flatten, from_dict, load_config, resolve
from gbgm_jax.config.loading import bundled_configs
from gbgm_jax.data import open_dataset
from gbgm_jax.errors import InputError
from gbgm_jax.models import MaskAnyNet
from gbgm_jax.train.trainer import Trainer
from tests.config.test_idle_settings import checked_study


@pytest.mark.parametrize(
    "spec",
    [
        *(name for name in bundled_configs() if not name.startswith(("study_", "voc_"))),
        "cifar10_resnet:1202",
        "ade20k_deeplab:efficientnet_b0",
        "maskanynet:vit,tiny_imagenet",
        "maskanynet:swin,cifar100,224",
    ],
)
def test_every_config_traces_its_training_step(spec):
    offline = {"data.source": "sample", "model.pretrained": "", "train.devices": 1}
    config = resolve(load_config(spec, offline))
    trainer = Trainer(config)
    size, state = config.train.batch_size, trainer.abstract_state()
    example = trainer.train_examples.make(0, None)
    batch = {key: jax.ShapeDtypeStruct((size, *a.shape), a.dtype) for key, a in example.items()}
    with_axis = jax.make_jaxpr(trainer.step, axis_env=[("devices", 1)], return_shape=True)
    _, (after, metrics) = with_axis(state, batch, np.arange(size))
    assert jax.tree.map(np.shape, after) == jax.tree.map(np.shape, state)
    assert metrics["loss"].shape == ()


@pytest.mark.parametrize("name", bundled_configs())
def test_a_configs_docstring_gives_its_command(name):
    docstring = bundled_configs()[name].read_text().split('"""')[1]
    assert f"--config=configs/{name}.py" in docstring


@pytest.mark.parametrize("network", ["resnet34", "efficientnetv2", "vit", "swin"])
@pytest.mark.parametrize("data", ["cifar10", "cifar100", "tiny_imagenet", "imagenet"])
def test_maskanynet_has_a_config_for_each_network_and_set(network, data):
    config = resolve(load_config(f"maskanynet:{network},{data}"))
    backbone = config.task_class(config, "0123456789").model.backbone
    assert isinstance(backbone, MaskAnyNet)
    assert config.data.image_size // backbone.stages()[-1].stride >= 2


@pytest.mark.parametrize(
    "spec",
    [
        *(
            "study_small_cifar",
            "study_gbgm:6",
            "study_gbgm:7",
            "study_maskanynet:detection,yolo12,voc",
            "study_maskanynet:detection,rtdetr_r18,voc",
            "study_maskanynet:segmentation,segformer_b0",
        ),
        *(f"study_gbgm:{table}" for table in ("2,110", "3", "4", "5", "5,swin")),
        *(f"study_maskanynet:{s}" for s in ("gain", "parts", "strategies", "fusion", "ratios")),
    ],
)
def test_every_method_of_a_papers_study_traces_its_inputs(spec):
    config = load_config(
        spec, {"data.source": "sample", "model.pretrained": "", "train.devices": 1}
    )
    methods = checked_study(config)
    assert set(config.study.paper or {}) <= methods.keys()
    assert len({str(method) for method in methods.values()}) == len(methods)
    dataset = resolve(config).open_dataset()
    assert len({Trainer(method, dataset).steps for method in methods.values()}) == 1


def test_text_is_parsed_as_each_keys_type():
    texts = {
        "train.learning_rate": "1e-3",
        "train.epochs": "3",
        "augment.flip": "FALSE",
        "mask.gridmask.period": "(4,8)",
        "mask.gbgm.block_size": "8",
        "data.mean": "None",
        "data.source": "2024",
    }
    config = load_config("quickstart", texts)
    assert [config[key] for key in texts] == [0.001, 3.0, False, (4, 8), 8, None, "2024"]
    assert flatten(from_dict(config.to_dict()).to_dict()) == flatten(config.to_dict())


def test_without_imagenet_the_message_says_how_to_point_at_it(tmp_path):
    config = load_config("imagenet_swin", {"data.tfds_dir": str(tmp_path)})
    with pytest.raises(InputError, match=r"ImageNet.*--config.data.source=DIR"):
        open_dataset(config.data)
