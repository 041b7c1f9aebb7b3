"""The notebooks' first cell, in an environment that holds nothing but pip."""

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
        # `make wheel` installs the dependencies into the environments that run these tests.
        cell = cell.replace('"--quiet"', '"--quiet", "--no-deps"')
        command, folder = [tmp_path / "empty/bin/python", "-c", cell + WHERE], tmp_path / "content"
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    return run


def test_it_says_what_it_needs_and_then_installs_an_uploaded_wheel(run_cell, tmp_path):
    assert "Set ADDRESS, or upload the project's wheel" in run_cell().stderr
    (wheel,) = (CHECKOUT / "dist").glob("gbgm_jax-*.whl")
    shutil.copy(wheel, tmp_path / "content")
    assert run_cell().stdout.startswith(str(tmp_path / "empty"))


def test_it_installs_from_a_git_address(run_cell, tmp_path):
    # Python 3.12's pip takes a git URL only if it has a host.
    assert "git clone" in run_cell(f"file://localhost{tmp_path}/nowhere").stderr
    repository = tmp_path / "repository"
    for name in ("gbgm_jax", "configs"):
        shutil.copytree(CHECKOUT / name, repository / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], check=True)
    assert run_cell(f"file://localhost{repository}").stdout.startswith(str(tmp_path / "empty"))
