import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from gbgm_jax.errors import InputError
from gbgm_jax.tasks.segmentation.canvas import Canvas
from tests.helpers import noise, small_dataset


def stripes(values):
    return np.tile(np.repeat(np.uint8(values), 12 // len(values)), (8, 1))


def write_pairs(images, masks, mask, count=3, stem="a"):
    for folder in (images, masks):
        folder.mkdir(parents=True)
    for index in range(count):
        Image.fromarray(noise(8, 12, 3, seed=index)).save(images / f"{stem}{index}.jpg")
        mask.save(masks / f"{stem}{index}.png")


def flat(root, values):
    mask = values if isinstance(values, Image.Image) else Image.fromarray(stripes(values))
    write_pairs(root / "images", root / "masks", mask)
    return root


def opened(root, **data):
    options = {f"data.{key}": value for key, value in data.items()}
    return small_dataset(root, "segmentation", options)


def labels_of(source):
    return list(dict.fromkeys(source.read(0)[1][0].tolist()))


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}", "wrapper/{split}/{kind}"])
def test_splits_can_be_outside_or_inside(tmp_path, layout):
    for split, count in (("Train", 3), ("val", 2)):
        folders = (tmp_path / layout.format(split=split, kind=k) for k in ("images", "Masks"))
        write_pairs(*folders, Image.fromarray(stripes([0, 2, 255])), count)
    dataset = opened(tmp_path)
    assert (len(dataset.train), len(dataset.eval), dataset.class_names) == (3, 2, ["0", "1", "2"])
    assert labels_of(dataset.eval) == [0, 2, 255]


def test_ade20k_ignores_zero_and_counts_from_one(tmp_path):
    root = tmp_path / "ADEChallengeData2016"
    for split in ("training", "validation"):
        mask = Image.fromarray(stripes([0, 1, 150]))
        write_pairs(root / "images" / split, root / "annotations" / split, mask, stem="ADE_x_")
    rows = [f"{n}\t0.1\t5\t5\tthing {n}, synonym" for n in range(1, 151)]
    (root / "objectInfo150.txt").write_text("\n".join(["Idx\tRatio\tTrain\tVal\tName", *rows]))
    dataset = opened(tmp_path)
    assert labels_of(dataset.train) == [255, 0, 149]
    assert (len(dataset.class_names), dataset.class_names[149]) == (150, "thing 150")


@pytest.mark.parametrize("mode", ["L", "1", "RGB"])
def test_a_mask_of_0_and_255_is_binary(tmp_path, mode):
    dataset = opened(flat(tmp_path, Image.fromarray(stripes([0, 255])).convert(mode)))
    assert (labels_of(dataset.train), dataset.class_names) == ([0, 1], ["background", "foreground"])


def test_a_palette_keeps_its_indices_when_resized(tmp_path):
    mask = Image.fromarray(stripes([0, 1, 15, 255]))
    mask.putpalette(noise(768).tobytes())
    example = opened(flat(tmp_path, mask)).train.read(0)
    canvas = Canvas(21, 32, (0, 0, 0), scale=(0.5, 2))
    draws = [canvas(*example, np.random.default_rng(seed))["labels"] for seed in range(20)]
    assert np.unique(draws).tolist() == [0, 1, 15, 255]


def test_class_names_come_from_a_file_that_must_fit(tmp_path):
    (flat(tmp_path, [0, 1, 2]) / "classes.txt").write_text("\ufeffsky\r\n\r\nroad \r\ncar\r\n")
    assert opened(tmp_path).class_names == ["sky", "road", "car"]
    (tmp_path / "classes.txt").write_text("Classes\nsky\nroad\ncar\n")
    with pytest.raises(InputError, match="4 lines, but the masks have 3"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("mask", "form", "cause"),
    [
        (np.zeros((8, 11), np.uint8), "png", "is 11x8, but its image is 12x8"),
        (noise(8, 12, 3), "png", "is in colour"),
        (np.full((8, 12), 300, np.uint16), "png", "whole numbers up to 255"),
        (np.zeros((8, 12), np.uint8), "jpeg", "JPEG blurs labels"),
    ],
)
def test_a_bad_mask_is_named(tmp_path, mask, form, cause):
    Image.fromarray(mask).save(flat(tmp_path, [0, 1]) / "masks/a1.png", form)
    dataset = opened(tmp_path)
    with pytest.raises(InputError, match=rf"a1\.png.*{cause}"):
        [part.read(i) for part in (dataset.train, dataset.eval) for i in range(len(part))]


def test_smoothed_edges_are_not_taken_for_classes(tmp_path):
    with pytest.raises(InputError, match="smoothed edges"):
        opened(flat(tmp_path, [0, 31, 230, 255]))


def test_an_image_without_a_mask_is_named(tmp_path):
    (flat(tmp_path, [0, 1]) / "masks/a2.png").unlink()
    with pytest.raises(InputError, match=r"a2\.jpg has no mask"):
        opened(tmp_path)


class _Masked(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {name: tfds.features.Image() for name in ("image", "annotation")}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {"train": self._generate_examples(), "test": self._generate_examples()}

    def _generate_examples(self):
        yield 0, {"image": self.root / "images/a0.jpg", "annotation": self.root / "masks/a0.png"}


@pytest.mark.parametrize(
    ("name", "green", "options", "labels", "count"),
    [
        ("semantic", [0, 1, 9], {"ignore_zero": True}, [255, 0, 8], 9),
        ("scene_parse150", [0, 7, 3], {}, [0, 1, 9], 101),
    ],
)
def test_masks_through_tfds(tmp_path, name, green, options, labels, count):
    red = stripes([0, 1, 9])
    root = flat(tmp_path / "files", Image.fromarray(np.dstack([red, stripes(green), red])))
    kind = type("Built", (_Masked,), {"name": name, "root": root}, skip_registration=True)
    builder = kind(data_dir=tmp_path / "tfds", file_format="array_record")
    builder.download_and_prepare()
    dataset = opened(builder.data_dir, **options)
    assert (labels_of(dataset.eval), len(dataset.class_names)) == (labels, count)


CAMVID = [*range(12)]


def test_camvids_void_is_ignored_and_its_eleven_names_fit(tmp_path):
    mask = Image.fromarray(stripes(CAMVID))
    for split in ("train", "val"):
        write_pairs(tmp_path / split, tmp_path / f"{split}annot", mask, stem="0016E5_0")
    dataset = opened(tmp_path)
    assert labels_of(dataset.eval) == [*range(11), 255]
    assert (len(dataset.class_names), dataset.class_names[3]) == (11, "road")
    assert "pixels of 11 are ignored" in dataset.summary
    assert len(opened(tmp_path, ignore_value=255).class_names) == 12

    for names in ("abcdefghijk", [*"abcdefghijk", "Unlabelled"]):
        (tmp_path / "classes.txt").write_text("\n".join(names))
        dataset = opened(tmp_path)
        assert (dataset.class_names, labels_of(dataset.eval)[-2:]) == ([*names[:11]], [10, 255])


def test_a_value_that_has_no_name_is_named_or_ignored(tmp_path):
    (flat(tmp_path, [0, 1, 2, 3]) / "classes.txt").write_text("sky\nroad\ncar\n")
    with pytest.raises(InputError, match=r"a0\.png has the value 3.*ignore_value=3"):
        opened(tmp_path)
    assert labels_of(opened(tmp_path, ignore_value=3).train) == [0, 1, 2, 255]
    assert labels_of(opened(tmp_path, ignore_value=1).train) == [0, 255, 1, 2]


@pytest.mark.parametrize(
    "table",
    [
        "id,name\n0,void\n7,road\n26,traffic light\n24,road\n",
        "\ufeffMy classes;\r\n;\r\nName;ID\r\nVoid;0\r\nroad;7.0\r\n"
        "\r\nroad;24\r\ntraffic light;26\r\n",
        "0 unlabeled\n7 road\n24 road\n26 traffic light",
        "# id: name\n0: void #000000\n7: road #804080\n24: road #804081\n26: traffic light #faaa1e",
        '0,void,0,0,0\n7,"road",1,2,3\n24,road,4,5,6\n26,traffic light,7,8,9',
    ],
)
def test_a_table_of_ids_may_have_gaps(tmp_path, table):
    (flat(tmp_path, [26, 0, 7, 24]) / "classes.csv").write_text(table)
    dataset = opened(tmp_path)
    assert dataset.class_names == ["road", "traffic light"]
    assert dataset.train.read(0)[1][0, ::3].tolist() == [1, 255, 0, 0]


def test_a_quoted_name_in_a_table_of_ids_is_kept_whole(tmp_path):
    (flat(tmp_path, [3, 7]) / "classes.csv").write_text('3,"tree, oak"\n7,"tree, palm"\n')
    assert opened(tmp_path).class_names == ["tree, oak", "tree, palm"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("0,sky\n7,road\n", "has the value 9, which"),
        ("0,sky\n7,road\n7,car\n", "an id twice"),
        ("0,sky\n7,road\ncar\n9,bus\n", "line 3 needs an id and a name"),
        ("0,sky,0\n7,road,1\n9,car,2", "two numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, table, cause):
    (flat(tmp_path, [0, 7, 9]) / "classes.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


@pytest.mark.parametrize("folders", [("a/x", "b/y"), ("x", "x/truth v2"), ("y/scans", "y")])
def test_the_masks_can_have_a_path_of_their_own(tmp_path, folders):
    images, masks = (tmp_path / folder for folder in folders)
    for split, values in (("train", [0, 1]), ("val", [1, 0])):
        write_pairs(images / split, masks / split, Image.fromarray(stripes(values)))
    (masks / "classes.txt").write_text("sky\nroad")
    dataset = opened(images, masks=str(masks))
    assert (len(dataset.train), len(dataset.eval), dataset.class_names) == (3, 3, ["sky", "road"])
    assert (labels_of(dataset.train), labels_of(dataset.eval)) == ([0, 1], [1, 0])

    (masks / "val/a1.png").unlink()
    with pytest.raises(InputError, match=r"val/a1\.jpg has no mask"):
        opened(images, masks=str(masks))


def test_an_image_without_a_mask_can_be_skipped_or_empty(tmp_path):
    for split in ("train", "val"):
        flat(tmp_path / split, [255, 0])
    (tmp_path / "val/masks/a0.png").unlink()
    skipping, empty = (opened(tmp_path, unmasked=rule) for rule in ("skip", "empty"))
    assert (len(skipping.eval), len(empty.eval), labels_of(empty.eval)) == (2, 3, [0])
    assert "left out 1 image with no mask" in skipping.summary
    assert "gave 1 image an empty mask" in empty.summary
