"""One small data set for each task, written in a layout and a spelling that a generator picks."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data import DataOptions, open_dataset
from gbgm_jax.tasks import TASKS
from tests.helpers import noise

CLASSES, SIZE = ["cat", "dog"], (16, 8)
COLOURS = np.uint8([(0, 0, 0), (200, 10, 10), (10, 10, 200)])
SPELLINGS = [
    *[("train", "val"), ("Train", "Validation"), ("training_set", "test_set"), ("train", "eval")],
    *[("TRAIN", "val_set"), ("train2017", "val2017"), ("pets-train", "pets-test")],
    *[("trainset", "testset"), ("Training Data", "Testing Data")],
]


class Example(NamedTuple):
    stem: str
    split: int
    pixels: np.ndarray
    number: int  # Of its class.
    box: tuple

    @property
    def region(self):
        left, top, right, bottom = self.box
        mask = np.zeros(SIZE[::-1], np.uint8)
        mask[top:bottom, left:right] = 1
        return mask


EXAMPLES = [
    Example(f"pic{i}", int(i >= 4), noise(8, 16, 3, seed=i), i % 2, (i, 2, 8 + i, 6))
    for i in range(6)
]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)


def as_saved(rng, lines):
    ending = rng.choice(["\n", "\r\n", "\n\n"])
    return rng.choice(["", "\ufeff"]) + ending.join(lines) + rng.choice(["", ending])


class Writer:
    """Puts the examples' images under `root`, with their splits in folders or in lists."""

    def __init__(self, rng, root, patterns):
        self.rng, self.root = rng, root / rng.choice(["", "archive", "archive/v2"])
        self.names, self.ending = rng.choice(SPELLINGS), rng.choice(["png", "PNG", "bmp", "tif"])
        self.pattern, self.label_pattern = rng.choice(patterns)
        for example in EXAMPLES:
            put(self.root / self.image(example), example.pixels)

    def fill(self, pattern, example):
        words = {"split": self.names[example.split], "name": CLASSES[example.number]}
        return pattern.format(stem=example.stem, **words)

    def image(self, example):
        return f"{self.fill(self.pattern, example)}.{self.ending}"

    def label(self, example, ending):
        return self.root / f"{self.fill(self.label_pattern, example)}.{ending}"

    def lists_if_needed(self, kit="Main"):
        if "{split}" in self.pattern:
            return
        rng, in_kit = self.rng, "JPEGImages" in self.pattern
        folder = f"ImageSets/{kit}" if in_kit else rng.choice(["", "meta"])
        spell = rng.choice(
            [
                lambda example: example.stem,
                self.image,
                lambda example: f"/home/someone/data/{self.image(example)}",
                lambda example: self.image(example).replace("/", "\\"),
            ]
        )
        for split, name in enumerate(("train", "val")):
            lines = [spell(example) for example in EXAMPLES if example.split == split]
            put(self.root / folder / f"{name}.txt", as_saved(rng, lines))


def write_classes(rng, root):
    patterns = ["{split}/{name}/{stem}", "{name}/{split}/{stem}", "images/{name}/{stem}"]
    patterns += ["{split}/{split}/{name}/{stem}", "{split}/images/{name}/{stem}"]
    writer = Writer(rng, root, [(pattern, "") for pattern in patterns])
    if rng.random() < 0.6:
        writer.lists_if_needed()
        return root
    header = [
        rng.choice(["path", "image_name", "File Name", "img"]),
        rng.choice(["label", "label_name", "Class", "target"]),
        rng.choice(["split", "subset", "Set", "partition", "usage"]),
    ]
    words = rng.choice([("train", "val"), ("Training", "TEST")])
    rows = [[writer.image(e), CLASSES[e.number], words[e.split]] for e in EXAMPLES]
    separator = rng.choice(",;\t")
    lines = [separator.join(row) for row in (header, *rng.sample(rows, len(rows)))]
    put(writer.root / "table.csv", as_saved(rng, rng.choice([[], ["My pets"]]) + lines))
    return writer.root / "table.csv"


def write_unlabelled(rng, root):
    patterns = ["{split}/{stem}", "{split}/{name}/{stem}", "photos/{stem}", "images/{split}/{stem}"]
    Writer(rng, root, [(pattern, "") for pattern in patterns]).lists_if_needed()
    return root


PAIRED = [
    ("{split}/images/{stem}", "{split}/masks/{stem}"),
    ("Images/{split}/{stem}", "Annotations/{split}/{stem}"),
    ("{split}/{stem}", "{split}/{stem}_mask"),
    ("{split}/{stem}", "{split}_labels/{stem}_L"),
    ("{split}/img/{name}/{stem}", "{split}/gt/{name}/{stem}"),
    ("{split}/{stem}", "masks/{stem}"),
    ("images/{stem}", "ground_truth/mask_{stem}"),
    ("JPEGImages/{stem}", "SegmentationClass/{stem}"),
]


def labelme(example):
    left, top, right, bottom = example.box
    shape = {"label": CLASSES[example.number], "shape_type": "rectangle"}
    return {"imageWidth": SIZE[0], "imageHeight": SIZE[1]} | {
        "shapes": [shape | {"points": [[right, bottom], [left, top]]}]
    }


def write_masks(rng, root):
    writer = Writer(rng, root, PAIRED)
    writer.lists_if_needed("Segmentation")
    form, names = rng.choice(["grey", "palette", "colour", "labelme"]), ["background", *CLASSES]
    for example in EXAMPLES:
        values = example.region * (1 + example.number)
        mask = Image.fromarray(COLOURS[values] if form == "colour" else values)
        if form == "palette":
            mask.putpalette(COLOURS.tobytes())
        if form == "labelme":  # Its shapes include their last row and column.
            drawn = example._replace(box=tuple(np.subtract(example.box, (0, 0, 1, 1)).tolist()))
            put(
                (writer.root / writer.image(example)).with_suffix(".json"),
                json.dumps(labelme(drawn)),
            )
        else:
            put(writer.label(example, "png"), mask)
    if form == "colour":
        file, header, line = rng.choice(
            [
                ("class_dict.csv", ["name,r,g,b"], "{n},{r},{g},{b}"),
                ("labelmap.txt", ["# label:color_rgb:parts:actions"], "{n}:{r},{g},{b}::"),
                ("label_colors.txt", [], "{r} {g} {b}\t{n}"),
                ("classes.csv", ["value;class;colour"], "7;{n};#{r:02x}{g:02X}{b:02x}"),
                ("Colours.csv", ["My colours", "id,name,blue,green,red"], "1,{n},{b},{g},{r}"),
            ]
        )
        lines = [
            line.format(n=n, r=r, g=g, b=b) for n, (r, g, b) in zip(names, COLOURS, strict=True)
        ]
        put(writer.root / file, as_saved(rng, header + lines))
    elif form != "labelme":
        put(writer.root / rng.choice(["classes.txt", "class_names.txt"]), as_saved(rng, names))
    return root


def write_pages(rng, root):
    writer = Writer(rng, root, PAIRED)
    writer.lists_if_needed("Segmentation")
    for example in EXAMPLES:
        put(writer.label(example, "png"), example.region * np.uint8(rng.choice([1, 255])))
    return root


def voc(example):
    left, top, right, bottom = example.box
    box = f"<xmin>{left + 1}</xmin><ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
    name = f"<name>{CLASSES[example.number]}</name>"
    return f"<annotation><object>{name}<bndbox>{box}</bndbox></object></annotation>"


def yolo(example, form="box"):
    left, top, right, bottom = np.divide(example.box, SIZE * 2)
    box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    values = {
        "box": box,
        "keypoints": [*box, *box[:2], 2, 0, 0, 0],
        "outline": [left, top, right, top, right, bottom, left, bottom],
    }
    return " ".join(map(str, [example.number, *values[form]]))


def coco(examples, file_name):
    return {
        "categories": [{"id": 5 + number, "name": name} for number, name in enumerate(CLASSES)],
        "images": [{"id": e.stem, "file_name": file_name(e)} for e in examples],
        "annotations": [
            {"image_id": e.stem, "category_id": 5 + e.number, "bbox": [*e.box[:2], 8, 4]}
            for e in examples
        ],
    }


def write_boxes(rng, root):
    patterns = [
        ("{split}/images/{stem}", "{split}/labels/{stem}"),
        ("images/{split}/{stem}", "labels/{split}/{stem}"),
        ("{split}/{stem}", "{split}/{stem}"),
        ("{split}/{name}/{stem}", "Annotations/{split}/{name}/{stem}"),
        ("obj_train_data/{stem}", "obj_train_data/{stem}"),
        ("JPEGImages/{stem}", "Annotations/{stem}"),
    ]
    writer, form = Writer(rng, root, patterns), rng.choice(["voc", "yolo", "labelme", "coco"])
    if form == "coco" and rng.random() < 0.7:
        spell = rng.choice([writer.image, lambda e: f"{e.stem}.{writer.ending}"])
        for split, name in enumerate(("train", "val")):
            content = coco([e for e in EXAMPLES if e.split == split], spell)
            put(writer.root / f"annotations/instances_{name}.json", json.dumps(content))
        return root
    writer.lists_if_needed()
    if form == "coco":
        put(writer.root / "result.json", json.dumps(coco(EXAMPLES, writer.image)))
        return root
    line = rng.choice(["box", "keypoints", "outline"])
    for example in EXAMPLES:
        if form == "yolo":
            put(writer.label(example, "txt"), as_saved(rng, [yolo(example, line)]))
        elif form == "voc":
            put(writer.label(example, rng.choice(["xml", "XML"])), voc(example))
        else:
            put(writer.label(example, "json"), json.dumps(labelme(example)))
    if form == "yolo":
        file = rng.choice(["data.yaml", "classes.txt", "obj.names"])
        put(writer.root / file, "names: [cat, dog]" if "yaml" in file else as_saved(rng, CLASSES))
    return root


WRITERS = {
    "classification": write_classes,
    "reconstruction": write_unlabelled,
    "segmentation": write_masks,
    "detection": write_boxes,
    "tampering": write_pages,
}


def expected(task):
    def label(example):
        name = CLASSES[example.number]
        return {
            "classification": name,
            "reconstruction": None,
            "segmentation": np.where(example.region, name, "background").tolist(),
            "detection": [(name, *example.box)],
            "tampering": (example.region > 0).tolist(),
        }[task]

    return sorted((e.split, e.pixels.tobytes(), label(e)) for e in EXAMPLES)


def opened(source, task="classification", **options):
    return open_dataset(DataOptions(source=str(source), **options), TASKS[task].list_splits)


def examples_in(dataset, task):
    """Each example's split, pixels and label, in the form of `expected`."""
    names = np.array(dataset.class_names)
    plain = {
        "classification": lambda label: names[label],
        "reconstruction": lambda label: None,
        "segmentation": lambda label: names[label].tolist(),
        "detection": lambda label: [
            (names[number], *box.round(3).tolist())
            for box, number in zip(label.boxes, label.classes, strict=True)
        ],
        "tampering": lambda label: label.tampered.tolist(),
    }[task]
    found = []
    for split, part in enumerate((dataset.train, dataset.eval)):
        for image, label in map(part.read, range(len(part))):
            found.append((split, image.tobytes(), plain(label)))
    return sorted(found, key=lambda example: example[:2])
