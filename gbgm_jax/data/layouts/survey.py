"""Keeps account of the files of a data set, so that each is used, reported or refused."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from gbgm_jax.data.decode.images import EXTENSIONS
from gbgm_jax.data.layouts.tree import Folder, matches, read_tree
from gbgm_jax.data.layouts.words import meaning_of, split_named, stem_of, words_of
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Found, Source
from gbgm_jax.errors import require
from gbgm_jax.progress import counted

LISTS = (".txt", ".csv", ".tsv", ".list", ".lst")
_TEXTS = (*LISTS, ".json", ".jsonl", ".yaml", ".yml")
_SPLITTING_WORDS = {"split", "splits", "partition", "fold", "folds"}
_EARLY_SPLITS = r"(ilsvrc2012_img_)?(train(ing)?|val(id(ation)?)?|dev|test(ing)?)"
_MOST_SNIFFED, _SNIFFED_BYTES = 200, 1 << 16


class Survey:
    """The files below the folder `top`, as `options` say. A layout tells it what it has used.

    Attributes:
        tree: The top folder.
        folders: Every folder, by its path.
        notes: What a user should know about how the files were read.
        lists: The lists of images that have been read.
    """

    def __init__(self, top: Path, options: DataOptions) -> None:
        require(top.is_dir(), f"data.source {top} is not a folder")
        self.top, self.options = top, options
        self.tree = read_tree(top, options.excluded)
        self.folders = {folder.path: folder for folder in self.tree.walk()}
        self.notes: list[str] = []
        self.lists: list[str] = []
        self._open = {path for f in self.folders.values() for path in (*f.images, *f.others)}
        skipped = [path for folder in self.folders.values() for path in folder.skipped]
        for pattern in options.excluded:
            found = any(matches(path, [pattern]) for path in skipped)
            require(found, f"data.exclude names {pattern}, which is not in {top}")
        if skipped:
            self.notes.append(f"skipped {', '.join(skipped[:3])}{', ...' * (len(skipped) > 3)}")

    def knows(self, split_folder: str, among_classes: bool = False) -> bool:
        """Whether it may name a split. Early rules know few, and no years `among_classes`."""
        known = _EARLY_SPLITS + ("" if among_classes else r"(20\d\d)?")
        return not self.options.early_rules or bool(re.fullmatch(known, split_folder.lower()))

    def folder_of(self, path: str) -> Folder:
        """The folder that holds the file at `path`."""
        return self.folders[path[: path.rfind("/") + 1]]

    def unused(self, endings: str | tuple[str, ...]) -> list[str]:
        """The files with these `endings` that are not images, and not yet accounted for."""
        others = (path for folder in self.folders.values() for path in folder.others)
        return [path for path in others if path.lower().endswith(endings) and path in self._open]

    def sniff(self, path: str) -> str:
        """The start and the end of a file, as text, to tell what kind it is."""
        with (self.top / path).open("rb") as file:
            start = file.read(_SNIFFED_BYTES)
            file.seek(max(len(start), file.seek(0, 2) - _SNIFFED_BYTES))
            return (start + file.read()).decode(errors="replace")

    def use(self, paths: Iterable[str]) -> None:
        """Accounts for `paths` as read."""
        self._open.difference_update(paths)

    def leave(self, paths: Collection[str], noun: str, why: str = "") -> None:
        """Accounts for `paths` as left out. Each is a `noun`, and `why` follows that word."""
        if paths:
            what = f"{counted(len(paths), noun)} {why}".strip()
            example = f"{'such as ' * (len(paths) > 1)}{min(paths)}"
            self.notes.append(f"left out {what} ({example})")
            self.use(paths)

    def refuse(self, path: str, reason: str, remedy: str) -> None:
        """Stops at `path`, since leaving it out could change the result.

        Args:
            path: A file or a folder.
            reason: Completes a sentence that starts with it.
            remedy: What the user can do, besides excluding it.
        """
        require(
            self.options.early_rules,  # Such a run has left it out all along.
            f"{self.top / path} {reason}; {remedy}, "
            f"or leave it out with --config.data.exclude={path.rstrip('/')}",
        )

    def found(
        self, sources: Mapping[str, Source], class_names: Sequence[str], layout: str
    ) -> Found:
        """Closes the account, and returns the `sources` with all that was left out."""
        return Found(sources, class_names, layout, self.close(list(sources) != ["train"]))

    def close(self, has_splits: bool) -> list[str]:
        """Accounts for all that is left, and returns the notes. Unless the layout `has_splits`,
        one is about to be drawn."""
        if not has_splits:
            self._refuse_unread_splits()
        if self.lists:
            self.notes.insert(0, f"followed {', '.join(self.lists)}")
        images = {path for path in self._open if path.lower().endswith(EXTENSIONS)}
        self.leave(images, "image", "with no label")
        self.leave(set(self._open), "other file")
        return self.notes

    def _refuse_unread_splits(self) -> None:
        """Stops at any file that is left, and that seems to give a split."""
        texts = sorted(self.unused(_TEXTS), key=lambda path: path.count("/"))[:_MOST_SNIFFED]
        stems = set(map(stem_of, self.tree.all_images())) if texts else set()
        for path in texts:
            tokens = set(re.findall(r"[\w.-]+", self.sniff(path)))
            files = {stem_of(token) for token in tokens if token.lower().endswith(EXTENSIONS)}
            mentioned = stems & (files | {token for token in tokens if len(token) > 3})
            named = {meaning_of(stem_of(path)).split, *map(split_named, tokens)}
            by_content = len(mentioned) > 1 and named & {"val", "test"}
            if by_content or _SPLITTING_WORDS.intersection(words_of(stem_of(path))):
                reason = "seems to split the images, in a form that is not read"
                self.refuse(path, reason, "list them in train.txt and val.txt in its place")


def wrapped(survey: Survey) -> Folder:
    """The folder that holds images with masks or boxes, past any that only wrap another."""
    folder = survey.tree
    while len(folder.children) == 1 and not folder.images:
        (inner,) = folder.children
        is_a_year = any(child.name == "JPEGImages" for child in inner.children)
        is_a_split = split_named(inner.name) and survey.knows(inner.name)
        is_a_part = meaning_of(inner.name).role and not inner.children
        if is_a_year or is_a_split or is_a_part or inner.name.lower() == "images":
            break
        folder = inner
    return folder
