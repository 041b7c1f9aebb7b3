"""A study's methods: named sets of config overrides, over the config with its masking removed."""

from collections.abc import Collection, Mapping

from gbgm_jax import masks
from gbgm_jax.augment import MIXES
from gbgm_jax.augment.options import GBGM_AND_RELATIVES
from gbgm_jax.augment.pipeline import ANOTHER_IMAGE, is_mixing
from gbgm_jax.augment.policies import autoaugment_policy
from gbgm_jax.config import Settings, from_dict, override, resolve
from gbgm_jax.config.reading import portable_values
from gbgm_jax.config.settings import declared_keys, idle_keys, refuse_idle
from gbgm_jax.errors import InputError, require, require_choice
from gbgm_jax.options import Use, Value, Values, is_users
from gbgm_jax.tasks.builders import users_function

AT = "@"  # In a sweep, between a method's name and its value.
_UNMASKED = {
    "mask.name": "none",
    "mask.prob": None,
    "mask.ramp": None,
    "model.maskanynet.enabled": False,
}
# GBGM's keys, and those of the control that take their values.
CONTROL_KEYS = {
    f"mask.gbgm.{name}": f"mask.random_blocks.{name}" for name in ("block_size", "ratio", "stages")
}


def built_in_methods(settings: Settings, given: Values) -> dict[str, Values]:
    """The keys that each method sets, for a study with these `settings` and `given` values."""
    gbgms_area = {control: given[key] for key, control in CONTROL_KEYS.items()}
    policy = autoaugment_policy(settings.data.image_size)
    methods: dict[str, Values] = {
        "none": {},
        **settings.task_class.own_methods,
        **{name: {"mask.name": name} for name in masks.MASKS},
        "gbgm_radius": {"mask.name": "gbgm", "mask.gbgm.score": "radius"},
        "random_blocks": {"mask.name": "random_blocks", **gbgms_area},
        "random_erasing": {"mask.name": "random_erasing", "mask.fill": "noise"},
        **{name: {"mix.name": name} for name in MIXES},
        "fill_image": {"mask.fill": ANOTHER_IMAGE},
        "autoaugment": {"augment.policy": policy},
        **{name: {"augment.policy": name} for name in ("randaugment", "trivialaugment")},
        "maskanynet": {"model.maskanynet.enabled": True},
        "maskanynet_control": {"model.maskanynet.enabled": True, "model.maskanynet.prob": 0.0},
        "no_crop_flip": {"augment.crop": "none", "augment.flip": False},
    }
    # GBGM's relatives use the config's probability, and the other masks their published one.
    often = {key: given[key] for key in ("mask.prob", "mask.ramp")}
    for name, overrides in methods.items():
        if overrides.get("mask.name") in GBGM_AND_RELATIVES:
            methods[name] = {**overrides, **often}
    return methods


def method_settings(settings: Settings) -> dict[str, Settings]:
    """The settings of each method of a study with these `settings`. The first is the baseline."""
    study = settings.study
    _check_custom(study.custom or {}, built_in_methods(settings, settings.given))
    require(study.sweep or not study.chosen, "study.chosen needs study.sweep")
    if study.swept_key in _shared_keys():
        raise InputError(f"study.sweep sets {study.swept_key}, which all methods must share")
    return {name: settings_of(name, settings) for name in method_names(settings)}


def settings_of(name: str, settings: Settings) -> Settings:
    """Resolves the method of this `name`, for a study with these `settings`."""
    study, given, custom = settings.study, settings.given, settings.study.custom or {}
    require_known(name, settings)
    plain, value = _without_value(name, settings)
    try:
        if value is not None:
            given = portable_values(override(from_dict(given), {study.swept_key: value}))
        known = {**built_in_methods(settings, given), **custom}
        overrides = {**_UNMASKED, **settings.task_class.unmasked, **_overrides(plain, known, given)}
        method = resolve(override(from_dict(given), overrides), data=settings.in_memory)
        if custom.keys() & {plain, *plain.split("+")}:
            method.refuse_idle()
        mixing = {k: v for k, v in overrides.items() if k == "mix.name" or v == ANOTHER_IMAGE}
        refuse_idle(mixing, idle_keys(method.values))
    except InputError as error:
        raise InputError(f"method {name}: {error}") from error
    return method


def _without_value(name: str, settings: Settings) -> tuple[str, Value]:
    """A method's own name, and its value of the swept key, if it has one."""
    if settings.study.sweep and AT in name:
        plain, _, value = name.rpartition(AT)
        return plain, value
    return name, (settings.study.chosen or {}).get(name)


def _parts(name: str, known: Collection[str]) -> list[str]:
    return [name] if name in known else [part.strip() for part in name.split("+")]


def require_known(name: str, settings: Settings) -> None:
    """Refuses a method's `name` unless each part is known to a study, or is `module:function`."""
    known = [*built_in_methods(settings, settings.values), *(settings.study.custom or ())]
    for part in _parts(_without_value(name, settings)[0], known):
        if not is_users(part):
            require_choice("method", part, known)


def _overrides(name: str, known: Mapping[str, Values], given: Values) -> Values:
    """The keys that a method sets. `a+b` sets those of both."""
    overrides: dict[str, Value] = {}
    for part in _parts(name, known):
        if part in known:
            own = known[part]
        elif is_mixing(users_function(part)):
            own = {"mix.name": part}
        else:  # As often as GBGM, or the comparison would be unfair.
            own = {
                "mask.name": part,
                "mask.prob": given["mask.prob"],
                "mask.ramp": given["mask.ramp"],
            }
        for key, value in own.items():
            require(overrides.setdefault(key, value) == value, f"its parts both set {key}")
    return overrides


def _shared_keys() -> list[str]:
    return [name for name, key in declared_keys().items() if Use.SHARED in key.use]


def _check_custom(custom: Mapping[str, Values], built_in: Collection[str]) -> None:
    shared = _shared_keys()
    for name, overrides in custom.items():
        is_new = isinstance(name, str) and name not in built_in
        require(is_new, f"study.custom cannot be named {name!r}")
        require(
            isinstance(overrides, Mapping), f"study.custom[{name!r}] must be a dict of config keys"
        )
        for key in overrides:
            require(key not in shared, f"{name} sets {key}, which all methods must share")


def control_of(method: str) -> str:
    """The name of the method that is like this one, but blind to the image's structure."""
    return "random_blocks" if method == "gbgm" else f"{method}_control"


def method_names(settings: Settings) -> list[str]:
    """The methods of a study with these `settings`. The first is the baseline."""
    study = settings.study
    in_the_baseline = {settings.mix.name, settings.augment.policy} - {"none"}
    usual = [n for n in settings.task_class.default_methods.split(",") if n not in in_the_baseline]
    names = ["none", *study.custom] if study.custom else usual
    if study.methods:
        names = [name.strip() for name in study.methods.split(",") if name.strip()]
    require(len(names) > 1, "study.methods needs a baseline and at least one other method")
    require(len(set(names)) == len(names), "study.methods names a method twice")
    return names
