"""Reads text and arrays, and writes them so that a crash loses nothing and no user's file goes."""

import csv
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gbgm_jax.errors import InputError, require

MAX_TABLE_BYTES = 2**30

# Numbers with a sign are no danger. Text that already has apostrophes in front gets one more.
_FORMULA = re.compile(r"'*(?![+-][\d.]+$)[=+\-@\t\r]")
_URL = re.compile(r"(tfds:)?[A-Za-z][\w+.-]+://")


def not_a_url(location: str) -> str:
    """Returns `location`, but refuses a URL, for which some libraries would open a cloud client."""
    require(
        not _URL.match(location),
        f"{location} is a URL; give a path on this machine, which may be in a mounted bucket",
    )
    return location


def local_path(location: str | Path) -> Path:
    """Returns `location` as a path, and refuses a URL."""
    return Path(not_a_url(os.fspath(location)))


def write_atomically(path: Path, content: bytes) -> None:
    """Writes `content` to `path`, which holds all the old or all the new if the process dies."""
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


def write_json(path: Path, value: object) -> None:
    """Writes `value` to `path` atomically, as indented JSON in UTF-8."""
    write_atomically(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in `path`. Any other content is an `InputError`."""
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    require(isinstance(value, dict), f"{path} does not hold a JSON object")
    return value


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Writes named `arrays` to `path` atomically, as NumPy's `.npz`."""
    import numpy as np  # noqa: PLC0415 - `--help` imports this module, and must be quick

    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    write_atomically(path, file.getvalue())


def read_arrays(path: Path) -> dict[str, Any]:
    """The arrays that `write_arrays` wrote to `path`. Damage is an `InputError`."""
    import numpy as np  # noqa: PLC0415

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def require_known_format(where: str | Path, version: int, newest: int) -> None:
    """Refuses the file or folder `where` if its format `version` is past `newest`."""
    require(version <= newest, f"{where} has format version {version}; upgrade gbgm_jax")


def read_record(path: Path, newest: int) -> dict[str, Any]:
    """Reads `path`, the JSON file that marks a folder as ours and gives its format version.

    It refuses another program's file, and a version past `newest`.
    """
    record = read_json(path)
    require("format_version" in record, f"{path.parent} holds another program's {path.name}")
    require_known_format(path.parent, record["format_version"], newest)
    return record


def as_text(cell: object) -> str:
    """Returns `cell` as text, after an apostrophe if a spreadsheet would run it as a formula."""
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) else text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes `header` and `rows` to `path` atomically, with each cell passed through `as_text`."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows(map(as_text, row) for row in rows)
    write_atomically(path, table.getvalue().encode(errors="surrogateescape"))


def read_csv(path: Path) -> list[list[str]]:
    """The rows that `write_csv` wrote to `path`, as text and without the header."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        _, *rows = csv.reader(file)
    return [[cell[1:] if _FORMULA.match(cell) else cell for cell in row] for row in rows]


def refuse_existing(folder: Path, names: Iterable[str]) -> None:
    """Raises an `InputError` if `folder` already holds anything with one of these `names`."""
    for name in names:
        require(
            not (folder / name).exists(),
            f"{folder / name} exists and was not written by this command; choose another folder",
        )


def text_lines(path: Path) -> Iterator[str]:
    """The lines of the UTF-8 file at `path`, with their endings and with no byte order mark."""
    require(
        path.stat().st_size <= MAX_TABLE_BYTES,
        f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB for a table",
    )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or UTF-8") from error
