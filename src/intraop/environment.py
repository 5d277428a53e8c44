"""What our dependencies must be told before they are imported.

The package calls this as it loads, so it holds for the command, for a host program and for every
worker process. Only the standard library may be imported here.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path


def switch_off_telemetry() -> None:
    """Keep ONNX Runtime from storing a device id and calling its maker, as it does on import."""
    if "onnxruntime" in sys.modules and "ORT_DISABLE_TELEMETRY" not in os.environ:
        warnings.warn(
            "onnxruntime was imported before intraop, and may already have started to report this "
            "computer to its maker. Nothing of intraop's work is reported. To stop it wholly, "
            "import intraop first or set ORT_DISABLE_TELEMETRY=1.",
            RuntimeWarning,
            stacklevel=3,
        )
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def let_blas_threads_rest() -> None:
    """After each product of matrices, OpenBLAS's threads would spin for longer than a frame lasts.

    They would take a whole core from the tracker and the page. The value is in powers of two of
    processor cycles.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def find_room_for_kernels() -> None:
    """Give Numba a cache among the temporary files, if it can write in none of its own places."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises for an unknown user.)
    caches = "Library/Caches" if sys.platform == "darwin" else ".cache"
    places = [
        os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__"),
        Path(__file__).with_name("__pycache__"),
        Path(os.environ.get("XDG_CACHE_HOME") or home / caches, "numba"),
    ]
    if sys.platform == "win32" or any(_can_write(Path(place)) for place in places):
        return
    folder = Path(tempfile.gettempdir(), f"intraop-kernels-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(0o700, exist_ok=True)
    # A cache holds code that we run, so nobody else may be able to write in it.
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o022:
        folder = Path(tempfile.mkdtemp(prefix="intraop-kernels-"))
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def _can_write(folder: Path) -> bool:
    """Whether this folder can be written in, or made."""
    folder = folder.absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
