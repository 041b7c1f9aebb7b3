"""A sweep: the study that chooses each method's value of an option, before the one that judges."""

from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.config import Settings, from_dict, read
from gbgm_jax.errors import require
from gbgm_jax.options import Values
from gbgm_jax.study.methods import AT, control_of, method_names, settings_of
from gbgm_jax.study.plan import RECORD, saved_config
from gbgm_jax.study.summary import Finding, Summary

FOLDER = "sweep"
_OTHER_SEEDS = 1000  # Added to `seed`, so that no lucky seed both chooses and confirms.


def needs_choosing(settings: Settings) -> bool:
    """Whether a study with these `settings` has a sweep whose values are still open."""
    study = settings.study
    return bool(study.sweep and not study.chosen and AT not in study.methods)


def earlier_choice(settings: Settings, workdir: Path) -> Values | None:
    """What the study in `workdir` chose. Once it has seen the reported images, that is final."""
    if not (workdir / RECORD).exists():
        return None
    saved = read(saved_config(workdir))
    same = saved.study.swept_values == settings.study.swept_values
    require(
        same and saved.study.swept_key == settings.study.swept_key,
        f"{workdir} holds a study without this sweep; use another --workdir",
    )
    new = set(_swept_methods(settings)) - set(saved.study.chosen or ())
    require(not new, f"the sweep in {workdir} chose nothing for {', '.join(sorted(new))}")
    return saved.study.chosen


def _swept_methods(settings: Settings) -> list[str]:
    def differs(name: str) -> bool:
        values = settings.study.swept_values
        first, *rest = (settings_of(f"{name}{AT}{v}", settings).deciding() for v in values)
        return any(other != first for other in rest)

    return list(filter(differs, method_names(settings)))


def choosing_config(settings: Settings) -> ConfigDict:
    """The config of the sweep for a study with these `settings`."""
    study, swept, baseline = settings.study, _swept_methods(settings), method_names(settings)[0]
    require(swept, f"study.sweep: {study.swept_key} has no effect on any of the methods")
    require(
        not settings.data.tuning,
        "a sweep holds out training images by itself, so leave data.tuning off",
    )
    swept = [name for name in swept if name not in map(control_of, swept)]
    names = [f"{name}{AT}{value}" for name in swept for value in study.swept_values]
    changes = {
        "seed": settings.seed + _OTHER_SEEDS,
        "data.tuning": True,
        "study.methods": ",".join(names if baseline in swept else [baseline, *names]),
        "study.seeds": study.sweep_seeds,
        "study.precision": 0.0,
        "study.robustness": False,
        "study.paper": None,
    }
    return from_dict({**settings.given, **changes})


def curves(sweep: Summary) -> dict[str, dict[str, Finding]]:
    """For each swept method, its finding at each value."""
    by_method: dict[str, dict[str, Finding]] = {}
    for finding in sweep.findings:
        method, at, value = finding.method.rpartition(AT)
        if at:
            by_method.setdefault(method, {})[value] = finding
    return by_method


def best_values(settings: Settings, sweep: Summary) -> Values:
    """Each method's value with the best mean score, among those at which no run failed.

    A control takes the value of its method, or it would control for nothing.
    """
    chosen, sign = {}, sweep.settings.metric.sign
    for method, by_value in curves(sweep).items():
        whole = {v: one for v, one in by_value.items() if len(one.finished) == sweep.seeds}
        require(whole, f"runs of {method} failed at every value of the sweep")
        means = {value: sign * (one.mean("score") or 0.0) for value, one in whole.items()}
        chosen[method] = max(means, key=means.__getitem__)
    swept = _swept_methods(settings)
    return chosen | {control_of(name): v for name, v in chosen.items() if control_of(name) in swept}
