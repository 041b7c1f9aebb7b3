"""A kit: the wheels and data that a machine with no network needs, as zip files of bounded size."""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from gbgm_jax.errors import InputError, require

ROOT = Path(__file__).parents[1]
_PART = re.compile(r"part-(\d+)-of-(\d+)\.zip")
_ENTRY_BYTES = 80  # A zip's own record of a file, besides two copies of its name.
_PLATFORMS = [f"manylinux_2_{glibc}_x86_64" for glibc in range(5, 40)] + ["manylinux2014_x86_64"]
_PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def prepare(kit: Path, cifar: Path, photos: Path, python: str, part_bytes: int) -> list[Path]:
    """Downloads the wheels, and packs them with the data. Returns the parts.

    Args:
        kit: A new or empty folder for the parts.
        cifar: CIFAR-10, as `train/` and `test/` with a folder for each class.
        photos: JPEG photos for the benchmarks.
        python: The other machine's version, such as `3.12`.
        part_bytes: The largest size of a part.
    """
    require(not any(kit.glob("*")), f"{kit} is not empty")
    require((cifar / "train").is_dir(), f"{cifar} has no train folder")
    require(photos.is_dir(), f"{photos} is not a folder")
    with tempfile.TemporaryDirectory() as wheels:
        _download_wheels(Path(wheels), python)
        return pack(kit, {"wheels": Path(wheels), "photos": photos, "cifar10": cifar}, part_bytes)


def _download_wheels(folder: Path, python: str) -> None:
    lists = (ROOT / "gpu/wheels.txt", ROOT / "gpu/peer_wheels.txt")
    _pip(
        *("download", "--no-deps", f"--dest={folder}", f"--python-version={python}"),
        *(f"--platform={platform}" for platform in _PLATFORMS),
        *(f"--requirement={path}" for path in lists),
        f"--constraint={ROOT / 'requirements.txt'}",
        f"--constraint={ROOT / 'benchmarks/requirements.txt'}",
    )
    for source in folder.glob("*.tar.gz"):  # A package of pure Python that publishes no wheel.
        _pip("wheel", "--no-deps", f"--wheel-dir={folder}", str(source))
        source.unlink()


def pack(kit: Path, folders: Mapping[str, Path], part_bytes: int) -> list[Path]:
    """Writes each of `folders`, under its name, into as few parts as it takes."""
    groups: list[dict[str, Path]] = []
    room = 0
    for name, path in _files(folders):
        size = path.stat().st_size + _ENTRY_BYTES + 2 * len(name.encode())
        require(size < part_bytes, f"{path} is larger than a part; raise --part-mb")
        if size > room:
            groups.append({})
            room = part_bytes - _ENTRY_BYTES
        groups[-1][name] = path
        room -= size
    kit.mkdir(parents=True, exist_ok=True)
    parts = [kit / f"part-{number + 1}-of-{len(groups)}.zip" for number in range(len(groups))]
    for part, files in zip(parts, groups, strict=True):
        with zipfile.ZipFile(part, "w", strict_timestamps=False) as archive:
            for name, path in files.items():
                archive.write(path, name)
    return parts


def _files(folders: Mapping[str, Path]) -> Iterator[tuple[str, Path]]:
    for name, folder in folders.items():
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                yield f"{name}/{path.relative_to(folder).as_posix()}", path


def unpack(kit: Path, scratch: Path) -> list[str]:
    """Unpacks the parts that are in `kit` now. Returns the names of those that have yet to come."""
    arrived = scratch / "arrived"
    arrived.mkdir(parents=True, exist_ok=True)
    for part in sorted(kit.glob("part-*.zip")):
        if not (arrived / part.name).exists():
            extract(part, scratch)
            (arrived / part.name).touch()
    counts = {int(match[2]) for path in arrived.iterdir() if (match := _PART.fullmatch(path.name))}
    require(counts, f"{kit} holds no part of a kit; make one with `python -m gpu prepare`")
    require(len(counts) == 1, f"{scratch} holds parts of two kits; choose another --scratch")
    (count,) = counts
    names = [f"part-{number + 1}-of-{count}.zip" for number in range(count)]
    return [name for name in names if not (arrived / name).exists()]


def extract(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(folder)
    except zipfile.BadZipFile as error:
        raise InputError(f"{archive} is damaged ({error}); copy it again") from error


def installed_wheels(scratch: Path) -> Path:
    """A folder for `PYTHONPATH` with the kit's wheels, apart from the machine's own packages."""
    site, done = scratch / "site", scratch / "site" / ".installed"
    if not done.exists():
        wheels = map(str, sorted((scratch / "wheels").glob("*.whl")))
        _pip("install", "--no-index", "--no-deps", "--upgrade", f"--target={site}", *wheels)
        done.touch()
    return site


def _pip(*arguments: str) -> None:
    result = subprocess.run([*_PIP, *arguments], capture_output=True, text=True, check=False)
    reason = result.stderr.strip().rpartition("\n")[2]
    require(result.returncode == 0, f"pip {arguments[0]} failed: {reason}")
