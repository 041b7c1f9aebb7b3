"""Bad input gets one line that names the cause, before anything is compiled or written."""

import jax
import pytest

from gbgm_jax.cli import main
from tests.helpers import small_flags


@pytest.fixture
def refusal(capsys, caplog):
    def run(*flags):
        with jax.log_compiles():
            assert main([str(flag) for flag in flags]) == 1
        assert "Compiling" not in caplog.text
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("mask.gbgm.ratoi", 0.2, "did you mean 'mask.gbgm.ratio'"),
        ("mask.gbgm.ratio", 10, "ratio must be between 0 and 1"),
        ("mask.name", "gbmg", "unknown mask 'gbmg'"),
        ("mask.name", "no_such_module:mask", "cannot load no_such_module:mask"),
        ("mask.prob", 2, "mask.prob"),
        ("model.name", "alexnet", "unknown model 'alexnet'"),
        ("train.epochs", "many", "train.epochs must be a number"),
        ("train.steps", -1, "train.steps must not be negative"),
        ("train.learning_rate", "nan", "train.learning_rate"),
        ("train.accumulate", 3, "must be a multiple of 3"),
        ("train.devices", 9, "there are 4"),
        ("augment.flip", "maybe", "true or false"),
        ("data.source", "/no/such/folder", "does not exist"),
        ("data.image_size", 0, "data.image_size"),
        ("task", "dancing", "unknown task"),
    ],
)
def test_a_bad_flag(refusal, folder, tmp_path, key, value, cause):
    assert cause in refusal(*small_flags(folder, tmp_path / "run", {key: value}))
    assert not (tmp_path / "run").exists()


def test_a_mistyped_key_in_a_config_file(refusal, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from gbgm_jax.config import base_config\n"
        "def get_config():\n"
        "    config = base_config()\n"
        "    config.mask.gbgm.ratoi = 0.2\n"
        "    return config\n"
    )
    line = refusal(f"--config={path}")
    assert "line 4" in line
    assert "ratoi" in line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--config=quickstrat"], "did you mean 'quickstart'"),
        (["--config=quickstart:1,2"], "too many"),
        (["--config=quickstart", "--epochs=3"], "unrecognized arguments"),
        (["train"], "pass --config"),
        (["trian"], "invalid choice"),
    ],
)
def test_a_bad_command(refusal, flags, cause):
    assert cause in refusal(*flags)


def test_another_programs_results_are_not_replaced(refusal, folder, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "config.json exists" in refusal(*small_flags(folder, tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]
