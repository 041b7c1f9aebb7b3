import collections
import unicodedata

import pytest

from gbgm_jax.data import open_dataset
from gbgm_jax.errors import InputError
from tests.helpers import small_config


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def opened(source, **values):
    return open_dataset(small_config(source, {f"data.{k}": v for k, v in values.items()}).data)


def names(source):
    return [source.name(index) for index in range(len(source))]


def labelled(source):
    return dict(zip(source.paths, source.labels.tolist(), strict=True))


@pytest.mark.parametrize("split", ["val", "valid", "Validation", "TEST"])
def test_classes_keep_their_training_numbers(tmp_path, split):
    touch(tmp_path, *(f"Train/{c}/1.jpg" for c in "abc"), f"{split}/a/1.jpg", f"{split}/c/1.jpg")
    assert opened(tmp_path).eval.labels.tolist() == [0, 2]
    touch(tmp_path, f"{split}/d/1.jpg")
    with pytest.raises(InputError, match="class 'd'"):
        opened(tmp_path)


def test_val_comes_before_test_unless_asked(tmp_path):
    touch(
        tmp_path / "wrapper",
        "train/a/1.jpg",
        "train/a/2.jpg",
        "train/b/1.jpg",
        "val/a/1.jpg",
        "test/b/1.jpg",
    )
    assert names(opened(tmp_path).eval) == ["val/a/1.jpg"]
    assert names(opened(tmp_path, eval_split="test").eval) == ["test/b/1.jpg"]
    assert names(opened(tmp_path, eval_split="holdout").eval)[0].startswith("train/a/")


def test_a_class_may_be_called_train(tmp_path):
    touch(tmp_path, *(f"{name}/{i}.jpg" for name in ("bus", "train") for i in range(3)))
    assert opened(tmp_path).class_names == ["bus", "train"]


def test_clutter_is_not_an_example(tmp_path):
    clutter = (".ipynb_checkpoints/a.jpg", ".DS_Store", "._a.jpg", "__MACOSX/a.jpg", "notes.txt")
    for folder in ("", "train/", "train/x/"):
        touch(tmp_path, *(folder + name for name in clutter))
    touch(tmp_path, "train/x/b.JPG", "train/y/deep/c.png", "val/x/d.jpeg")
    (tmp_path / "train/y/loop").symlink_to(tmp_path / "train/y")
    assert labelled(opened(tmp_path).train) == {"train/x/b.JPG": 0, "train/y/deep/c.png": 1}


def test_an_accent_is_the_same_class_however_it_is_stored(tmp_path):
    touch(tmp_path, "train/a/1.jpg", "train/é/1.jpg", unicodedata.normalize("NFD", "val/é/1.jpg"))
    assert opened(tmp_path).eval.labels.tolist() == [1]


def test_class_folders_alone_get_a_seeded_stratified_split(tmp_path):
    sizes = {"a": 50, "b": 10, "c": 2, "d": 1}
    touch(tmp_path, *(f"{name}/{i}.jpg" for name, size in sizes.items() for i in range(size)))
    dataset = opened(tmp_path)
    held = names(dataset.eval)
    assert collections.Counter(name[0] for name in held) == {"a": 10, "b": 2, "c": 1}
    assert len({*held, *names(dataset.train)}) == len(held) + len(dataset.train) == 63
    assert held == names(opened(tmp_path).eval) != names(opened(tmp_path, split_seed=1).eval)


@pytest.mark.parametrize("given", [False, True])
def test_tuning_never_touches_the_reported_images(tmp_path, given):
    touch(tmp_path, *(f"train/{name}/{i}.jpg" for name in "ab" for i in range(25)))
    touch(tmp_path, *["val/a/0.jpg"] * given)
    usual, tuning = opened(tmp_path), opened(tmp_path, tuning=True)
    assert sorted(names(tuning.train) + names(tuning.eval)) == sorted(names(usual.train))
    assert len(tuning.eval) == len(usual.train) // 5


def test_tiny_imagenet(tmp_path):
    touch(tmp_path, "train/n2/images/a.JPEG", "train/n1/images/b.JPEG", "train/n1/n1_boxes.txt")
    touch(tmp_path, "val/images/val_0.JPEG", "val/images/val_1.JPEG", "test/images/test_0.JPEG")
    annotations = "val_1.JPEG\tn1\t0\t0\t9\t9\nval_0.JPEG\tn2\t0\t0\t9\t9\n"
    (tmp_path / "val/val_annotations.txt").write_text(annotations)
    dataset = opened(tmp_path)
    assert dataset.class_names == ["n1", "n2"]
    assert labelled(dataset.eval) == {"val/images/val_0.JPEG": 1, "val/images/val_1.JPEG": 0}
    with pytest.raises(InputError, match="has no labels"):
        opened(tmp_path, eval_split="test")


@pytest.mark.parametrize("nesting", ["", "ILSVRC/Data/CLS-LOC"])
def test_imagenets_flat_validation_folder(tmp_path, nesting):
    touch(tmp_path / nesting, "train/n1/a.JPEG", "train/n2/b.JPEG", "val/v_1.JPEG", "val/v_2.JPEG")
    with pytest.raises(InputError, match=r"LOC_val_solution\.csv"):
        opened(tmp_path)
    table = "ImageId,PredictionString\nv_2,n1 1 2 3 4 n1 5 6 7 8 \nv_1,n2 1 2 3 4 \n"
    (tmp_path / "LOC_val_solution.csv").write_text(table)
    assert labelled(opened(tmp_path).eval) == {"val/v_1.JPEG": 1, "val/v_2.JPEG": 0}
    touch(tmp_path / nesting, "val/v_3.JPEG")
    with pytest.raises(InputError, match="no label for val/v_3"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["1.jpg"], "no class folders"),
        (["a/1.jpg", "a/2.jpg"], "one class"),
        (["a/1.jpg", "b/1.jpg"], "too few images"),
        (["trian/a/1.jpg", "val/a/1.jpg"], "no train/ folder"),
        (["train/a/1.jpg", "val/a/1.jpg", "valid/a/1.jpg"], "valid and val/ are both val"),
    ],
)
def test_unusable_folders(tmp_path, files, cause):
    touch(tmp_path, *files)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


CLEAN = "path,label,split\nx/1.jpg,cat,train\nx/2.jpg,dog,train\nx/3.jpg,dog,val\n"


@pytest.fixture
def table(tmp_path):
    def write(text, encoding="utf-8"):
        touch(tmp_path, *(f"x/{i}.jpg" for i in range(40)))
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return tmp_path / "labels.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        CLEAN.replace("path,label,split", '"File Name","Class","SPLIT"').replace(
            "val", "Validation"
        ),
        "\ufeff" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My images, 2024,,\n\n" + CLEAN,
        ",split,label,path\n0,val,dog,./x/3.jpg\n1,train,dog,x/2.jpg\n2,train,cat,x/1.jpg",
    ],
)
def test_a_table_as_people_save_it(table, text):
    dataset = opened(table(text))
    assert dataset.class_names == ["cat", "dog"]
    assert labelled(dataset.train) == {"x/1.jpg": 0, "x/2.jpg": 1}
    assert labelled(dataset.eval) == {"x/3.jpg": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.partition("\n")[2], "needs a header row"),
        (CLEAN + "x/4.jpg,,train", "line 5: the label is empty"),
        (CLEAN + "x/4.jpg,Cat,train", "'Cat' is also written 'cat'"),
        (CLEAN + "x/4.jpg,1,train\nx/5.jpg,1.0,train", "'1.0' is also written '1'"),
        (CLEAN + "x/4.jpg,cat\u200b,train", "is also written 'cat'"),
        (CLEAN + "x/4.jpg,cat,dog,train", "more cells than columns"),
        (CLEAN + "x/4.jpg,cat,later", "the split 'later'"),
        (CLEAN + "./x/1.jpg,cat,val", "listed twice"),
        (CLEAN + "gone.jpg,cat,val", "gone.jpg does not exist"),
        (
            "path,label,split,group\nx/1.jpg,a,train,p\nx/2.jpg,b,val,p",
            "group 'p' is in train and in val",
        ),
        ("path,label,Label\nx/1.jpg,a,b", "two columns named 'label'"),
    ],
)
def test_an_ambiguous_table_names_the_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        opened(table(text))


def test_other_encodings_and_oversized_tables_are_refused(table, monkeypatch):
    with pytest.raises(InputError, match="save it as 'CSV UTF-8'"):
        opened(table(CLEAN, "utf-16"))
    monkeypatch.setattr("gbgm_jax.files.MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        opened(table(CLEAN))


def test_a_drawn_split_keeps_groups_whole(table):
    rows = "".join(f"x/{i}.jpg,{'ab'[i // 20]},p{i // 4}\n" for i in range(40))
    dataset = opened(table("path,label,group\n" + rows))
    train, held = ({int(n[2:-4]) // 4 for n in names(s)} for s in (dataset.train, dataset.eval))
    assert not train & held
    assert sorted(group // 5 for group in held) == [0, 1]
