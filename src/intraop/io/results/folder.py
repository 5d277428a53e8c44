"""The folder that a job's results go to."""

import json
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Self

from intraop import __version__
from intraop.errors import InputError
from intraop.geometry.deformation import Shape
from intraop.io.outputs import atomic, exclusive, input_files, is_input, writing
from intraop.io.plus.writer import SequenceRecorder
from intraop.io.results.estimates import (
    FORMAT,
    AnyEstimate,
    estimate_to_line,
    read_estimates,
    shape_after,
)
from intraop.io.results.record import as_recorded, json_text
from intraop.io.results.replacing import (
    RECORDING_ENDS,
    STAGING,
    earlier_files,
    replace_result,
    settle,
)
from intraop.io.sources import PathLike


class ResultFolder:
    """Guards, writes and finishes one result. Use it in a ``with`` block.

    One job at a time holds the folder. It replaces nothing but the files of an earlier result,
    and those only once it has finished: until then it writes to a hidden folder.

    Parameters
    ----------
    inputs
        Files and folders that must not be written to.
    names
        Files that will be written, to be checked now and not after the work.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        inputs: Iterable[PathLike | None] = (),
        names: Iterable[str] = (),
    ) -> None:
        self.path = Path(path)
        self._overwrite = overwrite
        self._inputs = input_files(inputs)
        self._names = dict.fromkeys(names)
        self.record: dict[str, Any] = {"format": FORMAT, "version": __version__}
        """What ``run.json`` holds, but for its list of files. `write_run` adds to it."""
        self._home = self.path
        self._earlier: dict[str, None] = {}
        self._written: dict[str, None] = {}
        self._lines: BinaryIO | None = None
        self._shape: Shape | None = None
        self._frames, self._places = array("q"), array("q")
        """Of each line: its frame, and where in the file it begins."""
        self._in_order, self._begun = True, False
        self.recording_prefix: str | None = None

    def __enter__(self) -> Self:
        with ExitStack() as held, writing(self.path):
            if is_input(self.path, self._inputs):
                raise InputError(f"{self.path} is an input. Write the results to another folder.")
            held.enter_context(exclusive(self.path))
            settle(self.path)
            self._earlier = dict.fromkeys(n for n in earlier_files(self.path) if not self._reads(n))
            if self._earlier and not self._overwrite:
                raise InputError(
                    f"{self.path} holds an earlier result. Pass `overwrite` to replace it."
                )
            for name in ("frames.jsonl", "run.json", *self._names):
                self._check(name)
            if self._earlier:
                self._home = self.path / STAGING
            # Files in sub-folders serve as inputs, so they stay until one is written again.
            self._names |= {name: None for name in self._earlier if "/" in name}
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with self._held:
            if kind is not None:
                with suppress(Exception):  # The first error is the one to tell.
                    self._give_up()
            elif self._begun:
                self._sort()
                self._save_record(finished=True)
                self.publish()

    def publish(self) -> None:
        """Replace any earlier result now, and write in view from here on.

        It is for a job that cannot be repeated, whose results must not be lost if it is killed.
        """
        if self._home != self.path:
            self._begin()
            self._close_lines()
            with writing(self.path):
                replace_result(self.path, (name for name in self._earlier if "/" not in name))
            self._home = self.path

    def add(self, estimate: AnyEstimate) -> None:
        """Append a line to ``frames.jsonl`` now. It replaces any earlier one of the same frame."""
        line = json.dumps(estimate_to_line(estimate, self._shape)).encode() + b"\n"
        with writing(self.path / "frames.jsonl"):
            if self._lines is None:
                self._lines = self.claim("frames.jsonl").open("ab", buffering=0)
            place = self._lines.tell()
            if self._lines.write(line) < len(line):
                self._lines.truncate(place)
                self._lines.seek(place)
                raise OSError("the disk is full")
        self._in_order &= not self._frames or estimate.frame > self._frames[-1]
        self._frames.append(estimate.frame)
        self._places.append(place)
        self._shape = shape_after(estimate, self._shape)

    def estimates(self) -> Iterator[AnyEstimate]:
        """What has been added, in order, read back from the disk."""
        self._sort()
        return read_estimates(self._home) if self._places else iter(())

    def write_run(self, **entries: Any) -> None:
        """Add to ``run.json``. A path is stored as its fingerprint, since it may hold a name."""
        self.record |= as_recorded(entries)
        self._save_record()

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """A path to write to, which becomes the file ``name`` once it is whole."""
        with atomic(self.claim(name)) as partial:
            yield partial

    def claim(self, name: str) -> Path:
        """The path for a file of this result that is written in place."""
        path = self._home / name
        if name not in self._written:
            self._check(name)
            self._begin()
            self._list(name)
            with writing(path):
                path.parent.mkdir(exist_ok=True)
                path.unlink(missing_ok=True)
        return path

    def recorder(self, stem: str, tracked: bool) -> SequenceRecorder:
        """A recorder of ``stem.igs.mhd``, or of ``session2-stem.igs.mhd`` beside older ones."""
        self.publish()
        if self.recording_prefix is None:
            older = [
                path.name for path in self.path.iterdir() if path.name.endswith(RECORDING_ENDS)
            ]
            prefixes = (f"session{number}-" if older else "" for number in count(2))
            self.recording_prefix = next(
                prefix for prefix in prefixes if not any(n.startswith(prefix) for n in older)
            )
        path = self.path / f"{self.recording_prefix}{stem}.igs.mhd"
        return SequenceRecorder(path, tracked, self.claim)

    def _reads(self, name: str) -> bool:
        """Whether the job reads this file. The files of one registration go together."""
        names = [name]
        if name.startswith("registration"):
            names = [path.name for path in self.path.glob("registration*")]
        return any(is_input(self.path / each, self._inputs) for each in names)

    def _check(self, name: str) -> None:
        path = self.path / name
        if name in self._earlier or not (path.exists() or path.is_symlink()):
            return
        if self._reads(name):
            raise InputError(f"{path} is an input, so it cannot be written. Choose another folder.")
        raise InputError(
            f"{path} is in the way, and is no part of an earlier result, so not even `overwrite` "
            "replaces it. Move it, or choose another folder."
        )

    def _list(self, name: str) -> None:
        """A file is on record before it exists, so that it is known as ours after a kill."""
        if name not in self._names:
            self._names[name] = None
            self._save_record()
        self._written[name] = None

    def _begin(self) -> None:
        if not self._begun:
            self._save_record()

    def _close_lines(self) -> None:
        if self._lines is not None:
            self._lines.close()
            self._lines = None

    def _sort(self) -> None:
        self._close_lines()
        if self._in_order:
            return
        path, latest = (
            self._home / "frames.jsonl",
            dict(zip(self._frames, self._places, strict=True)),
        )
        frames, places = array("q", sorted(latest)), array("q")
        with atomic(path) as partial, path.open("rb") as source, partial.open("wb") as target:
            for frame in frames:
                source.seek(latest[frame])
                places.append(target.tell())
                target.write(source.readline())
        self._frames, self._places, self._in_order = frames, places, True

    def _save_record(self, finished: bool = False) -> None:
        files = [
            name
            for name in self._names
            if not finished
            or (self._home / name).exists()
            or ("/" in name and name in self._earlier)
        ]
        with atomic(self._home / "run.json") as partial:
            document = {"command": None, **self.record, "finished": finished, "files": files}
            partial.write_text(json_text(document), encoding="utf-8")
        self._begun = True

    def _give_up(self) -> None:
        """An earlier result stays as it is. Without one, what has been written is kept."""
        self._close_lines()
        if self._home != self.path:
            settle(self.path)
        elif self._written:
            self._sort()
        elif self._begun:
            (self.path / "run.json").unlink()
