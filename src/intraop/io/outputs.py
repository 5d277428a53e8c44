"""Writing a file so that it is whole or absent, and never lands on an input or a recording."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from intraop.errors import InputError, JobError
from intraop.io.metaimage_nrrd import read_header
from intraop.io.sources import Format, PathLike, format_of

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
    path, protected = Path(path), input_files(inputs)
    check_target(path, overwrite, protected)
    with atomic(path) as partial:
        yield partial
        check_target(path, overwrite, protected)  # Another job may have written it meanwhile.


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other jobs out of it. If it stays empty, it goes again.

    The system releases the lock of a job that is killed.
    """
    from filelock import FileLock, Timeout

    made = [each for each in (folder, *folder.parents) if not each.exists()]
    lock = FileLock(folder / ".lock", blocking=False, thread_local=False)
    with writing(folder):
        if not (made or folder.is_dir()):
            raise InputError(f"{folder} is a file, but the results need a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another job is writing to {folder}. Wait for it, or choose another folder."
            ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there the release removes the file.
            Path(lock.lock_file).unlink()
        lock.release()
        with suppress(OSError):
            for each in made:
                each.rmdir()


def input_files(inputs: Iterable[PathLike | None]) -> list[Path]:
    """The inputs that were given, and the data files that detached headers name."""
    paths = [Path(each) for each in inputs if each is not None]
    for header in [path for path in paths if path.suffix.lower() in (".mhd", ".nhdr")]:
        with suppress(InputError):  # Its reader will say what is wrong with it.
            paths.append(read_header(header).data_path)
    return paths


def is_input(path: Path, inputs: Iterable[Path]) -> bool:
    return path.exists() and any(each.exists() and path.samefile(each) for each in inputs)


def check_target(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse to replace an input, a file in an input folder, a recording or, unasked, any file."""
    with writing(path):
        if not path.exists():
            return
        if is_input(path, inputs) or is_input(path.parent, inputs):
            raise InputError(f"{path} is an input, so it cannot be written. Choose another output.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, but a file is to be written there.")
        if _is_recording(path):
            raise InputError(f"{path} is a recording, so it is kept. Choose another output.")
        if not overwrite:
            raise InputError(f"{path} exists. Pass `overwrite` to replace it.")


def _is_recording(path: Path) -> bool:
    """Whether it holds images as a scanner gave them, which no job can make again."""
    found = format_of(path)
    if found is Format.METAIMAGE_NRRD:
        with suppress(InputError):
            return read_header(path).is_recording
    scanned = found in (Format.DICOM, Format.VIDEO, Format.PICTURE)
    return scanned or path.suffix.lower() in (".raw", ".zraw")
