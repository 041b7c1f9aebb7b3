import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.data.loader import stack
from gbgm_jax.models.heads.detectors.boxes import from_centres, generalised_iou, suppress
from gbgm_jax.tasks.detection import detr_loss, scores
from gbgm_jax.tasks.detection.yolo_loss import assign, yolo_loss
from tests.tasks import detection_reference as reference

POINTS = 8 * (np.indices((10, 10), np.float32).reshape(2, -1).T + 0.5)
STRIDES = np.full((100, 1), 8, np.float32)


def around(points, rng, low, high):
    reach = rng.uniform(low, high, (len(points), 4))
    return np.hstack([points - reach[:, :2], points + reach[:, 2:]]).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [0, 5])
def test_yolos_assignment_and_loss_match_the_reference(seed, count):
    rng = np.random.default_rng(seed)
    outputs = {
        "logits": rng.normal(size=(100, 3)).astype(np.float32),
        "boxes": around(POINTS, rng, 8, 20),
        "bins": rng.normal(size=(100, 4, 16)).astype(np.float32),
    }
    boxes = around(rng.uniform(20, 60, (7, 2)), rng, 3, 25)
    classes = np.where(np.arange(7) < count, rng.integers(3, size=7), -1)
    truth, predictions = (boxes[:count], classes[:count]), (outputs["logits"], outputs["boxes"])
    expected = reference.assign(*predictions, POINTS, *truth)
    owners, targets = jax.jit(assign)(*predictions, POINTS, boxes, classes, 16)
    assert len(expected) >= 4 * count
    assert {c: owners[c] for c in np.flatnonzero(targets)} == {c: e[0] for c, e in expected.items()}
    terms, weight = jax.jit(yolo_loss)(outputs, POINTS, STRIDES, boxes, classes)
    np.testing.assert_allclose(
        (sum(terms.values()), weight),
        reference.loss(outputs, POINTS, STRIDES, *truth),
        rtol=1e-4,
    )


@pytest.mark.parametrize("reach", [4, 60])
def test_a_box_that_holds_no_cells_centre_gets_positives(reach):
    rng = np.random.default_rng(0)
    corners = 8 * rng.integers(1, 8, (200, 2)) + 4 + rng.uniform(0.1, 3, (200, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.5, 4.5, (200, 2))]).astype(np.float32)
    assert not ((boxes[:, None, :2] < POINTS) & (boxes[:, None, 2:] > POINTS)).all(-1).any()
    guesses = np.full((100, 1), -6.0), np.hstack([POINTS - reach, POINTS + reach])

    def targets(box):
        return assign(*guesses, POINTS, box[None], np.zeros(1, int), 16)[1]

    assert (np.count_nonzero(jax.jit(jax.vmap(targets))(boxes), axis=1) == 4).all()


def test_suppression_matches_the_reference():
    rng = np.random.default_rng(0)
    boxes, chances = around(rng.uniform(0, 30, (200, 2)), rng, 8, 12), rng.random(200)
    classes = rng.integers(2, size=200)
    expected = reference.suppress(boxes, chances, classes, 0.5)
    kept, found = jax.jit(suppress, static_argnums=4)(boxes, chances, classes, 0.5, 100)
    assert 10 < len(expected) < 100
    assert kept[found > 0].tolist() == expected


@pytest.mark.parametrize(("count", "queries"), [(0, 9), (4, 9), (6, 3)])
def test_matching_finds_the_cheapest_pairs_among_padding(count, queries):
    rng = np.random.default_rng(count)
    predicted, boxes = rng.uniform(0.2, 0.6, (queries, 4)), rng.uniform(0.2, 0.6, (8, 4))
    classes = np.where(np.arange(8) < count, 0, -1)
    owners = jax.jit(detr_loss.match)(np.zeros((queries, 1)), predicted, boxes, classes)
    pairs = predicted[:, None], boxes[:count]
    costs = 5 * np.abs(np.subtract(*pairs)).sum(-1) - 2 * generalised_iou(*map(from_centres, pairs))
    expected, (rows, columns) = np.full(queries, -1), linear_sum_assignment(costs)
    expected[rows] = columns
    np.testing.assert_array_equal(owners, expected)
    lost = jax.jit(detr_loss.match)(np.zeros((queries, 1)), np.nan * predicted, boxes, classes)
    assert lost.shape == (queries,)


BOX, ELSEWHERE = (10, 10, 50, 50), (60, 60, 90, 90)


def scored(*images):
    """Each image is its true rows, and its detections of class 0 as boxes with scores."""
    rows = []
    for truth, found in images:
        table = np.zeros((200, 5), np.float32)
        table[: len(found)] = np.reshape(found, (-1, 5))
        detections = {"boxes": table[:, :4], "scores": table[:, 4], "classes": np.zeros(200, int)}
        rows.append(scores.padded_truth(Objects.of(truth), 150) | detections)
    by_class = scores.class_scores(scores.per_image(stack(rows), 2))
    assert np.isnan(by_class["map50"][1])
    return [by_class[name][0] for name in scores.SCORES]


HIT = ([(*BOX, 0, Kind.PLAIN)], [(*BOX, 0.5)])


@pytest.mark.parametrize("kind", [Kind.CROWD, Kind.DIFFICULT])
@pytest.mark.parametrize("found", [[], [(*ELSEWHERE, 0.9)]])
def test_a_crowd_or_difficult_box_is_neither_a_hit_nor_an_error(kind, found):
    assert scored(HIT, ([(*ELSEWHERE, 0, kind)], found)) == pytest.approx([1] * 4)


def test_only_a_crowd_excuses_a_small_box_inside_it():
    inside = [(62, 62, 70, 70, 0.9)]
    assert scored(HIT, ([(*ELSEWHERE, 0, Kind.CROWD)], inside))[0] == pytest.approx(1)
    assert scored(HIT, ([(*ELSEWHERE, 0, Kind.DIFFICULT)], inside))[0] == pytest.approx(0.5)


def test_a_box_on_an_empty_image_is_false_and_no_boxes_score_zero():
    assert scored(HIT, ([], [(*BOX, 0.9)])) == pytest.approx([0.5, 0.5, 0.5, 1])
    assert scored((HIT[0], [])) == [0] * 4


def test_a_loose_box_counts_only_at_low_thresholds_and_a_full_image_counts_whole():
    assert scored((HIT[0], [(10, 10, 50, 39, 0.5)]))[:2] == pytest.approx([1, 0.5])
    many = [(10 * i, 0, 10 * i + 8, 8) for i in range(150)]
    assert scored(([(*b, 0, 0) for b in many], [(*b, 0.5) for b in many])) == pytest.approx([1] * 4)
