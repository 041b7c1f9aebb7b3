"""Writing results so that a crash loses nothing and nobody else's files are replaced."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gbgm_jax.errors import InputError, require

# Numbers with a sign are no danger. Text that already has apostrophes in front gets one more.
_FORMULA = re.compile(r"'*(?![+-][\d.]+$)[=+\-@\t\r]")
_URL = re.compile(r"(tfds:)?[A-Za-z][\w+.-]+://")


def not_a_url(location: str) -> str:
    """Returns `location`. Some libraries would open a cloud client for a URL, so none gets one."""
    require(
        not _URL.match(location),
        f"{location} is a URL; give a path on this machine, which may be in a mounted bucket",
    )
    return location


def local_path(location: str | Path) -> Path:
    return Path(not_a_url(os.fspath(location)))


def write_atomically(path: Path, content: bytes) -> None:
    """The file holds either its old or its new content, whenever the process dies."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    require(isinstance(value, dict), f"{path} does not hold a JSON object")
    return value


def require_known_format(where: str | Path, version: int, newest: int) -> None:
    require(version <= newest, f"{where} has format version {version}; upgrade gbgm_jax")


def read_record(path: Path, newest: int) -> dict[str, Any]:
    """The JSON file that marks a folder as ours, and gives its format version."""
    record = read_json(path)
    require("format_version" in record, f"{path.parent} holds another program's {path.name}")
    require_known_format(path.parent, record["format_version"], newest)
    return record


def as_text(cell: object) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run as a formula."""
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) else text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows(map(as_text, row) for row in rows)
    write_atomically(path, table.getvalue().encode(errors="surrogateescape"))


def read_csv(path: Path) -> list[list[str]]:
    """The rows that `write_csv` was given."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        _, *rows = csv.reader(file)
    return [[cell[1:] if _FORMULA.match(cell) else cell for cell in row] for row in rows]


def refuse_existing(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        require(
            not (folder / name).exists(),
            f"{folder / name} exists and was not written by this command; choose another folder",
        )


def claim_folder(folder: Path, owner: str, names: Iterable[str]) -> None:
    """Makes `folder` ready to take the files `names`, unless they exist and are not `owner`'s."""
    marker = folder / f".gbgm-{owner}"
    if not marker.exists():
        refuse_existing(folder, names)
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
