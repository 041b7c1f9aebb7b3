"""The files below a folder, in a fixed order."""

import dataclasses
import fnmatch
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gbgm_jax.data.decode.images import EXTENSIONS
from gbgm_jax.errors import require
from gbgm_jax.progress import counted, say

_CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found"),
    *("thumbs.db", "desktop.ini"),
}
_OUR_RESULTS = ({"run.json", "config.json"}, {"study.json", "runs"}, {".gbgm-eval"})


@dataclasses.dataclass(eq=False)
class Folder:
    """One folder. All paths start below the top one, and have forward slashes.

    Attributes:
        path: Its own, with a slash at the end. The top folder's is empty.
        images: The paths of the images directly in it.
        others: Those of its other files.
        children: The folders directly in it.
        skipped: The paths in it that were excluded, or that hold our own results.
        split: The split that it belongs to, once `splits.mark_splits` has run.
    """

    path: str
    images: list[str] = dataclasses.field(default_factory=list)
    others: list[str] = dataclasses.field(default_factory=list)
    children: list["Folder"] = dataclasses.field(default_factory=list)
    skipped: list[str] = dataclasses.field(default_factory=list)
    split: str = ""

    @property
    def name(self) -> str:
        return self.path[:-1].rpartition("/")[2]

    def walk(self) -> Iterator["Folder"]:
        """It and every folder below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    def all_images(self) -> list[str]:
        """The images at any depth."""
        return [path for folder in self.walk() for path in folder.images]

    def with_images(self) -> list["Folder"]:
        """The children that hold an image at any depth."""
        return [child for child in self.children if any(f.images for f in child.walk())]


def read_tree(top: Path, exclude: Sequence[str] = ()) -> Folder:
    """Lists everything below `top` but hidden files, following links.

    Args:
        top: A folder.
        exclude: Shell patterns. A file or folder whose path or name matches one is skipped.
    """

    def read(path: str, above: frozenset[str]) -> Folder:
        folder, real = Folder(path), os.path.realpath(top / path)
        if real in above:  # A link back to a folder that contains it.
            return folder
        with os.scandir(top / path) as found:
            entries = {entry.name: entry for entry in found}
        if path and any(marks <= entries.keys() for marks in _OUR_RESULTS):
            folder.skipped.append(path[:-1])
            return folder
        for name in sorted(entries):
            entry, lower = entries[name], name.lower()
            if name.startswith(".") or lower in _CLUTTER:
                continue
            if exclude and matches(path + name, exclude):
                folder.skipped.append(path + name)
            # Asking a link whether it is a folder costs a system call, so the name decides first.
            elif lower.endswith(EXTENSIONS) and not entry.is_dir(follow_symlinks=False):
                folder.images.append(path + name)
            elif entry.is_dir():
                folder.children.append(read(f"{path}{name}/", above | {real}))
            else:
                lost = "." not in name and not os.path.exists(entry.path)
                require(not lost, f"{entry.path} is a link to something that does not exist")
                folder.others.append(path + name)
        return folder

    return read("", frozenset())


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether `path`, or its last parts, match one of the shell `patterns`."""
    return any(
        f"/{path}".endswith(f"/{pattern}") or fnmatch.fnmatch(f"/{path}", f"*/{pattern}")
        for pattern in patterns
    )


def image_paths(paths: Sequence[Path]) -> list[str]:
    """Each of `paths` that is a file, and every image below those that are folders."""
    found, others = [], []
    for path in paths:
        require(path.exists(), f"{path} does not exist")
        if not path.is_dir():
            found.append(str(path))
            continue
        tree = read_tree(path)
        inside = tree.all_images()
        require(inside, f"{path} holds no images")
        found += [os.path.join(path, name) for name in inside]
        others += [path / name for folder in tree.walk() for name in folder.others + folder.skipped]
    rest = f"; left out {counted(len(others), 'other file')}, such as {others[0]}" if others else ""
    if any(path.is_dir() for path in paths):
        say(f"found {counted(len(found), 'image')}{rest}")
    return found
