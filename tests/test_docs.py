import ast
import doctest
import importlib
import inspect
import re

import pytest

from gbgm_jax import augment, masks
from gbgm_jax.config import base_config, flatten
from tests.helpers import ROOT
from tools import config_table, notebook_setup

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Blocks marked `py` are fragments, or need the network."""
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {"__name__": __name__})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "path",
    [path for path in sorted((ROOT / "gbgm_jax").rglob("*.py")) if ">>> " in path.read_text()],
    ids=lambda path: path.stem,
)
def test_the_docstrings_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # From the source, since doctest does not find a function that is under `jit`.
    nodes = ast.walk(ast.parse(path.read_text()))
    texts = (ast.get_docstring(node) or "" for node in nodes if isinstance(node, ast.FunctionDef))
    test = doctest.DocTestParser().get_doctest("\n\n".join(texts), {}, path.name, str(path), 0)
    results = doctest.DocTestRunner().run(test)
    assert results.attempted and not results.failed


@pytest.mark.parametrize("path", notebook_setup.NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebooks_setup_is_up_to_date(path):
    """`python -m tools.notebook_setup` writes it."""
    assert path.read_text() == notebook_setup.updated_notebook(path)


def test_the_table_of_keys_is_up_to_date():
    """`python -m tools.config_table` writes it."""
    text = config_table.PAGE.read_text()
    assert text == config_table.updated_page()
    generated = ("model.maskanynet.", *(f"mask.{name}." for name in masks.MASKS))
    generated += ("augment.randaugment.", *(f"mix.{name}." for name in augment.MIXES))
    keys = [key for key in flatten(base_config().to_dict()) if not key.startswith(generated)]
    assert [key for key in keys if f"| `{key}` |" not in text] == []


@pytest.mark.parametrize(
    "package", ["masks", "augment", "models", "models.layers", "data", "config", "train", "study"]
)
def test_exported_functions_explain_their_arguments_and_results(package):
    module = importlib.import_module(f"gbgm_jax.{package}")
    missing = []
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            expected = [*inspect.signature(function).parameters, "Returns"]
            described = re.findall(r"^ *\**(\w+):", function.__doc__ or "", re.MULTILINE)
            missing += [f"{name}: {word}" for word in expected if word not in described]
    assert missing == []
