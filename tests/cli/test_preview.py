import sys

import numpy as np
import pytest
from PIL import Image

from gbgm_jax.analysis.demo import bundled_photo, demo_figure
from gbgm_jax.analysis.preview import preview_batch
from gbgm_jax.cli import main
from gbgm_jax.config import resolve
from tests.helpers import log_rows, noise, small_config, small_flags
from tests.train.test_randomness import inputs_of


def test_preview_shows_the_real_first_batch(folder):
    options = {"mask.name": "cutout", "augment.crop": "resized"}
    config = small_config(folder, options)
    data = resolve(config).data
    axes = preview_batch(config, 3, ["cutout"]).axes
    (start,) = [i for i, axis in enumerate(axes) if axis.get_ylabel() == "training input"]
    shown = np.stack([axis.images[0].get_array() for axis in axes[start : start + 3]])
    inputs = inputs_of(folder, range(1), options)["image"][0, :3]
    np.testing.assert_allclose(shown, 255 * (inputs * data.std + data.mean), atol=0.51)


def test_preview_replaces_only_its_own_pictures(tmp_path, capsys):
    photo, out = tmp_path / "$a^$.png", tmp_path / "out.png"
    Image.fromarray(noise(50, 70, 3)).save(photo)
    original = photo.read_bytes()
    flags = ["preview", str(photo), "--methods=cutout", "--config.data.image_size=32"]
    assert main([*flags, f"--out={out}"]) == 0
    assert main([*flags, f"--out={out}"]) == 0
    assert main([*flags, f"--out={photo}"]) == 1
    assert "not drawn by gbgm" in capsys.readouterr().err
    assert photo.read_bytes() == original


def test_a_users_own_mask_trains(folder, tmp_path, monkeypatch):
    (tmp_path / "my_masks.py").write_text(
        "import jax.numpy as jnp\n"
        "def top_quarter(key, images):\n"
        "    return jnp.ones(images.shape[:-1], bool).at[..., :4, :].set(False)\n"
    )
    monkeypatch.chdir(tmp_path)
    options = {"mask.name": "my_masks:top_quarter", "mask.prob": 1, "model.name": "two_layers"}
    assert main(small_flags(folder, tmp_path / "run", options)) == 0
    assert {row["train/masked_fraction"] for row in log_rows(tmp_path / "run")} == {0.25}
    (tmp_path / "my_masks.py").unlink()
    monkeypatch.delitem(sys.modules, "my_masks")
    assert main(["eval", f"--workdir={tmp_path / 'run'}"]) == 0  # Scoring imports nothing.


def test_the_demo_shows_a_real_photo_and_says_what_to_try_next(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    assert "gbgm compare" in capsys.readouterr().out and (tmp_path / "demo.png").exists()
    photo, _, masked, _, first, second = (
        np.asarray(axis.images[0].get_array()) for axis in demo_figure(bundled_photo()).axes
    )
    assert (masked != photo).any(-1).mean() == pytest.approx(38 / 196, abs=0.001)
    hidden = (first != photo).any(-1)
    rows, cols = np.flatnonzero(hidden.any(1)), np.flatnonzero(hidden.any(0))
    np.testing.assert_array_equal(second[::2, ::2], photo[np.ix_(rows, cols)])
    assert main(["demo", "missing.jpg"]) == main(["demo", "--config.seed=1"]) == 1
