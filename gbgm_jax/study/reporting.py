"""Bringing a study's report up to date with the runs in its folder."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.config import Settings, from_dict, read
from gbgm_jax.config.reading import portable_values
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import refuse_existing
from gbgm_jax.locks import locked
from gbgm_jax.options import Value
from gbgm_jax.outputs import Outputs
from gbgm_jax.progress import say
from gbgm_jax.study import sweep
from gbgm_jax.study.methods import method_names, require_known
from gbgm_jax.study.plan import RECORD, Run, saved_config
from gbgm_jax.study.precision import planned_runs
from gbgm_jax.study.reports import REPORT_FILES, write_reports
from gbgm_jax.study.summary import Summary, summarise

_LOCK, _EARLIER = ".report.lock", "earlier-report"


def check_report_files(workdir: Path) -> None:
    """Refuses a folder in which the report would replace a file that is not ours."""
    if not (workdir / RECORD).exists():
        refuse_existing(workdir, REPORT_FILES)
        return
    with locked(workdir / _LOCK):
        if (outputs := Outputs(workdir, "compare")).ledger.exists():
            outputs.check(REPORT_FILES)


def report(settings: Settings, methods: dict[str, Settings], workdir: Path) -> Summary:
    """Writes the report on `methods` into `workdir`, for a study with these `settings`."""
    with locked(workdir / _LOCK):  # Shards may finish together.
        summary = _summary(settings, methods, workdir)
        outputs = Outputs(workdir, "compare")
        if not outputs.ledger.exists() and (earlier := outputs.foreign(REPORT_FILES)):
            # An earlier release kept no hashes, so any of these may hold the user's edits.
            refuse_existing(workdir, [_EARLIER])
            (workdir / _EARLIER).mkdir()
            for name in earlier:
                (workdir / name).rename(workdir / _EARLIER / name)
            say(f"kept the earlier report in {workdir / _EARLIER}")
        with outputs.writing(*REPORT_FILES):
            write_reports(workdir, summary)
    return summary


def _summary(settings: Settings, methods: dict[str, Settings], workdir: Path) -> Summary:
    runs, stop = planned_runs(settings, methods, workdir)
    outcomes, chose = [run.outcome(settings.metric.name) for run in runs], None
    if settings.study.chosen and (workdir / sweep.FOLDER / RECORD).exists():
        own = read(saved_config(workdir / sweep.FOLDER))
        chose = _summary(own, dict.fromkeys(method_names(own), own), workdir / sweep.FOLDER)
    return summarise(settings, outcomes, stop, chose)


def require_measured(metric: str, runs: Sequence[Run], remedy: str = "") -> None:
    """Refuses a `metric` that none of the finished `runs` has."""
    scores = [run.outcome(metric).scores for run in runs if run.folder.result()]
    if scores and not any(metric in one for one in scores):
        names = ", ".join(name for name in scores[0] if name != "count")
        raise InputError(f"study.metric is {metric}, but these runs have only {names}{remedy}")


def report_from_folder(config: ConfigDict, workdir: Path) -> Summary:
    """Reports on the study in `workdir` from its runs alone. `config` may choose among those."""
    saved, values = read(saved_config(workdir)), portable_values(config)
    values["data.channels"] = values["data.channels"] or saved.data.channels  # Arrays decided it.
    settings = read(from_dict(values))
    before = saved.deciding()
    for key, value in settings.deciding().items():
        require(
            key in ("seed", "train.most_warmup") or before.get(key, value) == value,
            f"{key} was {before.get(key)!r} in this study, and a report alone cannot change that",
        )
    names = method_names(settings)
    for name in names:
        require_known(name, settings)
    runs, _ = planned_runs(settings, dict.fromkeys(names, settings), workdir)
    finished = [run for run in runs if run.folder.result()]
    _require_the_same_making(finished)
    require_measured(
        settings.metric.name, finished, "; without --report-only they are scored again"
    )
    of_the_runs: dict[str, Value] = {
        "study.sweep": saved.study.sweep,
        "study.chosen": saved.study.chosen,
    }
    of_the_runs["data.source"] = saved.data.source
    if finished and not settings.model.name:  # The weights named it.
        of_the_runs["model.name"] = finished[0].folder.config().model.name
    settings = read(from_dict({**settings.values, **of_the_runs}))
    return report(settings, dict.fromkeys(names, settings), workdir)


def _require_the_same_making(runs: Sequence[Run]) -> None:
    """Seeds that were added under other settings or data have never been held against the rest."""
    outdated = {bool(run.outdated_by()): run.folder.path for run in runs}
    if len(outdated) > 1:
        raise InputError(f"{outdated[True]} is from before a fix that {outdated[False]} has had")
    first_of: dict[tuple[str, str], tuple[Run, object]] = {}
    for run in runs:
        record = run.folder.record()
        parts = dict(read(run.folder.config()).deciding()) | {"seed": 0, "train.dtype": ""}
        parts |= {key: one.get("content", "") for key, one in record.get("origins", {}).items()}
        if isinstance(record["data_fingerprint"], dict):
            parts |= record["data_fingerprint"]
        for part, value in parts.items():
            shared_by = "" if part.startswith("evaluation ") else run.method
            first, its_value = first_of.setdefault((shared_by, part), (run, value))
            require(
                its_value == value,
                f"{run.folder.path} and {first.folder.path} differ in their {part}, "
                "and cannot be in one report",
            )
