"""The notebooks' first cell, in an environment that holds nothing but pip."""

import os
import shutil
import subprocess
import venv
from pathlib import Path

import pytest

from tools.notebook_setup import setup_cell

CHECKOUT = Path(__file__).parents[1]
WHERE = "\nimport gbgm_jax\nprint(gbgm_jax.__path__[0])"


@pytest.fixture
def run_cell(tmp_path):
    venv.create(tmp_path / "empty", with_pip=True)
    (tmp_path / "content").mkdir()

    def run(address=""):
        cell = setup_cell().replace('ADDRESS = "', f'ADDRESS = "{address}"  # ', 1)
        command = [tmp_path / "empty/bin/python", "-c", cell + WHERE]
        # `make wheel` installs the dependencies into the environments that run these tests.
        options = {"env": os.environ | {"PIP_NO_DEPS": "1"}, "cwd": tmp_path / "content"}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run


def test_it_says_what_it_needs_and_then_installs_an_uploaded_wheel(run_cell, tmp_path):
    assert "Set ADDRESS, or upload the project's wheel" in run_cell().stderr
    (wheel,) = (CHECKOUT / "dist").glob("gbgm_jax-*.whl")
    shutil.copy(wheel, tmp_path / "content")
    assert run_cell().stdout.startswith(str(tmp_path / "empty"))


def test_it_installs_from_a_git_address(run_cell, tmp_path):
    assert "git clone" in run_cell((tmp_path / "nowhere").as_uri()).stderr
    repository = tmp_path / "repository"
    for name in ("gbgm_jax", "configs"):
        shutil.copytree(CHECKOUT / name, repository / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], check=True)
    assert run_cell(repository.as_uri()).stdout.startswith(str(tmp_path / "empty"))
