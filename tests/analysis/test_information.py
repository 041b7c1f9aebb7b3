import numpy as np
import pytest
from PIL import Image

from gbgm_jax import masks
from gbgm_jax.analysis.information import COLUMNS, entropy, similarity_score
from gbgm_jax.cli import main
from gbgm_jax.data import load_image
from gbgm_jax.files import read_csv
from gbgm_jax.streams import Stream
from gbgm_jax.train.trained import load_trained
from tests.helpers import noise


def pillow_entropy(image):
    return Image.fromarray(np.asarray(image)).convert("L").entropy()


def test_entropy_matches_pillow():
    for image in (noise(30, 40, 3), np.full((5, 5, 3), 7, np.uint8)):
        assert entropy(image) == pytest.approx(pillow_entropy(image), abs=1e-4)


def test_the_similarity_score_peaks_halfway():
    np.testing.assert_allclose(similarity_score(np.array([-1, 0.25, 0.5, 1])), [0, 0.5, 1, 0])


def test_analyze_matches_a_computation_by_hand(finished_run, folder, tmp_path, capsys):
    flags = [
        f"--workdir={finished_run}",
        f"--out={tmp_path}",
        "--config.model.maskanynet.ratio=0.5",
    ]
    assert main(["analyze", *flags, "--count=5", str(folder / "val")]) == 0
    assert "our reconstruction" in capsys.readouterr().out
    rows = read_csv(tmp_path / "analysis.csv")
    assert len(rows) == 5 * 4
    path, strategy, *numbers = rows[4 * 3 + 2]
    image = load_image(path)
    keep, reused = masks.reuse(Stream.MASKS.key(0, 3), image, strategy=strategy, ratio=0.5)
    network = load_trained(finished_run)
    inputs = network.task.normalisation(np.stack([image, reused]))
    first, second = network.task.model.apply(network.variables, inputs, method="features")
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    original, masked, reuse = map(pillow_entropy, (image, masks.apply(image, keep), reused))
    s = 1 - abs(cosine - 0.5) / 0.5
    expected = [original, masked, reuse, reuse - masked, cosine, s, (reuse - masked + s) / 2]
    assert len(numbers) == len(COLUMNS)
    np.testing.assert_allclose(np.array(numbers, float), expected, atol=1e-4)
