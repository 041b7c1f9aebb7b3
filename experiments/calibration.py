"""Do a study's intervals hold, and is a detectable gain detected? See docs/statistics.md.

    python -m experiments.calibration

Each simulated run is right or wrong on each image. That depends on the image's difficulty, on how
the method suits that image, on the run's luck with it, and on the run's luck as a whole.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from scipy import special

from gbgm_jax.study.precision import stop_for
from gbgm_jax.study.statistics import Difference, Paired, differences

STUDIES = 1000
_ACCURACY, _DRAWS, _MOST_SEEDS = 0.7, 200, 20
_LUCK_ON_AN_IMAGE = 0.4  # Like every spread here, in units of the spread of the difficulty.
EQUAL, UNEQUAL = (0.02,) * 5, (0.02, 0.02, 0.03, 0.04, 0.06)


@dataclasses.dataclass(frozen=True)
class Setting:
    """Studies of one kind.

    Attributes:
        images: How many are scored.
        spreads: The luck of a whole run, for each method. 0.02 is about 0.6 points.
        suiting: How much a method's success on an image differs from another's, under every seed.
        group: How many images in a row share that and their difficulty.
        seeds: How many each method gets, or starts with.
        precision: If set, seeds are added by the stopping rule.
    """

    images: int
    spreads: Sequence[float] = UNEQUAL
    suiting: float = 0.2
    group: int = 1
    seeds: int = 5
    precision: float = 0.0

    def study(self, rng: np.random.Generator, gains: np.ndarray) -> list[Difference]:
        """One study, in which the methods after the baseline have these true `gains`."""
        units, methods = self.images // self.group, len(self.spreads)
        seeds, spreads = _MOST_SEEDS if self.precision else self.seeds, np.array(self.spreads)
        whole = np.sqrt(1 + self.suiting**2 + _LUCK_ON_AN_IMAGE**2 + spreads**2)
        skill = whole * special.ndtri(np.minimum(_ACCURACY + np.r_[0, gains], 0.999))
        of_run = skill[:, None] + spreads[:, None] * rng.normal(size=(methods, seeds))
        of_unit = rng.normal(size=units) + self.suiting * rng.normal(size=(methods, 1, units))
        luck = _LUCK_ON_AN_IMAGE * rng.standard_normal((methods, seeds, units, self.group), "f")
        right = (luck > -(of_run[..., None] + of_unit)[..., None]).mean(3, dtype=np.float32)
        scores = right.mean(2, dtype=float)
        resampled = (right.reshape(-1, units) @ _weights(units)).reshape(methods, seeds, -1)

        def gaps_at(count: int) -> list[Difference]:
            by_seed, draws = (a[1:, :count] - a[0, :count] for a in (scores, resampled))
            pairs = [Paired((m + 1, 0), by_seed[m], draws[m]) for m in range(methods - 1)]
            step, adding = 1 / self.images, bool(self.precision)
            return differences(
                pairs, units=units, resolution=step, rounded=True, adding_seeds=adding
            )

        if self.precision:
            seeds = stop_for(self.precision, self.seeds, _MOST_SEEDS, gaps_at).seeds
        return gaps_at(seeds)

    def rates(self, studies: int) -> tuple[float, float]:
        """How often all the intervals hold, and how often a repeat finds the detectable gains."""
        rng, held, found = np.random.default_rng(0), [], []
        for _ in range(studies):
            gaps = self.study(rng, np.full(len(self.spreads) - 1, 0.01))
            held.append(all(gap.low <= 0.01 <= gap.high for gap in gaps))
            repeat = self.study(rng, np.array([gap.detectable for gap in gaps]))
            found += [gap.low > 0 for gap in repeat]
        return float(np.mean(held)), float(np.mean(found))


@functools.lru_cache(maxsize=1)
def _weights(units: int) -> np.ndarray:
    """`[units, draws]`. A real study also uses the same draws every time."""
    counts = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), _DRAWS)
    return np.float32(counts.T / units)


SETTINGS = {
    "100 images": Setting(100),
    "1,000 images": Setting(1000),
    "10,000 images": Setting(10_000),
    "10,000 images, equal spreads": Setting(10_000, EQUAL),
    "10,000 images, one spread 20 times the others": Setting(10_000, (0.005,) * 4 + (0.1,)),
    "10,000 images, the baseline's spread 3 times the others": Setting(10_000, (0.06, *EQUAL[1:])),
    "1,000 images, 9 methods": Setting(1000, UNEQUAL + UNEQUAL[1:]),
    "1,000 images, 2 methods": Setting(1000, EQUAL[:2]),
    "1,000 images, 3 seeds": Setting(1000, seeds=3),
    "1,000 images, 20 seeds": Setting(1000, seeds=20),
    "1,000 images that suit all methods alike": Setting(1000, suiting=0.0),
    "1,000 images in 200 groups": Setting(1000, group=5),
    "1,000 images in 20 groups": Setting(1000, group=50),
    "200 images, adding seeds for 5 points": Setting(200, precision=0.05),
    "10,000 images, adding seeds for 1.8 points": Setting(10_000, precision=0.018),
    "10,000 images, 2 methods, adding seeds for 1.3 points": Setting(
        10_000, (0.02, 0.06), suiting=0.0, precision=0.013
    ),
}

if __name__ == "__main__":
    print("| Studies | All intervals hold | The detectable gain is found |\n| --- | ---: | ---: |")
    for name, setting in SETTINGS.items():
        print("| {} | {:.1%} | {:.1%} |".format(name, *setting.rates(STUDIES)), flush=True)
