"""Bringing a study's report up to date with the runs in its folder."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.config import Settings, from_dict, read
from gbgm_jax.errors import require
from gbgm_jax.files import refuse_existing
from gbgm_jax.locks import locked
from gbgm_jax.outputs import Outputs
from gbgm_jax.progress import say
from gbgm_jax.study.methods import built_in_methods, method_names, require_known
from gbgm_jax.study.plan import RECORD, Run, plan_runs, saved_config
from gbgm_jax.study.reports import REPORT_FILES, write_reports
from gbgm_jax.study.summary import Summary, summarise

_LOCK, _EARLIER = ".report.lock", "earlier-report"
_OF_THE_REPORT = ("seed", "study.methods", "study.seeds", "study.confidence", "study.paper")


def check_report_files(workdir: Path) -> None:
    """Refuses a folder in which the report would replace a file that is not ours."""
    if not (workdir / RECORD).exists():
        refuse_existing(workdir, REPORT_FILES)
        return
    with locked(workdir / _LOCK):
        if (outputs := Outputs(workdir, "compare")).ledger.exists():
            outputs.check(REPORT_FILES)


def report(settings: Settings, runs: Sequence[Run], workdir: Path) -> Summary:
    """Writes the report on `runs` into `workdir`, for a study with these `settings`."""
    with locked(workdir / _LOCK):  # Shards may finish together.
        summary = summarise(
            settings, [run.outcome(settings.task_class.metric.name) for run in runs]
        )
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


def report_from_folder(config: ConfigDict, workdir: Path) -> Summary:
    """Reports on the study in `workdir` from its runs alone. `config` may choose among those."""
    settings, saved = read(config), read(saved_config(workdir))
    before = saved.deciding()
    for key, value in settings.deciding().items():
        require(
            key in _OF_THE_REPORT or before.get(key, value) == value,
            f"{key} was {before.get(key)!r} in this study, and a report alone cannot change that",
        )
    names = method_names(settings)
    seeds = range(settings.seed, settings.seed + settings.study.seeds)
    runs = plan_runs(dict.fromkeys(names, settings), seeds, workdir)
    known = [*built_in_methods(settings, settings.values), *(settings.study.custom or ())]
    for name in names:
        require_known(name, known)
    finished = [run for run in runs if run.folder.result()]
    _require_the_same_making(finished)
    if finished and not settings.model.name:  # The weights named it.
        name = finished[0].folder.config().model.name
        settings = read(from_dict({**settings.values, "model.name": name}))
    return report(settings, runs, workdir)


def _require_the_same_making(runs: Sequence[Run]) -> None:
    """Seeds that were added under other settings or data have never been held against the rest."""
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
