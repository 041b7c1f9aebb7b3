import csv
from html.parser import HTMLParser

import numpy as np
import pytest

from gbgm_jax.cli import main
from gbgm_jax.config import resolve
from gbgm_jax.study.assessment import assessment_of
from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.precision import Stop
from gbgm_jax.study.summary import summarise
from gbgm_jax.tasks import Task
from tests.helpers import small_config, small_flags, write_classes
from tests.study.test_compare import rows


class Share(Task):
    def summarise(self, statistics):
        return {"top1": statistics["right"].mean()}


def summary_of(folder, right, units=None, **options):
    """`right` has `[seeds, images]` for each method."""
    outcomes = []
    for method, runs in right.items():
        for seed, run in enumerate(runs):
            found = assessment_of(
                Share(), {"right": run}, np.arange(len(run)) if units is None else units
            )
            outcomes.append(Outcome(method, seed, run.mean(), count=len(run), assessment=found))
    settings = resolve(small_config(folder, {f"study.{k}": v for k, v in options.items()}))
    return summarise(settings, outcomes, Stop(5))


def test_a_gain_on_one_lucky_group_is_no_gain(folder):
    before = np.tile(np.arange(200) % 2 == 0, (5, 1))
    right = {"none": before, "gbgm": before | (np.arange(200) < 40)}
    alone, grouped = (summary_of(folder, right, units) for units in (None, np.arange(200) // 40))
    gap = alone.findings[1].difference
    assert gap.for_images == pytest.approx(1.98 * np.sqrt(0.1 * 0.9 / 200), rel=0.15)
    assert (alone.findings[1].verdict, gap.limit) == ("better", "images")
    assert "more seeds would help little" in " ".join(alone.notes)
    assert grouped.findings[1].verdict == "no detectable difference"
    assert "5 whole groups" in " ".join(grouped.notes)


def test_equivalence_and_a_method_against_its_control(folder):
    before = np.tile(np.arange(2000) % 2 == 0, (5, 1))
    right = {"none": before, "gbgm": before, "random_blocks": before | (np.arange(2000) < 400)}
    summary = summary_of(folder, right)
    assert summary.headline == (
        "Against none, by top1: random_blocks (+10.00) is better; "
        "gbgm is equivalent within 0.5 points."
    )
    (control,) = summary.controls
    assert (control.method, control.against, control.verdict) == ("gbgm", "random_blocks", "worse")
    assert [one.difference.mean for one in summary.pairs] == pytest.approx([0, 0.1, 0.1])
    assert summary_of(folder, right, margin=0.01).findings[1].verdict == "no detectable difference"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_is_whole_and_names_stay_text_in_every_format(tmp_path):
    name, label = '=a|b <i>*c* $x^$ \\input{y} & 5%\n"z', "<script>猫$_$"
    write_classes(tmp_path / "images/train", {label: 8, "b": 8})
    write_classes(tmp_path / "images/val", {label: 5, "b": 5}, seed=1)
    options = {
        "study.custom": {name: {"mask.name": "cutout"}},
        "study.paper": {"none": "93.10"},
        "study.seeds": 2,
        "model.name": "two_layers",
    }
    out = tmp_path / "study"
    assert main(["compare", *small_flags(tmp_path / "images", out, options)]) == 0
    markdown, latex = ((out / f"report.{ending}").read_text() for ending in ("md", "tex"))
    assert r'| =a\|b \<i\>\*c\* \$x^\$ \\input{y} \& 5% "z |' in markdown
    assert r'\$x\textasciicircum{}\$ \textbackslash{}input\{y\} \& 5\% "z &' in latex
    assert rows(out / "report.csv", "method", "paper") == [("none", "93.10"), (f"'{name}", "")]
    page = Page(out / "report.html")
    assert not page.tags & {"i", "script", "link"}
    assert {name, label, "Robustness", "Learning curves"} <= set(page.texts)
    assert [address[:11] for address in page.addresses] == ["data:image/"] * 5
    assert str(tmp_path) not in "".join(page.texts)
    with (out / "pairs.csv").open() as file:
        assert [row["family"] for row in csv.DictReader(file)] == ["planned", "all"]
