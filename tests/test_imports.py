"""The package's layers, in every sub-folder."""

import ast
import re

from gbgm_jax.tasks import TASKS
from tests.helpers import ROOT

PACKAGE = ROOT / "gbgm_jax"
LAYERS = [
    *("cli", "study", "analysis", "train", "config", "tasks"),
    *("pictures", "models", "data", "augment", "masks"),
]
# Each part declares its own options, and the config gathers them.
GATHERED = {"gbgm_jax.study.options", "gbgm_jax.train.options"}
SOURCES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def rank(name):
    """The modules beside the layers are below them all."""
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_point_one_way():
    assert {path.parts[0] for path in SOURCES if len(path.parts) > 1} == set(LAYERS)
    upward = [
        (str(path), name)
        for path, tree in SOURCES.items()
        for name in imports(tree)
        if name.startswith("gbgm_jax.")
        and rank(name.split(".")[1]) < rank(path.parts[0])
        and not (path.parts[0] == "config" and name.rpartition(".")[0] in GATHERED)
    ]
    assert upward == []


def test_only_the_registry_imports_from_a_tasks_folder():
    reaching = [
        (str(path), name)
        for path, tree in SOURCES.items()
        for name in imports(tree)
        for task in TASKS
        if name.startswith(f"gbgm_jax.tasks.{task}.")
        and path.parts[:2] not in (("tasks", task), ("tasks", "__init__.py"))
    ]
    assert reaching == []


def test_no_task_is_named_outside_its_folder():
    """The weights' cards and `NETWORKS` hold the names as data, but compare none. Some extras
    are called after the task that needs them."""
    names = re.compile(rf"({'|'.join(TASKS)})(\.\w+)?")

    def named_in(node):
        calls = (n for n in ast.walk(node) if isinstance(n, ast.Call))
        extras = [call.args[1] for call in calls if ast.unparse(call.func) == "import_extra"]
        texts = (n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and n not in extras)
        return [text for text in texts if isinstance(text, str) and names.fullmatch(text)]

    found = {}
    for path, tree in SOURCES.items():
        if path.parts[0] == "models":
            found[path] = [named_in(n) for n in ast.walk(tree) if isinstance(n, ast.Compare)]
        elif path.parts[0] != "tasks" and path.name != "words.py":  # It knows folders' names.
            found[path] = named_in(tree)
    assert {str(path): texts for path, texts in found.items() if any(texts)} == {}
