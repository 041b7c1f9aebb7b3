"""Config files."""

import inspect
import runpy
import traceback
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.config.overriding import checked_copy, from_dict, override
from gbgm_jax.errors import InputError, require, require_choice
from gbgm_jax.options import Values

_PACKAGE = Path(__file__).parents[1]


def bundled_configs() -> dict[str, Path]:
    """The file of each bundled config, by its name."""
    folder = _PACKAGE / "configs"
    if not folder.is_dir():  # A wheel has them inside the package, and a checkout beside it.
        folder = _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def config_name(spec: str) -> str:
    """The name of the default run folder: the `spec` `configs/a.py:b,c` is called `a-b-c`."""
    file, _, arguments = spec.partition(":")
    names = [Path(argument).name for argument in arguments.split(",") if argument]
    return "-".join([Path(file).stem, *names])


def load_config(spec: str, overrides: Values | None = None) -> ConfigDict:
    """Runs a config file, which is Python code, and overrides what it returns.

    Args:
        spec: A bundled config's name or a file's path, with any `:arg,arg` for its `get_config`.
        overrides: Values by dotted key, as for `override`.

    Returns:
        The config.

    Example:
        >>> from gbgm_jax.config import load_config
        >>> config = load_config("cifar10_resnet:44", {"mask.gbgm.ratio": 0.2})
        >>> config.model.name, config.mask.gbgm.ratio
        ('cifar_resnet44', 0.2)
    """
    file, _, text = spec.partition(":")
    path, bundled = Path(file), bundled_configs()
    if not path.is_file():
        like_ours = path.parent in (Path(), Path("configs")) and path.suffix in ("", ".py")
        require(like_ours, f"the config file {file} does not exist")
        require_choice("config", path.stem, bundled)
        path = bundled[path.stem]
    require(path.suffix == ".py", f"{path} is not a Python config file")
    arguments = text.split(",") if text else []
    try:
        build = runpy.run_path(str(path))["get_config"]
        inspect.signature(build).bind(*arguments)
        config = build(*arguments)
    except InputError:
        raise
    except Exception as error:  # The file is the user's own code, and may fail in any way.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    require(isinstance(config, ConfigDict), f"get_config in {path} must return the config")
    config = checked_copy(config)
    if path.stem in bundled and path.read_bytes() == bundled[path.stem].read_bytes():
        config = from_dict(config.to_dict())  # Our recipes' values are not the user's settings.
    return override(config, overrides or {})
