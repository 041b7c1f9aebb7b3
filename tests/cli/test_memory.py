import subprocess
import sys

_SCRATCH_SPACE = """
import os, sys
from gbgm_jax.cli.memory import tune_memory
os.environ["XLA_FLAGS"] = sys.argv[1]
tune_memory()
import jax, jax.numpy as jnp

def loss(kernels, x):
    for kernel in kernels:
        x = x + jax.nn.gelu(x @ kernel) @ kernel
    return x.sum()

arrays = [jnp.zeros((64, 64))] * 8, jnp.zeros((4096, 64))
print(jax.jit(jax.grad(loss)).lower(*arrays).compile().memory_analysis().temp_size_in_bytes)
"""


def test_steps_need_less_memory_unless_the_user_chooses_a_scheduler():
    def needed(flags):
        return int(subprocess.check_output([sys.executable, "-c", _SCRATCH_SPACE, flags]))

    assert needed("") < needed("--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_CONCURRENCY_OPTIMIZED")
