"""python -m tools.notebook_setup: writes the cell that installs the project into each notebook."""

import json
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
_EXPLANATION = """\
The next cell installs the project, unless it is there already. On Colab, either set `ADDRESS` to \
the project's git URL, or upload its wheel in the file pane. `pip wheel --no-deps .` builds one."""
_CELL = """\
import importlib.util
import subprocess
import sys
from pathlib import Path

ADDRESS = "{address}"

if not importlib.util.find_spec("gbgm_jax"):
    wheels = sorted(Path().glob("gbgm_jax-*.whl"), key=lambda path: path.stat().st_mtime)
    if wheels:
        source = wheels[-1].absolute().as_uri()
    elif Path("../gbgm_jax").is_dir():  # This notebook is in a checkout.
        source = Path("..").resolve().as_uri()
    elif ADDRESS:
        source = "git+" + ADDRESS.removeprefix("git+")
    else:
        sys.exit("Set ADDRESS, or upload the project's wheel, and run this cell again.")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "ipywidgets"]
    done = subprocess.run([*pip, f"gbgm-jax @ {{source}}"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    importlib.invalidate_caches()"""


def setup_cell() -> str:
    """The cell's code, with the address that pyproject.toml gives."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["gbgm"]
    return _CELL.format(address=settings["address"])


def updated_notebook(path: Path) -> str:
    """The notebook at `path`, with today's setup in its second and third cells."""
    notebook = json.loads(path.read_text())
    for cell, text in zip(notebook["cells"][1:3], (_EXPLANATION, setup_cell()), strict=True):
        cell["source"] = text.splitlines(keepends=True)
    return json.dumps(notebook, indent=1) + "\n"


if __name__ == "__main__":
    for path in NOTEBOOKS:
        path.write_text(updated_notebook(path))
