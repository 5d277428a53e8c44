"""Tells one input from another without naming it."""

import hashlib
from functools import lru_cache, partial
from pathlib import Path

from zlib_ng import zlib_ng

from intraop.io.outputs import input_files
from intraop.io.sources import files_in, reading

_BLOCK = 2**20
_SAMPLED_DIGITS = 16


def fingerprint(path: Path) -> str:
    """A digest of every byte of a file, with its detached data, or of a folder's files."""
    digest = hashlib.sha256()
    for file in _files(path):
        with reading(file):
            stat = file.stat()
            digest.update(_checksums(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        if path.is_dir():  # Names give the order of pictures, and the meaning of masks.
            digest.update(file.relative_to(path).as_posix().encode(errors="replace"))
    return digest.hexdigest()[:32]


def is_unchanged(path: Path, stored: str | None, since_ns: int) -> bool:
    """Whether ``path`` is the input whose fingerprint was ``stored`` at the time ``since_ns``.

    Version 0.1.0 sampled only the ends of each file, so for its results the time counts too.
    """
    if stored is None or not path.exists():
        return False
    if len(stored) != _SAMPLED_DIGITS:
        return fingerprint(path) == stored
    return _sampled(path) == stored and all(f.stat().st_mtime_ns <= since_ns for f in _files(path))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return input_files([path])
    files = files_in(path, deep=True)
    # Results may be kept inside the folder that they were made from.
    results = {file.parent for file in files if file.name in ("run.json", "batch.json")} - {path}
    return [file for file in files if results.isdisjoint(file.parents)]


@lru_cache(maxsize=2**16)
def _checksums(file: Path, *state: int) -> bytes:
    """A CRC of each block, which is as quick as reading. ``state`` only keys the cache."""
    with file.open("rb") as stream:
        blocks = iter(partial(stream.read, _BLOCK), b"")
        return hashlib.sha256(b"".join(zlib_ng.crc32(b).to_bytes(4) for b in blocks)).digest()


def _sampled(path: Path) -> str:
    digest = hashlib.sha256()
    files = files_in(path, deep=True) if path.is_dir() else [path]
    sample = max(2**20 // max(len(files), 1), 4096)
    for file in files:
        with reading(file), file.open("rb") as stream:
            size = file.stat().st_size
            digest.update(str(size).encode() + stream.read(sample))
            stream.seek(max(size - sample, 0))
            digest.update(stream.read(sample))
    return digest.hexdigest()[:_SAMPLED_DIGITS]
