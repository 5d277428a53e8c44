"""Writing a file so that it is whole or absent, and never lands on an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from intraop.errors import InputError, JobError
from intraop.io.sources import PathLike

PARTIAL = ".partial-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk, or any other failed write, into a `JobError` that names the file."""
    try:
        yield
    except OSError as error:
        raise JobError(f"{path} could not be written: {error.strerror or error}.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A hidden path with the same suffix to write to, which becomes ``path`` on success."""
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def output_file(
    path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()
) -> Iterator[Path]:
    """`atomic`, after checking that nothing would be lost."""
    path = Path(path)
    check_target(path, overwrite, input_files(inputs))
    with atomic(path) as partial:
        yield partial


def input_files(inputs: Iterable[PathLike | None]) -> list[Path]:
    """The inputs that were given, and the data files that detached headers go with."""
    paths = [Path(each) for each in inputs if each is not None]
    headers = [path for path in paths if path.suffix.lower() in (".mhd", ".nhdr")]
    return paths + [path.with_suffix(end) for path in headers for end in (".raw", ".zraw")]


def is_input(path: Path, inputs: Iterable[Path]) -> bool:
    return path.exists() and any(each.exists() and path.samefile(each) for each in inputs)


def check_target(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse to replace an input, a file in an input folder or, unasked, any other file."""
    with writing(path):
        if not path.exists():
            return
        if is_input(path, inputs) or is_input(path.parent, inputs):
            raise InputError(f"{path} is an input, so it cannot be written. Choose another output.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, but a file is to be written there.")
        if not overwrite:
            raise InputError(f"{path} exists. Pass --overwrite to replace it.")
