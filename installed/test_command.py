"""The `gbgm` command of an installed wheel, from a folder outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path):
    def run(program, *words):
        command = [Path(sys.executable).with_name(program), *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    return run


def test_the_wheel_holds_every_module_and_config(run):
    code = "import gbgm_jax; print(gbgm_jax.__path__[0], end='')"
    package = Path(run("python", "-c", code))
    assert package.parent.name == "site-packages"
    for source, copy in (
        (CHECKOUT / "gbgm_jax", package),
        (CHECKOUT / "configs", package / "configs"),
    ):
        files = (p for p in source.rglob("*") if p.is_file() and p.suffix != ".pyc")
        assert [p for p in files if not (copy / p.relative_to(source)).is_file()] == []


def test_help_is_short_and_loads_no_heavy_library(run):
    assert len(run("gbgm", "--help").splitlines()) < 30
    code = "import sys, gbgm_jax.cli; print({'jax', 'numpy'} & sys.modules.keys())"
    assert run("python", "-c", code).strip() == "set()"


def test_train_preview_and_predict(run, tmp_path):
    run("gbgm", "--config=quickstart", "--config.train.steps=400")
    result = json.loads((tmp_path / "runs/quickstart/result.json").read_text())
    assert result["metrics"]["top1"] > 0.75
    picture = run("gbgm", "preview", "--workdir=runs/quickstart", "--methods=gbgm").strip()
    assert len(run("gbgm", "predict", "--workdir=runs/quickstart", picture).splitlines()) == 2
