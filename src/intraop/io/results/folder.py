"""The folder that a command's results go to."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, Self

from intraop import __version__
from intraop.errors import InputError
from intraop.geometry import Registration
from intraop.io.outputs import PARTIAL, atomic, check_target, input_files, is_input, writing
from intraop.io.plus.writer import SequenceRecorder
from intraop.io.results.estimates import (
    FORMAT,
    AnyEstimate,
    check_format,
    estimate_to_json,
    read_estimates,
    rounded,
)
from intraop.io.run import Layout, Run
from intraop.io.sources import PathLike, files_in, read_json, reading

_CORE = ("frames.jsonl", "run.json", "registration.json")
_EARLIER = ".earlier"


class ResultFolder:
    """Guards, writes and finishes one result. Use it in a ``with`` block.

    Nothing is touched before the first write. An earlier result is then set aside as a whole,
    so that old and new files never mix, and comes back if the input turns out to be bad.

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
        self._names = list(names)
        self._record: dict[str, Any] = {"format": FORMAT, "version": __version__}
        self._files: dict[str, None] = {}
        self._lines: BinaryIO | None = None
        self._places: dict[int, int] = {}
        self._in_order = True
        self._begun = self._recording = False
        with writing(self.path):
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{self.path} is a file, but the results need a folder.")
            if is_input(self.path, self._inputs):
                raise InputError(f"{self.path} is an input. Write the results to another folder.")
            earlier = self._earlier()
        if earlier and not overwrite:
            raise InputError(
                f"{self.path} holds an earlier result. Pass --overwrite to replace it."
            )
        for name in ("frames.jsonl", "run.json", *self._names):
            check_target(self.path / name, overwrite, self._inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if not self._begun:
            return
        if kind is None:
            self._finish(True)
            return
        with suppress(Exception):  # The first error is the one to tell.
            # A recording cannot be made again, so it is never given up for an earlier result.
            repeatable = issubclass(kind, InputError) and not self._recording
            if not self._files or (repeatable and (self.path / _EARLIER).exists()):
                self._restore()
            else:
                self._finish(False)

    def add(self, estimate: AnyEstimate) -> None:
        """Append a line to ``frames.jsonl`` now. It replaces any earlier one of the same frame."""
        line = json.dumps(estimate_to_json(estimate)).encode() + b"\n"
        with writing(self.path / "frames.jsonl"):
            if self._lines is None:
                self._lines = self._claim("frames.jsonl").open("ab", buffering=0)
            place = self._lines.tell()
            if self._lines.write(line) < len(line):
                self._lines.truncate(place)
                raise OSError("the disk is full")
        self._in_order &= estimate.frame > next(reversed(self._places), -1)
        self._places[estimate.frame] = place

    def estimates(self) -> Iterator[AnyEstimate]:
        """What has been added, in order, read back from the disk."""
        self._sort()
        return read_estimates(self.path) if self._places else iter(())

    def write_run(self, run: Run | None = None, **entries: Any) -> None:
        """Add to ``run.json``. A path is stored as its `fingerprint`, since it may hold a name."""
        if run is not None:
            entries["input"] = {
                "kind": run.kind,
                **asdict(run.layout),
                "fps": run.fps,
                "spacing_mm": run.spacing_mm,
                "spacing_source": run.spacing_source,
                "chain": run.chain,
                "frames_without_pose": None if run.valid is None else int((~run.valid).sum()),
                "notes": run.notes,
            }
        self._record |= as_recorded(entries)
        self._begin()
        self._save_record(False)

    def write_registration(self, registration: Registration) -> None:
        document = {
            "format": FORMAT,
            "status": "ok" if registration.ok else "failed",
            "confidence": rounded(registration.confidence, 4),
            "ct_from_reference": rounded(registration.ct_from_reference, 8),
        }
        if registration.reason:
            document["reason"] = registration.reason
        with self.file("registration.json") as partial:
            partial.write_text(_indented(document), encoding="utf-8")

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """A path to write to, which becomes the file ``name`` once it is whole."""
        with atomic(self._claim(name)) as partial:
            yield partial

    def recorder(self, stem: str, tracked: bool) -> SequenceRecorder:
        """A recorder whose files, ``stem.igs.mhd`` and so on, belong to this result."""
        self._recording = True

        def claim(name: str) -> Path:
            path = self._claim(name)
            self._names.append(name)
            self._save_record(False)
            return path

        return SequenceRecorder(self.path / f"{stem}.igs.mhd", tracked, claim)

    def _earlier(self) -> list[Path]:
        """The files of the result that is here, apart from any that this one reads."""
        listed = []
        with suppress(InputError, KeyError, TypeError):
            listed = [str(name) for name in read_json(self.path / "run.json")["files"]]
        paths = [self.path / name for name in dict.fromkeys([*_CORE, *listed])]
        return [
            path
            for path in paths
            if path.is_file() and path.parent == self.path and not is_input(path, self._inputs)
        ]

    def _begin(self) -> None:
        if self._begun:
            return
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            for partial in self.path.glob(f"{PARTIAL}*"):
                partial.unlink()
            if self._overwrite:
                shutil.rmtree(self.path / _EARLIER, ignore_errors=True)
                for path in [*self._earlier(), *(self.path / name for name in self._names)]:
                    self._set_aside(path)
        self._begun = True
        self._save_record(False)

    def _claim(self, name: str) -> Path:
        self._begin()
        path = self.path / name
        if name not in self._files:
            check_target(path, self._overwrite, self._inputs)
            with writing(path):
                self._set_aside(path)
            self._files[name] = None
        return path

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            kept = self.path / _EARLIER / path.relative_to(self.path)
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.replace(kept)

    def _close_lines(self) -> None:
        if self._lines is not None:
            self._lines.close()
            self._lines = None

    def _sort(self) -> None:
        self._close_lines()
        if self._in_order:
            return
        path, places = self.path / "frames.jsonl", {}
        with atomic(path) as partial, path.open("rb") as source, partial.open("wb") as target:
            for frame, place in sorted(self._places.items()):
                source.seek(place)
                places[frame] = target.tell()
                target.write(source.readline())
        self._places, self._in_order = places, True

    def _save_record(self, finished: bool) -> None:
        names = dict.fromkeys([*self._files, *self._names])
        files = [name for name in names if (self.path / name).exists() or not finished]
        with atomic(self.path / "run.json") as partial:
            document = {**self._record, "finished": finished, "files": files}
            partial.write_text(_indented(document), encoding="utf-8")

    def _finish(self, finished: bool) -> None:
        self._sort()
        self._save_record(finished)
        if finished:
            shutil.rmtree(self.path / _EARLIER, ignore_errors=True)

    def _restore(self) -> None:
        self._close_lines()
        for name in [*self._files, "run.json"]:
            (self.path / name).unlink(missing_ok=True)
        if (earlier := self.path / _EARLIER).exists():
            for kept in files_in(earlier, deep=True):
                kept.replace(self.path / kept.relative_to(earlier))
            shutil.rmtree(earlier)


def read_run_record(path: PathLike) -> dict[str, Any] | None:
    """The ``run.json`` of a result folder, or the one beside its ``frames.jsonl``."""
    path = Path(path)
    path = (path if path.is_dir() else path.parent) / "run.json"
    if not path.is_file():
        return None
    record = read_json(path)
    with reading(path, "a result"):
        check_format(path, record)
    return record


def read_layout(path: PathLike) -> Layout | None:
    """The layout of the run that a result was made from, if the result records it."""
    stored = (read_run_record(path) or {}).get("input")
    with reading(Path(path), "a result"):
        return stored and Layout(
            stored["frames"], tuple(stored["size"]), tuple(stored["slicer_spacing"])
        )


def as_recorded(entries: dict[str, Any]) -> dict[str, Any]:
    """Values as ``run.json`` holds them."""
    return json.loads(json.dumps(entries, default=_plain))


def fingerprint(path: Path) -> str:
    """Tells one input from another without naming it, from a sample of its bytes."""
    digest = hashlib.sha256()
    files = files_in(path, deep=True) if path.is_dir() else [path]
    sample = max(2**20 // max(len(files), 1), 4096)
    for file in files:
        with reading(file), file.open("rb") as stream:
            size = file.stat().st_size
            digest.update(str(size).encode() + stream.read(sample))
            stream.seek(max(size - sample, 0))
            digest.update(stream.read(sample))
    return digest.hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return {"fingerprint": fingerprint(value) if value.exists() else None}
    return value.tolist()


def _indented(document: dict[str, Any]) -> str:
    """One line for each entry, so that a matrix is not spread over 26."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"
