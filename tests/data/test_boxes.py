from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.errors import InputError
from gbgm_jax.tasks.detection.mosaic import Framing
from tests.helpers import small_dataset, write_coco

SIZE, NAMES = (80, 40), ["cat", "dog"]
BOXES = {"a": [(8, 4, 40, 20, 1), (0, 0, 80, 40, 0)], "b": [], "c": [(20, 10, 30, 40, 0)]}


def opened(source, **options):
    overrides = {f"data.{key}": value for key, value in options.items()}
    return small_dataset(source, "detection", overrides)


def images_in(folder, names=BOXES):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", SIZE).save(folder / f"{name}.jpg")


def voc_text(rows, difficult=0, size=SIZE):
    objects = "".join(
        f"<object><name>{NAMES[n]}</name><difficult>{difficult}</difficult>"
        "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
        f"<bndbox><xmin>{a + 1}</xmin><ymin>{b + 1}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox>"
        "</object>"
        for a, b, c, d, n in rows
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{sides}{objects}</annotation>"


def yolo_text(rows):
    lines = ((n, (a + c) / 160, (b + d) / 80, (c - a) / 80, (d - b) / 40) for a, b, c, d, n in rows)
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def write_labels(folder, ending):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in BOXES.items():
        if rows or ending == "xml":
            (folder / f"{name}.{ending}").write_text(
                (voc_text if ending == "xml" else yolo_text)(rows)
            )


def as_coco(root, split):
    images_in(root / f"{split}2017")
    write_coco(root / "annotations" / f"instances_{split}2017.json", BOXES, NAMES, SIZE)
    (root / "annotations" / f"captions_{split}2017.json").write_text("{}")


def as_coco_in_splits(root, split):
    images_in(root / split)
    write_coco(root / split / "_annotations.coco.json", BOXES, NAMES, SIZE)


def as_voc(root, split):
    year = root / "VOCdevkit" / "VOC2007"
    images_in(year / "JPEGImages")
    write_labels(year / "Annotations", "xml")
    (year / "ImageSets" / "Main").mkdir(parents=True, exist_ok=True)
    (year / "ImageSets" / "Main" / f"{split}.txt").write_text("a\r\nb\r\n\r\nc")


def as_xml_beside(root, split):
    images_in(root / split)
    write_labels(root / split, "xml")


def as_yolo(root, split):
    images_in(root / "images" / f"{split}2017")
    write_labels(root / "labels" / f"{split}2017", "txt")
    (root / "data.yaml").write_text("names:\n  1: dog\n  0: cat\n")


def as_yolo_in_splits(root, split):
    images_in(root / split / "images")
    write_labels(root / split / "labels", "txt")
    (root / "classes.txt").write_text("cat\r\ndog\r\n")


def assert_boxes(source):
    assert len(source) == len(BOXES)
    for index, rows in enumerate(BOXES.values()):
        objects = source.read(index)[1]
        table = np.column_stack([objects.boxes, objects.classes])
        np.testing.assert_allclose(table, np.reshape(rows, (-1, 5)), atol=1e-4)


@pytest.mark.parametrize(
    "write", [as_coco, as_coco_in_splits, as_voc, as_xml_beside, as_yolo, as_yolo_in_splits]
)
def test_every_format_gives_the_same_boxes(write, tmp_path):
    for split in ("train", "val"):
        write(tmp_path, split)
    dataset = opened(tmp_path)
    assert (list(dataset.class_names), dataset.drawn_split) == (NAMES, False)
    assert_boxes(dataset.train)
    assert_boxes(dataset.eval)


def test_voc_trains_on_both_years_and_scores_the_first_test(tmp_path):
    for year, lists in {
        2007: {"trainval": "a", "test": "b\nc"},
        2012: {"trainval": "a\nc"},
    }.items():
        folder = tmp_path / f"VOC{year}"
        images_in(folder / "JPEGImages")
        write_labels(folder / "Annotations", "xml")
        (folder / "Annotations" / "c.xml").write_text(voc_text(BOXES["c"], difficult=1))
        (folder / "ImageSets" / "Main").mkdir(parents=True)
        for name, text in ({"test": "unlabelled", "val": "a"} | lists).items():
            (folder / "ImageSets" / "Main" / f"{name}.txt").write_text(text)
    dataset = opened(tmp_path)
    assert (len(dataset.train), len(dataset.eval)) == (3, 2)
    assert dataset.eval.name(1) == "VOC2007/JPEGImages/c.jpg"
    assert dataset.eval.read(1)[1].kinds.tolist() == [Kind.DIFFICULT]


@pytest.mark.parametrize(
    "line",
    [
        "1,0.3,0.3,0.4,0.4",
        "\ufeff1;0,3;0,3;0,4;0,4\r\n;;;;",
        "\n1.0\t0,3 0,3  .4 4e-1 ",
        "1, 0.3, 0.3, 0.4, 0.4",
        "1 0.1 0.1 0.5 0.1 0.5 0.5",
    ],
)
def test_yolo_lines_as_people_save_them(line, tmp_path):
    for split in ("train", "val"):
        as_yolo_in_splits(tmp_path, split)
    (tmp_path / "val/labels/a.txt").write_text(line + "\n0 .5 .5 1 1")
    assert_boxes(opened(tmp_path).eval)


@pytest.mark.parametrize(
    ("write", "file", "text", "cause"),
    [
        (as_yolo_in_splits, "val/labels/a.txt", "0 20 10 8 8", "line 1 has numbers outside 0 to 1"),
        (as_yolo_in_splits, "val/labels/a.txt", "\n2 .5 .5 .1 .1", "line 2 has the class 2"),
        (as_yolo_in_splits, "val/labels/a.txt", "0 .5 .5 .1", "has 4 numbers"),
        (as_yolo_in_splits, "val/labels/a.txt", "cat .5 .5 .1 .1", "only numbers"),
        (as_xml_beside, "val/a.xml", "<annotation>", "a.xml is not a VOC annotation"),
        (as_xml_beside, "val/a.xml", voc_text([(9, 9, 2, 20, 0)]), "a.xml has a box whose width"),
        (as_xml_beside, "val/a.xml", voc_text([(90, 9, 99, 20, 0)]), "a.jpg has a box that lies"),
        (as_xml_beside, "val/a.xml", voc_text([], size=(40, 80)), "a.jpg is 80x40, but"),
        (as_xml_beside, "val/a.xml", voc_text(BOXES["c"]).replace("cat", "Cat"), "'Cat'"),
        (as_coco, "annotations/instances_val2017.json", '{"images": []}', "is not a COCO file"),
    ],
)
def test_bad_labels_are_named(write, file, text, cause, tmp_path):
    for split in ("train", "val"):
        write(tmp_path, split)
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path).eval.read(0)


def test_two_coco_files_for_one_split_are_refused(tmp_path):
    for split in ("train", "val"):
        as_coco(tmp_path, split)
    write_coco(tmp_path / "annotations/val.json", BOXES, NAMES, SIZE)
    with pytest.raises(InputError, match="could both be the val split"):
        opened(tmp_path)


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
def test_boxes_agree_with_the_pixels_of_a_rotated_photo(turn, drawn_on, tmp_path):
    stored, exif = Image.new("RGB", SIZE), Image.Exif()
    stored.paste("white", (8, 4, 40, 20))
    exif[0x0112] = turn
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        stored.save(tmp_path / split / "a.png", exif=exif)
        (tmp_path / split / "a.xml").write_text(voc_text([(8, 4, 40, 20, 0)]))
    image = opened(tmp_path).eval.read(0)[0]
    if drawn_on == "upright":
        (tmp_path / "val/a.xml").write_text(voc_text([(*image.getbbox(), 0)], size=image.size))
    assert opened(tmp_path).eval.read(0)[1].boxes.tolist() == [list(image.getbbox())]


class Pets(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        parts = {"bbox": tfds.features.BBoxFeature(), "is_crowd": np.bool_}
        objects = tfds.features.Sequence(parts | {"label": tfds.features.ClassLabel(names=NAMES)})
        features = tfds.features.FeaturesDict({"image": tfds.features.Image(), "objects": objects})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, _):
        return {"train": self._generate_examples(), "validation": self._generate_examples()}

    def _generate_examples(self):
        images_in(self.data_path.parent / "images")
        box = {"bbox": tfds.features.BBox(0.1, 0.25, 0.5, 0.75), "label": 1, "is_crowd": True}
        yield 0, {"image": str(self.data_path.parent / "images" / "a.jpg"), "objects": [box]}


def test_tfds_objects(tmp_path):
    Pets(data_dir=tmp_path, file_format="array_record").download_and_prepare()
    dataset = opened("tfds:pets", tfds_dir=str(tmp_path))
    boxes, classes, kinds = dataset.eval.read(0)[1]
    np.testing.assert_allclose(boxes, [[20, 4, 60, 20]], atol=1e-4)
    assert (dataset.class_names[classes[0]], kinds[0]) == ("dog", Kind.CROWD)


@pytest.mark.parametrize(
    ("name", "training", "scored"),
    [
        ("coco", ["coco/2017/train"], "coco/2017/validation"),
        (
            "voc",
            [f"voc/{year}/{split}" for year in (2007, 2012) for split in ("train", "validation")],
            "voc/2007/test",
        ),
    ],
)
def test_tfds_sets_have_the_years_of_the_recipes(tmp_path, monkeypatch, name, training, scored):
    pets = Pets(data_dir=tmp_path, file_format="array_record")
    pets.download_and_prepare()

    def builder(full_name, data_dir):
        splits = dict.fromkeys(("train", "validation", "test"), pets.info.splits["train"])
        keys = ("features", "supervised_keys", "file_format", "data_dir")
        kept = {key: getattr(pets.info, key) for key in keys}
        return SimpleNamespace(info=SimpleNamespace(full_name=full_name, splits=splits, **kept))

    monkeypatch.setattr("gbgm_jax.data.layouts.tfds._builder", builder)
    dataset = opened(f"tfds:{name}")
    assert list(map(dataset.train.name, range(len(dataset.train)))) == [f"{s}/0" for s in training]
    assert dataset.eval.name(0) == f"{scored}/0"


@pytest.mark.parametrize("seed", range(8))
def test_a_mosaic_matches_pasting_pixel_by_pixel(seed):
    scenes = []
    for number in range(4):
        image = Image.new("RGB", (64, 32) if number % 2 else (48, 64), (10 + number, 0, 0))
        image.paste((10 + number, 255, 0), (8, 6, 40, 28))
        scenes.append((image, Objects.of([(8, 6, 40, 28, number, 0)])))
    pixels, windows, objects = Framing(64, (0, 0, 0))(scenes, np.random.default_rng(seed))
    x, y = windows[0, 2:]
    expected, boxes = np.zeros((64, 64, 3), np.uint8), {}
    for number, (image, _) in enumerate(scenes):
        left, top = x - image.width * (number % 2 == 0), y - image.height * (number < 2)
        for row, col in np.ndindex(image.height, image.width):
            if 0 <= top + row < 64 and 0 <= left + col < 64:
                expected[top + row, left + col] = image.getpixel((col, row))
        shown = (expected[..., 0] == 10 + number) & (expected[..., 1] == 255)
        if shown.sum() > 0.1 * 32 * 22:
            boxes[number] = list(Image.fromarray(shown).getbbox())
    np.testing.assert_array_equal(pixels, expected)
    assert dict(zip(objects.classes.tolist(), objects.boxes.tolist(), strict=True)) == boxes
    assert np.prod(windows[:, 2:] - windows[:, :2], 1).sum() == (expected[..., 0] > 0).sum()
