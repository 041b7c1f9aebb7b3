"""Data parallelism. Every use of pmap, and of more than one host, goes through this module."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils

from gbgm_jax.errors import require
from gbgm_jax.models.layers.device_axis import DEVICE_AXIS
from gbgm_jax.target import Target, current_target
from gbgm_jax.trees import Tree


def sum_over_devices(tree: Tree) -> Tree:
    """Inside `Devices.map`: each array of `tree`, added over the devices of all hosts."""
    return jax.lax.psum(tree, DEVICE_AXIS)


def mean_over_devices(tree: Tree) -> Tree:
    """Inside `Devices.map`: each array of `tree`, averaged over the devices of all hosts."""
    return jax.lax.pmean(tree, DEVICE_AXIS)


def from_all_devices(tree: Tree, rows: jax.Array) -> Tree:
    """Inside `Devices.map`: the global batch, given each device's examples and their `rows`."""
    if jax.lax.axis_size(DEVICE_AXIS) == 1:
        return tree
    whole, all_rows = jax.lax.all_gather((tree, rows), DEVICE_AXIS, tiled=True)
    return jax.tree.map(lambda array: array[all_rows.argsort()], whole)


def is_lead_host() -> bool:
    """Whether this is the host that writes files and shows progress."""
    return jax.process_index() == 0


def from_all_hosts(tree: Tree) -> Tree:
    """Every host's arrays, stacked on a new first axis. All hosts must call it together."""
    if jax.process_count() == 1:
        return jax.tree.map(lambda array: np.asarray(array)[None], tree)
    return multihost_utils.process_allgather(tree)


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of this host that take part, and the target that programs are traced for."""

    local: Sequence[jax.Device]
    target: Target

    @classmethod
    def first(cls, count: int = 0) -> "Devices":
        """This host's first `count` devices; 0 means all, and several hosts must use all."""
        local = jax.local_devices()
        require(count <= len(local), f"train.devices is {count}, but there are {len(local)}")
        require(not count or jax.process_count() == 1, "train.devices must be 0 on several hosts")
        return cls(local[: count or None], current_target())

    def at_most(self, count: int) -> "Devices":
        """The first `count` of them. With a `count` of 0, or on several hosts, it is all."""
        if not count or jax.process_count() > 1:
            return self
        return dataclasses.replace(self, local=self.local[:count])

    @property
    def total(self) -> int:
        """The number of devices on all hosts together."""
        return len(self.local) * jax.process_count()

    def share(self, batch_size: int) -> np.ndarray:
        """This host's rows of a global batch, whose `batch_size` the hosts must divide."""
        return np.arange(batch_size).reshape(jax.process_count(), -1)[jax.process_index()]

    def map(self, function: Callable[..., Tree], donate_first: bool = False) -> Callable[..., Tree]:
        """Returns `function` for all devices, each with its own slice of the arguments' first axis.

        With `donate_first`, the results reuse the first argument's memory, which uses it up.
        """

        @functools.wraps(function, updated=())
        def for_target(*arguments: Tree) -> Tree:
            with self.target.chosen():
                return function(*arguments)

        devices = self.local if jax.process_count() == 1 else None
        donated = (0,) if donate_first else ()
        return jax.pmap(for_target, DEVICE_AXIS, devices=devices, donate_argnums=donated)

    def replicate(self, tree: Tree) -> Tree:
        """A copy of `tree` on each of this host's devices, along a new first axis."""
        # Laid out as pmap's own outputs are, or the second step would compile again.
        mesh = jax.sharding.Mesh(np.array(self.local), (DEVICE_AXIS,))
        copies = jax.tree.map(lambda a: np.broadcast_to(a, (mesh.size, *np.shape(a))), tree)
        return jax.device_put(copies, jax.NamedSharding(mesh, jax.P(DEVICE_AXIS)), may_alias=False)

    def shard(self, tree: Tree) -> Tree:
        """Reshapes each array of `tree` from `[N, ...]` to `[local devices, N on each, ...]`."""
        return jax.tree.map(lambda a: a.reshape(len(self.local), -1, *a.shape[1:]), tree)

    @staticmethod
    def unshard(tree: Tree) -> Tree:
        """Undoes `shard`, and brings the arrays to the host."""
        return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), jax.device_get(tree))

    @staticmethod
    def unreplicate(tree: Tree) -> Tree:
        """Undoes `replicate`: one device's copy of `tree`, on the host."""
        return jax.tree.map(
            lambda a: np.array(a.addressable_shards[0].data).reshape(a.shape[1:]), tree
        )
