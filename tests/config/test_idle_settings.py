"""A setting that the user made either has an effect or is refused."""

import copy
import re
import shlex

import pytest

from gbgm_jax.cli import main
from gbgm_jax.cli.parser import parse
from gbgm_jax.config import base_config, from_dict, load_config, read, resolve
from gbgm_jax.config.loading import bundled_configs
from gbgm_jax.errors import InputError
from gbgm_jax.models.weights.cards import Card
from gbgm_jax.study.checks import refuse_twins, refuse_unread
from gbgm_jax.study.methods import method_settings
from gbgm_jax.train import train
from tests.helpers import ROOT, small_flags

OFFLINE = {"model.pretrained": ""}


def checked(config):
    settings = read(config)
    settings.refuse_idle()
    return settings


def checked_study(config, flags=()):
    settings = resolve(config)
    methods = method_settings(settings)
    refuse_unread(settings, methods, flags)
    refuse_twins(methods)
    return methods


@pytest.mark.parametrize(
    ("spec", "key", "value", "reason"),
    [
        ("quickstart", "detection.mosaic", 0.5, "does not apply to classification"),
        ("quickstart", "data.ignore_zero", True, "does not apply to classification"),
        ("quickstart:detection", "train.label_smoothing", 0.1, "does not apply to detection"),
        ("quickstart:detection", "data.crop_fraction", 0.9, "does not apply to detection"),
        ("quickstart:detection", "detection.denoising", 0, "detection.detector is 'yolo12'"),
        ("coco_rtdetr", "detection.nms_iou", 0.5, "detection.detector is 'rtdetr'"),
        # Its default, which an MAE does not use either.
        ("quickstart:reconstruction", "mask.gbgm.ratio", 0.1, "does not apply to reconstruction"),
        ("quickstart:reconstruction", "model.dropout", 0.1, "does not apply to reconstruction"),
        ("quickstart:segmentation", "segmentation.output_stride", 8, "model.name is"),
        ("quickstart:tampering", "data.interpolation", "bicubic", "does not apply to tampering"),
        ("cifar10_fast", "model.drop_path", 0.1, "model.name is 'airbench'"),
        ("quickstart", "mask.cutout.size", 4, "mask.name is 'gbgm'"),
        ("finetune", "mask.prob", 0.3, "mask.name is 'none'"),
        ("finetune", "mask.fill", "noise", "mask.name is 'none'"),
        ("finetune", "train.momentum", 0.5, "train.optimizer is 'adamw'"),
        ("quickstart", "train.betas", (0.5, 0.9), "train.optimizer is 'sgd'"),
        ("quickstart", "train.muon.iterations", 2, "train.optimizer is 'sgd'"),
        ("quickstart", "train.power", 2, "train.schedule is 'cosine'"),
        ("quickstart", "augment.padding", 2, "augment.crop is 'none'"),
        ("quickstart", "model.maskanynet.ratio", 0.4, "model.maskanynet.enabled is False"),
        ("maskanynet", "model.maskanynet.block_size", 4, "strategy is 'patch_grid'"),
        ("quickstart", "data.tfds_dir", "somewhere", "data.source is 'sample'"),
    ],
)
def test_a_setting_with_no_effect_is_refused_however_it_was_made(spec, key, value, reason):
    assigned = load_config(spec)
    section, _, name = key.rpartition(".")
    assigned[section][name] = value
    for config in (load_config(spec, {key: value}), assigned, copy.deepcopy(assigned)):
        with pytest.raises(InputError, match=f"^{key} .*{reason}"):
            checked(config)
    checked(from_dict(assigned.to_dict()))  # A stored run must go on opening.


def test_a_users_file_is_held_to_it_but_a_flag_may_switch_its_settings_off(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(bundled_configs()["cifar10_resnet"].read_text().replace("200", "100"))
    assert checked(load_config(str(file), {"mask.name": "none"})).mask.name == "none"
    assert checked(load_config(str(file), {"train.steps": 7})).train.steps == 7
    file.write_text(file.read_text().replace("mask.prob", "detection.mosaic"))
    with pytest.raises(InputError, match=r"detection\.mosaic does not apply"):
        checked(load_config(str(file)))


def test_asking_for_nothing_is_not_refused():
    nothing = {"train.label_smoothing": 0, "model.dropout": 0, "mask.prob": None}
    assert checked(load_config("coco_yolo12", nothing)).train.label_smoothing == 0


def test_a_recipes_setting_for_another_task_does_not_leak():
    augment = checked(load_config("cifar10_fast", {"task": "segmentation"})).augment
    assert augment.flip and not augment.alternate_flips


def test_epochs_replace_a_recipes_steps():
    flagged = load_config("ade20k_segformer", {"train.epochs": 10, "train.warmup_epochs": 0})
    assigned = load_config("ade20k_segformer")
    assigned.train.epochs, assigned.train.warmup_epochs = 10, 0
    for config in (flagged, assigned):
        options = checked(config).train
        assert (options.epochs, options.steps, options.warmup_steps) == (10, 0, 0)
    with pytest.raises(InputError, match=r"train\.epochs has no effect, since train\.steps is 5"):
        checked(load_config("quickstart", {"train.epochs": 2, "train.steps": 5}))


def test_a_share_to_hold_out_is_refused_where_none_is(tmp_path):
    config = base_config()
    config.data.val_fraction = 0.1
    with pytest.raises(InputError, match="an evaluation split of their own"):
        train(config, tmp_path)


@pytest.mark.parametrize(
    ("command", "flag", "message"),
    [
        ("train", "--config.study.seeds=2", "it is for compare"),
        ("compare", "--config.mask.name=gridmask", "mask.name has no effect on any of the methods"),
        ("preview", "--config.tampering.misaligned=1", "does not apply to classification"),
        ("check", "--config.data.ignore_zero=true", "does not apply to classification"),
    ],
)
def test_every_command_refuses(command, flag, message, folder, tmp_path, capsys):
    assert main([command, *small_flags(folder, tmp_path / "run"), flag]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_commands_on_a_trained_model_refuse(finished_run, folder, capsys):
    model = f"--workdir={finished_run}"
    assert main(["eval", model, "--config.detection.nms_iou=0.5"]) == 1
    assert main(["predict", model, str(folder), "--count=2"]) == 1
    assert capsys.readouterr().err.count("does not apply to classification") == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"study.methods": "none,gbgm", "mask.cutout.size": 4}, "mask.cutout.size has no effect"),
        ({"study.methods": "none,cutout", "mask.prob": 0.3}, "mask.prob has no effect"),
        ({"study.custom": {"a": {"mask.gbgm.ratio": 0.3}}}, "method a: mask.gbgm.ratio has no"),
        ({"study.custom": {"a": {}}, "study.methods": "none,gbgm"}, "study.custom has no effect"),
        ({"study.methods": "none,autoaugment", "augment.policy": "cifar10"}, "the same settings"),
        ({"study.methods": "none,no_crop_flip", "augment.flip": False}, "the same settings"),
        ({"study.custom": {"a": {"train.log_every": 1}}}, "none and a have the same settings"),
    ],
)
def test_a_study_refuses_what_no_method_reads_and_methods_that_are_alike(settings, message):
    with pytest.raises(InputError, match=message):
        checked_study(load_config("quickstart", settings), flags=settings)


def test_a_study_takes_what_one_of_its_methods_reads():
    settings = {"study.methods": "none,random_blocks", "mask.gbgm.ratio": 0.3, "mask.prob": 0.2}
    control = checked_study(load_config("cifar10_fast", settings), settings)["random_blocks"].mask
    assert (control.arguments("random_blocks")["ratio"], control.prob) == (0.3, 0.2)


def documented_commands():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *bundled_configs().values()]
    text = "\n".join(file.read_text() for file in sorted(files)).replace("\\\n", " ")
    lines = re.findall(r"(?:main\.py |gbgm |`)((?:compare )?--config=[^`#\n]+)", text)
    placeholder = re.compile(r"--config=\S*[A-Z]{4}")
    return sorted({line.strip(" .'") for line in lines if not placeholder.search(line)})


@pytest.mark.parametrize("command", documented_commands())
def test_no_documented_command_is_refused(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("gbgm_jax.models.read_card", lambda source: Card())  # No network here.
    arguments = parse(shlex.split(command))
    config = load_config(arguments.config, OFFLINE | arguments.overrides)
    if arguments.command == "compare":
        assert len(checked_study(config, arguments.overrides)) > 1
    else:
        assert checked(config).chosen.keys() >= arguments.overrides.keys()


@pytest.mark.parametrize(
    "spec",
    [
        *(f"search.py:{s}" for s in ("long,screen", "wide,explore", "wide,confirm")),
        "search.py:no_crop_flip,confirm",
        *(f"structure.py:{stage}" for stage in ("establish", "explore", "confirm", "flowers")),
        "maskanynet_gap.py",
    ],
)
def test_the_searches_are_not_refused(spec):
    assert len(checked_study(load_config(f"{ROOT}/experiments/{spec}"), {})) > 1
