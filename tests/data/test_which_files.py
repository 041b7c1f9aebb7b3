"""Folders that used to be misread in silence, or refused though they are ordinary."""

import json

import numpy as np
import pytest
from PIL import Image

from gbgm_jax.cli import main
from gbgm_jax.errors import InputError
from tests.data.layouts import COLOURS, EXAMPLES, coco, labelme, opened, put, voc, yolo
from tests.helpers import noise

FIRST = EXAMPLES[0]


def pictures(root, *names):
    for seed, name in enumerate(names):
        put(root / name, noise(8, 16, 3, seed=seed))


def classes_in(*folders, classes=("cats", "dogs"), count=3):
    return [f"{f}/{c}/{i}.png" for f in folders for c in classes for i in range(count)]


def names(source):
    return [source.name(index) for index in range(len(source))]


@pytest.mark.parametrize(
    "splits", [("training_set", "test_set"), ("train", "eval"), ("train", "val_set")]
)
def test_splits_under_other_names(tmp_path, splits):
    pictures(tmp_path, *classes_in(*splits))
    dataset = opened(tmp_path)
    assert (dataset.class_names, dataset.drawn_split) == (["cats", "dogs"], False)
    assert names(dataset.eval) == classes_in(splits[1])
    assert "as class folders: 6 training images, 6 from" in dataset.summary


@pytest.mark.parametrize(
    "classes", [("bullet_train", "test_tube"), ("bus", "car", "train"), ("mask", "no_mask")]
)
def test_classes_that_only_mention_a_split(tmp_path, classes):
    pictures(tmp_path, *classes_in(".", classes=classes))
    assert opened(tmp_path).class_names == list(classes)


def test_buses_and_trains_by_day_and_night(tmp_path):
    pictures(tmp_path, *classes_in("bus", "train", classes=("day", "night")))
    with pytest.raises(InputError, match=r"bus is in no split.*split_folders=false.*exclude=bus"):
        opened(tmp_path)
    assert opened(tmp_path, split_folders=False).class_names == ["bus", "train"]
    assert opened(tmp_path, exclude="bus/").class_names == ["day", "night"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (classes_in("train", "val", "extra"), "extra is in no split"),
        (classes_in("train", "val", "test_hard"), "test_hard is in no split"),
        ([*classes_in("."), "test/1.png"], "test is a split, but there is no train/"),
        (classes_in("site_a/train", "site_a/val", "site_b/train"), "either site_a or cats"),
        (classes_in("train", classes=("train", "val")), "splits inside a split"),
        (classes_in(".", classes=("images", "masks")), "holds images with masks"),
        (classes_in("flu", "well", classes=("images", "masks")), "such as flu/masks/0.png"),
        ([*classes_in("."), "cats/1_mask.png"], "such as cats/1_mask.png"),
    ],
)
def test_a_folder_with_two_readings_is_named(tmp_path, files, cause):
    pictures(tmp_path, *files)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("birds/1.dcm", "", "birds holds images in a format that is not read"),
        ("train_test_split.txt", "1 0\n2 1", "seems to split the images"),
        (
            "meta.csv",
            "path,label,group\ncats/0.png,cats,p",
            "meta.csv has labels, splits or groups",
        ),
        ("fixed.csv", "path,label\ncats/0.png,a\ncats/1.png,b", "fixed.csv has labels"),
        ("val.txt", "cats/0.png\ncats/9.png", "val.txt lists cats/9.png on line 2"),
        ("val.txt", "\n", "val.txt is empty"),
        ("val.txt", "0.png", "could be cats/0.png or dogs/0.png"),
    ],
)
def test_a_file_that_could_change_the_result_is_named(tmp_path, file, text, cause):
    pictures(tmp_path, *classes_in("."))
    put(tmp_path / file, text)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)
    assert opened(tmp_path, exclude=file).class_names == ["cats", "dogs"]


def test_what_is_left_out_is_said(tmp_path):
    pictures(tmp_path, *classes_in("train", "val", "test"), "cover.png", "unsorted/1.png")
    put(tmp_path / "train/cats/scan.dcm", "")
    for name in ("run.json", "config.json", "preview.png"):
        put(tmp_path / "runs/first" / name, "")
    assert opened(tmp_path).summary.splitlines()[1] == (
        "  left out the test split (6 images); skipped runs/first; left out 2 images with no label "
        "(such as cover.png); left out 1 other file (train/cats/scan.dcm)"
    )
    with pytest.raises(InputError, match=r"data\.exclude names tset"):
        opened(tmp_path, exclude="tset")


def test_a_link_to_a_missing_folder_is_named(tmp_path):
    pictures(tmp_path, *classes_in("train"))
    (tmp_path / "val").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="val is a link to something that does not exist"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("title", "words"),
    [(title, ("train", "val")) for title in ("subset", "set", "partition", "phase")]
    + [("is_valid", ("False", "True")), ("is_train", ("1", "0"))],
)
def test_a_split_column_under_another_name(tmp_path, title, words):
    pictures(tmp_path / "images", *(f"{i}.png" for i in range(6)))
    rows = [f"{i}.png,{'ab'[i % 2]},{words[i >= 4]}" for i in range(6)]
    put(tmp_path / "t.csv", "\n".join([f"image_name,label_name,{title}", *rows]))
    assert names(opened(tmp_path / "t.csv").eval) == ["images/4.png", "images/5.png"]


@pytest.mark.parametrize("notes", [{20: '"5 inch'}, {20: '"5 inch', 60: 'about 6"'}])
def test_a_quote_that_hides_rows_is_named(tmp_path, notes):
    pictures(tmp_path, *(f"{i}.png" for i in range(1, 101)))

    def write(notes):
        rows = [f"{i}.png,{'ab'[i % 2]},{notes.get(i, '')}" for i in range(1, 101)]
        put(tmp_path / "t.csv", "\n".join(["path,label,note", *rows]))
        return tmp_path / "t.csv"

    with pytest.raises(InputError, match="line 21: a quote is not closed"):
        opened(write(notes))
    assert len(opened(write({20: '"two\nlines, quoted"'})).train) == 80


def test_check_says_what_a_folder_is(tmp_path, capsys):
    for example in EXAMPLES:
        put(tmp_path / f"images/{example.stem}.png", example.pixels)
        put(tmp_path / f"masks/{example.stem}.png", example.region)
    assert main(["check", str(tmp_path)]) == 0
    said = "holds images with masks, which the segmentation task reads: --config=finetune_deeplab"
    assert said in capsys.readouterr().out


def write_yolo(root, images="{}/images", labels="{}/labels", form="box", splits=("train", "val")):
    for example in EXAMPLES:
        split = splits[example.split]
        put(root / images.format(split) / f"{example.stem}.png", example.pixels)
        put(root / labels.format(split) / f"{example.stem}.txt", yolo(example, form))


def boxes(dataset):
    """The class and the box of each image, by its stem."""
    found = {}
    for source in (dataset.train, dataset.eval):
        for index, name in enumerate(names(source)):
            objects = source.read(index)[1]
            label = dataset.class_names[objects.classes[0]]
            found[name.rpartition("/")[2][:4]] = (label, *objects.boxes[0].round(3).tolist())
    return found


BOXES = {e.stem: (("cat", "dog")[e.number], *e.box) for e in EXAMPLES}


@pytest.mark.parametrize("source", ["", "pets.yaml"])
@pytest.mark.parametrize("start", ["", "./", "../", "/home/someone/pets/"])
def test_the_lists_that_a_yaml_file_names_are_the_splits(tmp_path, source, start):
    write_yolo(tmp_path, "images", "labels")
    put(tmp_path / "a.txt", "".join(f"{start}images/pic{i}.png\n" for i in (0, 1, 4)))
    put(tmp_path / "b.txt", "".join(f"{start}images/pic{i}.png\n" for i in (2, 3, 5)))
    put(tmp_path / "pets.yaml", f"train: {start}a.txt\nval: [{start}b.txt]\nnames: [cat, dog]")
    dataset = opened(tmp_path / source, "detection")
    assert names(dataset.eval) == [f"images/pic{i}.png" for i in (2, 3, 5)]
    assert boxes(dataset) == BOXES


def test_a_yaml_file_that_scores_the_training_images_gets_a_drawn_split(tmp_path):
    write_yolo(tmp_path / "pets", "images", "labels")
    put(tmp_path / "configs/p.yaml", "path: ../pets\ntrain: images\nval: images\nnames: [cat, dog]")
    dataset = opened(tmp_path / "configs/p.yaml", "detection")
    assert (dataset.drawn_split, boxes(dataset)) == (True, BOXES)


def test_keypoints_with_no_visibility_need_a_word(tmp_path):
    write_yolo(tmp_path)
    put(tmp_path / "classes.txt", "cat\ndog")
    for path in tmp_path.glob("*/labels/*.txt"):
        cells = path.read_text().split()
        path.write_text(" ".join([*cells, *cells[1:3], *cells[1:3]]))
    with pytest.raises(InputError, match=r"data\.labels=yolo_keypoints or yolo_outlines"):
        opened(tmp_path, "detection")
    assert boxes(opened(tmp_path, "detection", labels="yolo_keypoints")) == BOXES
    put(tmp_path / "data.yaml", "kpt_shape: [2, 2]\nnames: [cat, dog]")
    assert boxes(opened(tmp_path, "detection")) == BOXES


@pytest.mark.parametrize("form", ["box", "keypoints"])
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"train/labels/pic0.xml": voc(EXAMPLES[1])},
        {"train/labels/other.xml": voc(FIRST)},
        {"a.yaml": "path: ../coco\ntrain: train2017.txt\nnames: [bus, car]"},
        {"args.yaml": "epochs: 3"},
        {"val/classes.txt": "dog\ncat"}
        | {f"val/labels/{e.stem}.txt": e._replace(number=1 - e.number) for e in EXAMPLES[4:]},
    ],
    ids=["plain", "xml", "orphan", "other set", "settings", "other order"],
)
def test_yolo_labels_keep_their_own_names(tmp_path, more, form):
    write_yolo(tmp_path, form=form)
    put(tmp_path / "classes.txt", "cat\ndog")
    for name, content in more.items():
        put(tmp_path / name, content if isinstance(content, str) else yolo(content, form))
    assert boxes(opened(tmp_path, "detection")) == BOXES


def test_two_whole_label_formats_need_a_choice(tmp_path):
    write_yolo(tmp_path)
    for example in EXAMPLES:
        put(tmp_path / ("train", "val")[example.split] / f"labels/{example.stem}.xml", voc(example))
    with pytest.raises(InputError, match=r"data\.labels=voc or yolo"):
        opened(tmp_path, "detection")
    assert boxes(opened(tmp_path, "detection", labels="voc")) == BOXES


def test_cvats_yolo_export(tmp_path):
    write_yolo(tmp_path, "obj_train_data", "obj_train_data")
    put(tmp_path / "obj.names", "cat\ndog\n")
    put(tmp_path / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names")
    put(tmp_path / "train.txt", "".join(f"data/obj_train_data/{e.stem}.png\n" for e in EXAMPLES))
    assert boxes(opened(tmp_path, "detection")) == BOXES


def test_labelled_images_in_images_and_beside_it(tmp_path):
    write_yolo(tmp_path, "{}", "{}", splits=("images", "."))
    put(tmp_path / "classes.txt", "cat\ndog")
    assert boxes(opened(tmp_path, "detection")) == BOXES


@pytest.mark.parametrize("source", ["", "annotations.json"])
def test_a_coco_file_beside_jpegimages(tmp_path, source):
    for example in EXAMPLES:
        for folder in ("JPEGImages", "Visualization"):
            put(tmp_path / folder / f"{example.stem}.png", example.pixels)
    content = coco(EXAMPLES, lambda example: f"JPEGImages\\{example.stem}.png")
    put(tmp_path / "annotations.json", json.dumps(content))
    assert boxes(opened(tmp_path / source, "detection")) == BOXES


def test_xml_that_declares_gb2312(tmp_path):
    for example in EXAMPLES:
        put(tmp_path / f"{example.stem}.png", example.pixels)
        text = '<?xml version="1.0" encoding="GB2312"?>' + voc(example).replace("cat", "猫")
        (tmp_path / f"{example.stem}.xml").write_bytes(text.encode("gb2312"))
    assert opened(tmp_path, "detection").class_names == ["dog", "猫"]


@pytest.mark.parametrize("task", ["detection", "segmentation"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [({"label": "Cat"}, "'Cat'"), ({"shape_type": "line"}, "pic2.json has a line for 'cat'")],
)
def test_no_labelme_shape_is_dropped_or_doubled(tmp_path, task, change, cause):
    for example in EXAMPLES:
        content = labelme(example)
        content["shapes"][0] |= change if example.stem == "pic2" else {}
        put(tmp_path / f"{example.stem}.png", example.pixels)
        put(tmp_path / f"{example.stem}.json", json.dumps(content))
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, task)


def write_masks(root, mask_of, images="{}/images", masks="{}/masks"):
    for example in EXAMPLES:
        split = ("train", "val")[example.split]
        put(root / images.format(split) / f"{example.stem}.png", example.pixels)
        put(root / masks.format(split) / f"{example.stem}.png", mask_of(example))


def assert_regions(dataset):
    labels = [s.read(i)[1] for s in (dataset.train, dataset.eval) for i in range(len(s))]
    np.testing.assert_array_equal(labels, [example.region for example in EXAMPLES])


def test_camvid(tmp_path):
    write_masks(tmp_path, lambda example: example.region, "{}", "{}annot")
    for split, name in enumerate(("train", "val")):
        files = [f"{e.stem}.png" for e in EXAMPLES if e.split == split]
        lines = (f"/SegNet/CamVid/{name}/{f} /SegNet/CamVid/{name}annot/{f}\n" for f in files)
        put(tmp_path / f"{name}.txt", "".join(lines))
    assert_regions(opened(tmp_path, "segmentation"))


def test_vocs_segmentation_classes_and_not_its_objects(tmp_path):
    year = tmp_path / "VOCdevkit/VOC2012"
    write_masks(year, lambda example: example.region, "JPEGImages", "SegmentationClass")
    write_masks(year, lambda example: 7 * example.region, "JPEGImages", "SegmentationObject")
    pictures(year, "JPEGImages/boxes_only.png")
    lists = {"train": "pic0 pic1 pic2 pic3", "val": "pic4 pic5", "trainval": "pic0 pic5"}
    for name, stems in lists.items():
        put(year / f"ImageSets/Segmentation/{name}.txt", stems.replace(" ", "\n"))
        put(year / f"ImageSets/Main/{name}.txt", "boxes_only")
    assert_regions(opened(tmp_path, "segmentation"))


@pytest.mark.parametrize(("usual", "odd"), [(255, 1), (1, 255)])
def test_one_mask_with_another_foreground_value(tmp_path, usual, odd):
    write_masks(tmp_path, lambda e: e.region * np.uint8(odd if e is FIRST else usual))
    assert_regions(opened(tmp_path, "segmentation"))


def with_palette(values, colours):
    mask = Image.fromarray(values)
    mask.putpalette(colours.tobytes())
    return mask


@pytest.mark.parametrize(
    ("usual", "odd", "cause"),
    [
        (lambda r: r * 255, lambda r: r * 7, "pic3.png holds .0, 7., but most masks"),
        (lambda r: COLOURS[r], lambda r: COLOURS[r], "name each colour in a classes.csv"),
        (
            lambda r: with_palette(r, COLOURS),
            lambda r: with_palette(1 - r, COLOURS[1::-1]),
            "pic3.png has another palette than",
        ),
    ],
)
def test_a_mask_that_disagrees_is_named(tmp_path, usual, odd, cause):
    write_masks(tmp_path, lambda e: (odd if e.stem == "pic3" else usual)(e.region))
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, "segmentation")


def test_a_table_of_colours_reads_any_palette_and_names_a_strange_colour(tmp_path):
    def renumbered(example):
        if example.number:
            return with_palette(1 - example.region, COLOURS[1::-1])
        return with_palette(example.region, COLOURS)

    write_masks(tmp_path, renumbered)
    put(tmp_path / "classes.csv", "ground,0,0,0\ntraffic light,200,10,10\nVoid,9,9,9")
    dataset = opened(tmp_path, "segmentation")
    assert dataset.class_names == ["ground", "traffic light"]
    assert_regions(dataset)
    put(tmp_path / "val/masks/pic4.png", np.full((8, 16, 3), 9, np.uint8))
    assert (dataset.eval.read(0)[1] == 255).all()
    put(tmp_path / "val/masks/pic4.png", COLOURS[2 * FIRST.region])
    with pytest.raises(InputError, match=r"pic4\.png has the colour #0a0ac8"):
        dataset.eval.read(0)
