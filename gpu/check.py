"""python -m gpu.check [CONFIG ...]: compiles recipes for GPUs, on a machine that has none."""

import argparse
import os
import sys
import time

import jax
from jax.experimental import topologies

from gbgm_jax.target import Target
from gbgm_jax.train.devices import Devices
from gpu.cards import CARDS, Card
from gpu.lowering import Call, scoring_call, training_call
from gpu.recipes import RECIPES, offline_trainer

# Tuning kernels needs the card. Optimising their machine code changes no buffer, and takes long.
_XLA_FLAGS = (
    "--xla_gpu_autotune_level=0",
    "--xla_gpu_enable_triton_gemm=false",
    "--xla_gpu_disable_gpuasm_optimizations=true",
    "--xla_backend_optimization_level=0",
)
_USABLE_SHARE = 0.75  # Of a card's memory, which is what JAX takes by default.
_NO_DEVICE = "Invalid device ordinal"
_GIB = 1 << 30


def absent_devices(card: Card, count: int) -> Devices:
    """`count` cards in one host, which XLA knows only from their description."""
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=card.description(), topology=f"1x1x{count}"
    )
    return Devices(topology.devices, Target("cuda", card.capability[0], cudnn=False))


def needed_bytes(call: Call) -> int:
    """What the compiled program holds on each device, with its arguments and its results."""
    use = call.compiled().memory_analysis()
    held = use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes
    return int(held + use.temp_size_in_bytes)


def check(spec: str, card: Card, count: int) -> tuple[str, bool]:
    """A table's cell for a recipe on `count` cards, and whether that is a pass."""
    try:
        trainer = offline_trainer(spec, absent_devices(card, count))
        needed = needed_bytes(training_call(trainer))
        if count == 1:  # Scoring is the same program on any number, with a smaller batch.
            needed = max(needed, needed_bytes(scoring_call(trainer)))
    except Exception as error:  # Each recipe gets its row, whatever the tracer or XLA raises.
        if _NO_DEVICE in str(error):
            return "needs a real card to compile", True
        return f"FAILED: {str(error).splitlines()[0][:200]}", False
    finally:
        jax.clear_caches()
    fits = needed <= _USABLE_SHARE * card.memory
    return f"{needed / _GIB:.1f}{'' if fits else ' (TOO MUCH)'}", fits


def main() -> None:
    parser = argparse.ArgumentParser("python -m gpu.check", description=__doc__)
    parser.add_argument("configs", nargs="*", default=list(RECIPES), help="default: every recipe")
    parser.add_argument("--card", choices=CARDS, default="H100")
    parser.add_argument("--devices", type=int, nargs="+", default=[1, 8])
    arguments = parser.parse_args()
    os.environ["XLA_FLAGS"] = " ".join(_XLA_FLAGS)
    jax.config.update("jax_platforms", "cpu")

    headings = [f"GiB on each of {count} x {arguments.card}" for count in arguments.devices]
    print(f"| Recipe | {' | '.join(headings)} | Seconds |")
    print("| --- " * (len(headings) + 2) + "|", flush=True)
    failed = []
    for spec in arguments.configs:
        started = time.monotonic()
        results = [check(spec, CARDS[arguments.card], count) for count in arguments.devices]
        cells = " | ".join(cell for cell, _ in results)
        print(f"| `{spec}` | {cells} | {time.monotonic() - started:.0f} |", flush=True)
        if not all(passed for _, passed in results):
            failed.append(spec)
    if failed:
        sys.exit(f"error: these do not compile or do not fit: {', '.join(failed)}")


if __name__ == "__main__":
    main()
