"""A trained model as a program that JAX alone can run."""

import jax

from gbgm_jax.errors import require
from gbgm_jax.target import Target
from gbgm_jax.train.trained import Trained
from gbgm_jax.trees import Batch

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")
_PORTABLE = Target("tpu")  # Its layers are XLA's own, with no form for one kind of device.
_MOST_BYTES = 2_000_000_000  # The file's format holds no more.


def standalone_program(trained: Trained) -> bytes:
    """What `jax.export.deserialize` reads: the task's `standalone`, for batches of any size."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(trained.variables))
    require(size < _MOST_BYTES, "a standalone program holds at most 2 GB of weights")
    task = trained.with_overrides({"train.dtype": "float32"}).task

    def on_one(example: Batch) -> Batch:
        # The layers ask for a batch's length, which a symbolic size cannot give them.
        batch = jax.tree.map(lambda array: array[None], example)
        with _PORTABLE.chosen():
            outputs = task.standalone(jax.device_put(trained.variables), batch)
        return jax.tree.map(lambda array: array[0], outputs)

    (count,) = jax.export.symbolic_shape("count")
    inputs = {
        name: jax.ShapeDtypeStruct((count, *array.shape), array.dtype)
        for name, array in task.standalone_inputs().items()
    }
    program = jax.jit(lambda **batch: jax.vmap(on_one)(batch))
    return bytes(jax.export.export(program, platforms=_PLATFORMS)(**inputs).serialize())
