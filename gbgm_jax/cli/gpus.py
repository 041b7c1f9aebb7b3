"""Gives each shard of a study GPUs of its own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gbgm_jax.locks import BusyError, locked
from gbgm_jax.progress import say

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_RETRY_SECONDS = 5


@contextlib.contextmanager
def own_gpus(count: int) -> Iterator[None]:
    """Hides all but `count` GPUs that no other shard holds, and waits until there are so many.

    It must be entered before JAX first computes. If `CUDA_VISIBLE_DEVICES` names no more than
    `count`, then the user or a scheduler has chosen, and nothing changes.
    """
    installed = _installed_gpus()
    named = os.environ.get(_VISIBLE)
    visible = list(installed) if named is None else named.replace(",", " ").split()
    if not installed or len(visible) < count or (named is not None and len(visible) == count):
        yield
        return
    # A GPU's number differs between containers, and its UUID does not.
    uuids = [installed.get(name, name) for name in visible]
    with contextlib.ExitStack() as held:
        if not (taken := _take(uuids, count, held)):
            say("other shards hold this machine's GPUs; waiting for them")
        while not taken:
            time.sleep(_RETRY_SECONDS)
            taken = _take(uuids, count, held)
        os.environ[_VISIBLE] = ",".join(taken)
        say(f"this shard takes {count} of {len(uuids)} GPUs; train.devices sets how many")
        yield


def _installed_gpus() -> dict[str, str]:
    """The UUID of each NVIDIA GPU that JAX would use, by its number."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    lines = [] if answer.returncode else answer.stdout.splitlines()
    return dict(line.split(", ") for line in lines)


def _take(uuids: list[str], count: int, held: contextlib.ExitStack) -> list[str]:
    """Locks `count` GPUs or none, so that two shards never wait for each other."""
    taken, user = [], os.getuid() if hasattr(os, "getuid") else 0
    with contextlib.ExitStack() as attempt:
        for uuid in uuids:
            name = f"gbgm-{user}-{uuid.replace('/', '-')}.lock"
            with contextlib.suppress(BusyError):
                attempt.enter_context(locked(Path(tempfile.gettempdir(), name), busy=uuid))
                taken.append(uuid)
            if len(taken) == count:
                held.push(attempt.pop_all())
                return taken
    return []
