import gc
import os
import tempfile

import hypothesis
import pytest

# Set before JAX loads. Child processes inherit them.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["HF_HUB_OFFLINE"] = "1"
# Nearly all of the time goes into compiling small programs, many of them more than once.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=12, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Three classes of different colours: 24 training and 37 evaluation images."""
    from tests.helpers import write_classes  # noqa: PLC0415

    root = tmp_path_factory.mktemp("images")
    write_classes(root / "train", {"a": 8, "b": 8, "c": 8})
    write_classes(root / "val", {"a": 13, "b": 12, "c": 12}, seed=1)
    return root


@pytest.fixture(scope="session")
def finished_run(folder, tmp_path_factory):
    """A trained run on `folder`. Tests must not change it."""
    from gbgm_jax.train import train  # noqa: PLC0415
    from tests.helpers import small_config  # noqa: PLC0415

    workdir = tmp_path_factory.mktemp("run")
    train(small_config(folder, {"model.name": "cifar_resnet8", "train.steps": 40}), workdir)
    return workdir


@pytest.fixture(autouse=True, scope="module")
def free_compiled_programs():
    """Each holds memory maps, and a process that reaches Linux's limit of 65,530 crashes."""
    yield
    import jax  # noqa: PLC0415

    jax.clear_caches()
    gc.collect()
