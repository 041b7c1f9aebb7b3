"""A command replaces only files that it wrote, and that nobody has changed since."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from gbgm_jax.errors import InputError
from gbgm_jax.files import refuse_existing


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Outputs:
    """The files that the command `owner` has written into `folder`.

    Their names and hashes are kept in a hidden file there, as one line of JSON each.
    """

    def __init__(self, folder: Path, owner: str) -> None:
        self.folder, self.ledger = folder, folder / f".gbgm-{owner}"
        lines = self.ledger.read_text("utf-8").splitlines() if self.ledger.exists() else []
        whole_lines = (line for line in lines if line.startswith("[") and line.endswith('"]'))
        self._written = dict(map(json.loads, whole_lines))

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that are taken by anything but a file as this command left it."""
        paths = {name: self.folder / name for name in names}
        return [
            name
            for name, path in paths.items()
            if path.exists() and not (path.is_file() and self._written.get(name) == _digest(path))
        ]

    def check(self, names: Iterable[str], folders: Iterable[str] = ()) -> None:
        """Refuses to write `names` over foreign files, or into `folders` of someone else's."""
        if not self.ledger.exists():
            refuse_existing(self.folder, folders)
        for name in self.foreign(names):
            reason = "exists and was not written by this command"
            if name in self._written:
                reason = "has been changed since it was written, and is kept"
            raise InputError(f"{self.folder / name} {reason}; move it, or choose another folder")

    @contextlib.contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        """A context in which any of the files `names` may be written."""
        self.check(names)
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            present = [name for name in names if (self.folder / name).is_file()]
            digests = {name: _digest(self.folder / name) for name in present}
            changed = [item for item in digests.items() if self._written.get(item[0]) != item[1]]
            self._written |= digests
            with self.ledger.open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(item) + "\n" for item in changed)
