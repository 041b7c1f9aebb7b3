"""Whatever the layout, the examples are the same, and no stray file changes them in silence."""

import json
import random
import shutil

import pytest

from gbgm_jax.cli import main
from gbgm_jax.errors import InputError
from tests.data.layouts import (
    EXAMPLES,
    WRITERS,
    coco,
    examples_in,
    expected,
    labelme,
    opened,
    put,
    voc,
)
from tests.helpers import noise

every_task = pytest.mark.parametrize("task", WRITERS)
PICTURE, FIRST = noise(8, 16, 3, seed=99), EXAMPLES[0]
STRAYS = [
    {"stray.png": PICTURE},
    {"stray/a.png": PICTURE},
    {"stray/cat/a.png": PICTURE, "stray/dog/b.png": PICTURE},
    {"stray/images/a.png": PICTURE, "stray/masks/a.png": FIRST.region},
    {"stray/images/a.png": PICTURE, "stray/labels/a.txt": "0 .5 .5 .1 .1"},
    {"stray/pic0.png": PICTURE},
    {"stray/pic0.xml": voc(FIRST._replace(number=1))},
    {"stray/pic0.txt": "1 .5 .5 .1 .1"},
    {"stray/pic0.json": json.dumps(labelme(FIRST._replace(number=1)))},
    {"stray.json": json.dumps(coco([FIRST._replace(number=1)], lambda e: "pic0.png"))},
    {"stray.yaml": "train: elsewhere/images\nnames: [bus, car]"},
    {"stray.names": "dog\ncat\n"},
    {"stray/classes.txt": "dog\ncat\n"},
    {"stray/val.txt": "pic0\npic1\n"},
    {"stray_splits.json": '{"train": ["pic0"], "val": ["pic1"]}'},
    {"stray.txt": "Photos from 2024.", "stray.zip": ""},
]


@every_task
def test_every_layout_and_spelling_gives_the_same_examples(task, tmp_path):
    for seed in range(120):
        source = WRITERS[task](random.Random(seed), tmp_path / str(seed))
        assert examples_in(opened(source, task), task) == expected(task), source


@every_task
def test_no_stray_file_changes_the_examples_without_a_word(task, tmp_path):
    outcomes = set()
    for seed in range(20 * len(STRAYS)):
        rng, root = random.Random(seed), tmp_path / "data"
        shutil.rmtree(root, ignore_errors=True)
        source = WRITERS[task](rng, root)
        said_before = opened(source, task).summary
        top = max(path for path in (root, root / "archive", root / "archive/v2") if path.exists())
        place = rng.choice([root, top])
        prefix = "" if place == root else f"{place.relative_to(root)}/"
        for name, content in STRAYS[seed % len(STRAYS)].items():
            put(place / name, content)
        try:
            dataset = opened(source, task)
            found = examples_in(dataset, task)
        except InputError as error:
            assert "stray" in str(error), (seed, error)
            outcomes.add("refused")
            continue
        said = dataset.summary
        own = [example for example in found if example[1] != PICTURE.tobytes()]
        assert own == expected(task) or "followed stray/val.txt" in said.replace(prefix, ""), seed
        assert f"{sum(not example[0] for example in found)} training images" in said, (seed, said)
        assert said != said_before or source.is_file(), (seed, said)
        outcomes.add("reported")
    assert outcomes == {"refused", "reported"}


@pytest.mark.parametrize("task", ["classification", "reconstruction", "segmentation", "detection"])
def test_check_tells_the_task_from_the_files(task, tmp_path, capsys):
    for seed in range(30):
        source = WRITERS[task](random.Random(seed), tmp_path / str(seed))
        assert main(["check", str(source)]) == 0, capsys.readouterr().err
        out = capsys.readouterr().out
        in_classes = task == "reconstruction" and any(source.rglob("cat"))
        outlines = task == "segmentation" and any(source.rglob("*.json"))
        told = "classification" if in_classes else "detection" if outlines else task
        assert f"the {told} task reads: --config=" in out, (source, out)
        assert "4 training images, 2 evaluation" in out
