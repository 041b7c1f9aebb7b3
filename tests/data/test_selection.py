import pytest

from gbgm_jax.config import read
from gbgm_jax.data import open_dataset
from gbgm_jax.data.evaluation import open_evaluation
from gbgm_jax.errors import InputError
from gbgm_jax.tasks import TASKS
from tests.helpers import small_config, small_dataset, write_classes


def test_a_seed_chooses_the_classes():
    def chosen(seed):
        config = small_config("sample", {"data.class_limit": 3, "data.split_seed": seed})
        return open_dataset(config.data, TASKS["reconstruction"].list_splits).class_names

    assert chosen(0) == chosen(0) != chosen(1)
    assert len(chosen(0)) == 3


def test_a_list_chooses_the_classes_of_every_split(folder, tmp_path):
    (tmp_path / "list.txt").write_text("\ufeffc\tthe third\r\n\r\n a \r\n")
    data = read(small_config(folder, {"data.class_list": str(tmp_path / "list.txt")})).data
    dataset = open_dataset(data)
    assert dataset.class_names == ["a", "c"]
    for source in (dataset.eval, open_evaluation(data, ["a", "c"], by_name=True)[0]):
        assert [source.read(i)[1] for i in range(len(source))] == [0] * 13 + [1] * 12
    (tmp_path / "list.txt").write_text("a\nz\n")
    with pytest.raises(InputError, match=r"line 2.*'z'"):
        open_dataset(data)


def test_an_mae_needs_no_classes(tmp_path):
    write_classes(tmp_path, {"photos": 10})
    for source in (tmp_path, tmp_path / "photos"):
        dataset = small_dataset(source, "reconstruction", {"data.class_limit": 100})
        assert (len(dataset.train), len(dataset.eval)) == (8, 2)
