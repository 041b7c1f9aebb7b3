"""Finds the files of pretrained weights, on this machine or on Hugging Face."""

import os
import re
from pathlib import Path

from gbgm_jax.errors import InputError, require
from gbgm_jax.files import read_json

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"(.+)-\d+-of-\d+\.safetensors")


class _NotOnHubError(InputError):
    """The repository lacks the file, or the hub cannot be asked and the cache lacks it."""


def weight_files(source: str) -> list[Path]:
    """Finds the safetensors files of pretrained weights, and downloads them if need be.

    Args:
        source: A Hugging Face id, a folder, or a file. A shard or an index stands for the set.

    Returns:
        The one file's path, or those of all the shards that the index lists.
    """
    local = Path(source).expanduser()
    if local.is_file():
        if shard := _SHARD.fullmatch(local.name):
            return _shards(source, local.with_name(f"{shard[1]}.safetensors.index.json"))
        return _shards(source, local) if local.name.endswith(".index.json") else [local]
    if local.is_dir():
        sharded = not (local / WEIGHTS).exists() and any(local.glob("model-*-of-*.safetensors"))
        return _shards(source, local / _INDEX) if sharded else [local / WEIGHTS]
    try:
        return [locate(source, WEIGHTS)]
    except _NotOnHubError as missing:
        try:
            index = locate(source, _INDEX)
        except _NotOnHubError:
            raise missing from None
        return _shards(source, index)


def _shards(source: str, index: Path) -> list[Path]:
    require(index.is_file(), f"{source} is split into shards, and their list {index} is missing")
    shard_of = read_json(index).get("weight_map", {})
    require(isinstance(shard_of, dict) and shard_of, f"{index} has no weight_map")
    names = sorted(set(map(str, shard_of.values())))
    for name in names:
        require(Path(name).name == name, f"{index} names a shard outside its folder: {name}")
    return [locate(source, name) for name in names]


def locate(source: str, filename: str, cached_only: bool = False) -> Path:
    """The path of `filename` in `source`, which is a hub id, a folder, or a file in that folder.

    A hub's file is downloaded unless it is in the cache, or is wanted `cached_only`. A local one
    may not exist.
    """
    local = Path(source).expanduser()
    if local.is_file():
        return local.with_name(filename)
    if local.is_dir():
        return local / filename
    is_id = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not source.endswith(".safetensors")
    require(is_id and not os.path.isdir(source.partition("/")[0]), f"{source} does not exist")

    import huggingface_hub  # noqa: PLC0415 - slow to import

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, filename), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(source, filename, local_files_only=cached_only))
    except Exception as error:  # Its HTTP and Xet clients each have errors of their own.
        absent = isinstance(error, huggingface_hub.errors.EntryNotFoundError)
        raise (_NotOnHubError if absent else InputError)(
            f"cannot download {filename} of {source} from Hugging Face ({type(error).__name__}); "
            "check the id, the connection and the free disk space, or give the path of a copy"
        ) from error
