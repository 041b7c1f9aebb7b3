import re

from tests.helpers import ROOT

LAYERS = [
    "cli",
    "study",
    "analysis",
    "train",
    "tasks",
    "config",
    "models",
    "data",
    "augment",
    "masks",
]


def test_imports_point_one_way():
    upward = [
        (path.name, imported)
        for place, layer in enumerate(LAYERS)
        for path in (ROOT / "gbgm_jax" / layer).glob("*.py")
        for imported in re.findall(
            r"(?:from|import) gbgm_jax(?:\.| import )(\w+)", path.read_text()
        )
        if imported in LAYERS[:place]
    ]
    assert upward == []
