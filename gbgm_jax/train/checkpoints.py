"""Orbax checkpoints: one folder per step, which counts only once it holds Orbax's commit file.

No folder is ever renamed, since a mounted bucket does that file by file, or not at all.

Orbax's CheckpointManager writes in the background and keeps the newest two. Reading goes without
it, since it is not made for a folder that another process writes to, and cannot read format 1.
"""

import contextlib
import errno
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import traverse_util

from gbgm_jax.errors import InputError
from gbgm_jax.progress import say
from gbgm_jax.trees import Tree

_KEPT = 2
_COMMITTED = "commit_success.txt"
_ITEM = "default"  # Where the manager puts the arrays. Format 1 has them in the step's own folder.
_IN_PLACE = ocp.options.AtomicityOptions(ocp.options.AtomicityMode.COMMIT_FILE)
_DAMAGE = (OSError, ValueError, KeyError, AttributeError, TypeError)
_LONGEST_WRITE_SECONDS = 24 * 3600  # Orbax would give up on a slow disk after 20 minutes.


def _names(path: jax.tree_util.KeyPath) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr((entry,), simple=True) for entry in path)


def _as_dicts(tree: Tree) -> dict[str, Tree]:
    """Any pytree as nested dicts of its arrays, so that no library's classes are in the format."""
    leaves = {_names(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
    return dict(traverse_util.unflatten_dict(leaves))


def from_dicts(template: Tree, saved: dict[str, Tree]) -> Tree:
    """Returns a tree with the structure of `template` and the arrays of a restored checkpoint."""
    leaves = traverse_util.flatten_dict(saved)
    return jax.tree.map_with_path(lambda path, _: leaves[_names(path)], template)


class Checkpoints:
    """The checkpoints in `folder`. They hold host arrays, and restore on any number of devices.

    Any process may call `steps` and `restore`, which change nothing. Only one may call the rest.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        host = jax.process_index()  # One host saves by itself, without waiting for the others.
        self._alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
        self._handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=self._alone)
        self._saving: tuple[int, ocp.CheckpointManager] | None = None

    def steps(self) -> list[int]:
        """The steps of the newest two finished checkpoints, oldest first."""
        if not self._folder.exists():
            return []
        finished = ocp.step.standard_name_format(atomicity_options=_IN_PLACE).find_all(self._folder)
        # The manager may have been killed while it deleted an older one, commit file last.
        return sorted(checkpoint.step for checkpoint in finished)[-_KEPT:]

    def save(self, step: int, state: Tree) -> None:
        """Starts to write `state`, a tree of host arrays, once the write before it has ended."""
        self.wait()
        # Any from this step on are damaged, or the run would have resumed from them.
        self._remove_all_but([earlier for earlier in self.steps() if earlier < step])
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(_KEPT),
            atomicity_options=_IN_PLACE,
            multiprocessing_options=self._alone,
            # If a folder could not be made in the background, threads would go on waiting for it.
            async_options=ocp.AsyncOptions(
                _LONGEST_WRITE_SECONDS, create_directories_asynchronously=False
            ),
            lightweight_initialize=True,  # Reads no metadata, which may be damaged.
        )
        with self._failure_explained(step):
            manager = ocp.CheckpointManager(
                self._folder, options=options, item_handlers=self._handler
            )
            self._saving = step, manager
            manager.save(step, args=ocp.args.PyTreeSave(_as_dicts(state)), force=True)

    def wait(self) -> None:
        """Returns once no checkpoint is being written. Raises `OSError` if that write failed."""
        if self._saving:
            (step, manager), self._saving = self._saving, None
            with self._failure_explained(step), manager:
                manager.wait_until_finished()

    def raise_if_failed(self) -> None:
        """Raises `OSError` if the last write has failed. It does not wait for one under way."""
        if self._saving and not self._saving[1].is_saving_in_progress():
            self.wait()

    def keep_newest(self, count: int) -> None:
        """Deletes all but the newest `count` checkpoints, which is at most 2."""
        self._remove_all_but(self.steps()[::-1][:count])

    def restore(self) -> dict[str, Tree] | None:
        """The newest checkpoint that can be read, as nested dicts; None if there is none at all."""
        for step in reversed(self.steps()):
            path = self._folder / str(step)
            try:
                return self._read(path / _ITEM if (path / _ITEM).exists() else path)
            except Exception as error:  # Orbax also wraps a failed read in a bare Exception.
                if not isinstance(error, _DAMAGE) and type(error) is not Exception:
                    raise
                say(f"passing over the damaged checkpoint {path}")
        if self.steps():
            raise InputError(f"no checkpoint in {self._folder} can be read")
        return None

    def _read(self, path: Path) -> dict[str, Tree]:
        shapes = self._handler.metadata(path).tree
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
        return dict(self._handler.restore(path, restore_args=as_numpy))

    @contextlib.contextmanager
    def _failure_explained(self, step: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore report failed writes in many types.
            self._remove_all_but(self.steps())
            full = any(text in str(error) for text in ("No space left", "ENOSPC", "quota"))
            reason = "the disk is full" if full else str(error).partition("[")[0].strip()
            raise OSError(
                errno.ENOSPC if full else errno.EIO,
                f"could not save step {step} ({reason}); earlier checkpoints are intact",
                str(self._folder),
            ) from error

    def _remove_all_but(self, steps: Sequence[int]) -> None:
        """Deletes unfinished checkpoints too. The manager's clean-up would take any folder."""
        paths = self._folder.glob("[0-9]*")
        # Oldest first, so that one which was half deleted never becomes one of the newest two.
        for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
            unwanted = path.name.isdecimal() and int(path.name) not in steps
            if path.is_dir() and (unwanted or "-tmp" in path.name):  # As earlier releases wrote.
                # The commit file first, so that what a crash leaves does not count.
                (path / _COMMITTED).unlink(missing_ok=True)
                shutil.rmtree(path, ignore_errors=True)
