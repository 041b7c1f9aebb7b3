"""Orbax checkpoints: one folder per step, which counts only once it holds Orbax's commit file.

No folder is ever renamed, since a mounted bucket does that file by file, or not at all.
"""

import errno
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import traverse_util

from gbgm_jax.errors import InputError
from gbgm_jax.progress import say

_KEPT = 2
_COMMITTED = "commit_success.txt"


def _names(path: Any) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr((entry,), simple=True) for entry in path)


def as_dicts(tree: Any) -> dict[str, Any]:
    """Any pytree as nested dicts of its arrays, so that no library's classes are in the format."""
    leaves = {_names(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
    return dict(traverse_util.unflatten_dict(leaves))


def from_dicts(template: Any, saved: dict[str, Any]) -> Any:
    leaves = traverse_util.flatten_dict(saved)
    return jax.tree.map_with_path(lambda path, _: leaves[_names(path)], template)


class Checkpoints:
    """Holds host arrays, so that a checkpoint restores on any number of devices."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        host = jax.process_index()  # One host saves by itself, without waiting for the others.
        alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
        in_place = ocp.options.AtomicityOptions(ocp.options.AtomicityMode.COMMIT_FILE)
        self._orbax = ocp.Checkpointer(
            handler, multiprocessing_options=alone, atomicity_options=in_place
        )

    def steps(self) -> list[int]:
        names = (marker.parent.name for marker in self._folder.glob(f"*/{_COMMITTED}"))
        return sorted(int(name) for name in names if name.isdecimal())

    def save(self, step: int, state: Any) -> None:
        self._folder.mkdir(exist_ok=True)
        self._remove_unfinished()
        for damaged in (s for s in self.steps() if s >= step):  # `restore` passed over these.
            self._discard(damaged)
        try:
            self._orbax.save(self._folder / str(step), as_dicts(state))
        except Exception as error:  # Orbax and TensorStore report failed writes in many types.
            self._remove_unfinished()
            full = any(text in str(error) for text in ("No space left", "ENOSPC", "quota"))
            reason = "the disk is full" if full else str(error).partition("[")[0].strip()
            raise OSError(
                errno.ENOSPC if full else errno.EIO,
                f"could not save step {step} ({reason}); earlier checkpoints are intact",
                str(self._folder),
            ) from error
        self.keep_newest(_KEPT)

    def keep_newest(self, count: int) -> None:
        for old in self.steps()[:-count]:
            self._discard(old)

    def restore(self) -> dict[str, Any] | None:
        """The newest checkpoint that can be read, as nested dicts; None if there is none at all."""
        for step in reversed(self.steps()):
            path = self._folder / str(step)
            try:
                shapes = self._orbax.metadata(path).item_metadata.tree
                as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
                return dict(self._orbax.restore(path, restore_args=as_numpy))
            except (OSError, ValueError, KeyError, AttributeError):
                say(f"passing over the damaged checkpoint {path}")
            except Exception as error:  # Orbax wraps a failed read in a bare Exception.
                if type(error) is not Exception:
                    raise
                say(f"passing over the damaged checkpoint {path}")
        if self.steps():
            raise InputError(f"no checkpoint in {self._folder} can be read")
        return None

    def _discard(self, step: int) -> None:
        # The commit file first, so that what a crash leaves does not count.
        (self._folder / str(step) / _COMMITTED).unlink()
        shutil.rmtree(self._folder / str(step))

    def _remove_unfinished(self) -> None:
        for path in self._folder.glob("[0-9]*"):
            uncommitted = path.name.isdecimal() and not (path / _COMMITTED).exists()
            if uncommitted or "-tmp" in path.name:  # Earlier releases wrote under such names.
                shutil.rmtree(path, ignore_errors=True)
