"""What comes back from the machine: a summary to read, and an archive to resume from."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from gbgm_jax.files import write_atomically
from gpu.stages import LOG, Runner, Stage

SUMMARY, ARCHIVE = "summary.md", "results.zip"


def publish(results: Path, out: Path, device: str, runner: Runner, stages: Sequence[Stage]) -> None:
    """Writes the summary, the log and an archive of `results` into `out`."""
    lines = [f"# Results on {device}", "", "| Stage | State | Seconds |", "| --- | --- | --- |"]
    for stage in stages:
        seconds = runner.progress.get(stage.name, {}).get("seconds", "")
        lines.append(f"| {stage.name} | {runner.state(stage)} | {seconds} |")
    for table in (*sorted(results.glob("benchmarks/*.md")), *results.glob("study/report.md")):
        lines += ["", f"## {table.relative_to(results)}", "", table.read_text("utf-8")]
    write_atomically(out / SUMMARY, "\n".join([*lines, ""]).encode())
    if (results / LOG).exists():
        write_atomically(out / LOG, (results / LOG).read_bytes())
    write_atomically(out / ARCHIVE, _archive(results))


def _archive(results: Path) -> bytes:
    """All but the weights of finished runs and TensorBoard's copy of the logs, to stay small."""
    finished = {path.with_name("checkpoints") for path in results.rglob("result.json")}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(results.rglob("*")):
            spared = finished.intersection(path.parents) or path.name.startswith("events.out.")
            if path.is_file() and not spared:
                archive.write(path, path.relative_to(results))
    return content.getvalue()
