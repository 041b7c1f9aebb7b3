"""A run's metrics, as JSON lines."""

import json
from pathlib import Path

METRICS = "metrics.jsonl"


def read_rows(folder: Path) -> list[dict[str, float]]:
    """The rows that the run in `folder` has logged, less any that a crash cut short."""
    path = folder / METRICS
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith(b"}\n")]
