"""Every config key, with its default. docs/configs.md explains them."""

import inspect
import types
import typing
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from gbgm_jax import masks


def base_config() -> ConfigDict:
    """The defaults, locked so that a mistyped key is an error."""
    config = ConfigDict()
    config.seed = 0
    config.task = "classification"

    config.data = data = ConfigDict()
    data.source = "sample"
    data.tfds_dir = ""
    data.eval_split = ""
    data.tuning = False
    data.val_fraction = 0.2
    data.split_seed = 0
    data.train_limit = 0
    data.eval_limit = 0
    data.class_limit = 0
    data.class_list = ""
    data.ignore_zero = placeholder(bool)
    data.skip_unreadable = False
    # Left as None, these come from the pretrained weights if there are any.
    data.image_size = placeholder(int)
    data.resize = placeholder(str)
    data.crop_fraction = placeholder(float)
    data.interpolation = placeholder(str)
    data.mean = placeholder(tuple)
    data.std = placeholder(tuple)
    data.workers = placeholder(int)
    data.resident_mb = 1024

    config.augment = augment = ConfigDict()
    augment.crop = "pad"
    augment.padding = 4
    augment.padding_mode = "reflect"
    augment.scale = (0.08, 1.0)
    augment.flip = True
    augment.alternate_flips = False
    augment.rotation = 0.0
    augment.jitter = 0.0
    augment.policy = "none"

    config.mask = mask = ConfigDict()
    mask.name = "gbgm"
    mask.prob = placeholder(float)
    mask.ramp = placeholder(float)
    mask.fill = "mean"
    for name, function in masks.MASKS.items():
        mask[name] = _options_of(function)

    config.model = model = ConfigDict()
    model.name = "cifar_resnet20"
    model.pretrained = ""
    model.input_size = 0
    model.norm_epsilon = placeholder(float)
    model.dropout = 0.0
    model.drop_path = 0.0
    model.remat = False
    model.frozen_stages = 0
    model.maskanynet = maskanynet = _options_of(masks.reuse)
    maskanynet.enabled = False
    maskanynet.prob = 0.5
    maskanynet.fusion = "features"
    maskanynet.cut = 1
    maskanynet.ffa_depth = 3

    # Left as None, a decoder's options come from the pretrained weights, or else are the usual.
    config.reconstruction = reconstruction = ConfigDict()
    reconstruction.decoder_width = placeholder(int)
    reconstruction.decoder_depth = placeholder(int)
    reconstruction.decoder_heads = placeholder(int)
    reconstruction.normalised_targets = placeholder(bool)
    reconstruction.ratio = 0.75
    reconstruction.hide_structure = False
    reconstruction.eval_mask = "random"
    reconstruction.eval_ratio = 0.75
    reconstruction.lpips = ""
    reconstruction.lpips_trunk = "timm/vgg16.tv_in1k"

    config.segmentation = segmentation = ConfigDict()
    segmentation.decoder = placeholder(str)
    segmentation.decoder_width = placeholder(int)
    segmentation.output_stride = placeholder(int)
    segmentation.eval_size = 0

    config.detection = detection = ConfigDict()
    detection.detector = placeholder(str)
    detection.frozen_norm = placeholder(bool)
    detection.queries = placeholder(int)
    detection.decoder_depth = placeholder(int)
    detection.fusion_width = placeholder(int)
    detection.denoising = 100
    detection.mosaic = 0.0
    detection.max_boxes = 100
    detection.nms_iou = 0.7
    detection.max_detections = 300
    detection.min_score = 0.25

    config.tampering = tampering = ConfigDict()
    tampering.dct_width = placeholder(int)
    tampering.misaligned = 0.5
    tampering.passes = (1, 3)
    tampering.quality = (75, 100)
    tampering.eval_size = 512
    tampering.eval_passes = 0

    config.train = train = ConfigDict()
    train.epochs = 10.0
    train.steps = 0
    train.batch_size = 128
    train.accumulate = 1
    train.devices = 0
    train.dtype = "auto"
    train.sync_batch_norm = True
    train.steps_per_call = 0
    train.optimizer = "sgd"
    train.learning_rate = 0.1
    train.momentum = 0.9
    train.nesterov = False
    train.betas = (0.9, 0.999)
    train.muon = ConfigDict({"momentum": 0.95, "iterations": 5, "bias_rate": 1.0, "max_norm": 0.0})
    train.weight_decay = 5e-4
    train.layer_decay = 1.0
    train.head_rate = 1.0
    train.clip_norm = 0.0
    train.sam_rho = 0.0
    train.ema_decay = 0.0
    train.schedule = "cosine"
    train.power = 0.9
    train.warmup_epochs = 0.0
    train.warmup_steps = 0
    train.label_smoothing = 0.0
    train.eval_every_epochs = 1.0
    train.checkpoint_every = 500
    train.log_every = 50

    config.study = study = ConfigDict(convert_dict=False)
    study.methods = ""
    study.seeds = 5
    study.confidence = 0.95
    study.custom = placeholder(dict)
    study.paper = placeholder(dict)
    return config.lock()


def _options_of(function: Callable[..., Any]) -> ConfigDict:
    """A key for each of a mask's options, typed from its signature."""
    options = ConfigDict()
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY or name == "valid":
            continue
        kind = parameter.annotation
        if isinstance(kind, types.UnionType):
            kind = typing.get_args(kind)[0]
        unset = placeholder(typing.get_origin(kind) or kind)
        options[name] = unset if parameter.default is None else parameter.default
    return options
