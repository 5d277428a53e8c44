"""Looking at inputs before a job does."""

from pathlib import Path

from intraop.errors import InputError
from intraop.io.describe import Description, describe
from intraop.io.sources import PathLike


def inspect(path: PathLike, *, calibration: PathLike | None = None) -> list[Description]:
    """Tell what a file or folder holds and what is wrong with it, as ``intraop inspect`` does.

    Parameters
    ----------
    calibration
        A PLUS configuration, to check a recording's poses with.

    Returns
    -------
    list of Description
        The ``path``, ``kind``, ``facts`` and ``notes`` of each run, series and file. In a folder,
        one that cannot serve has an ``error``; given alone, it raises `InputError`.

    Examples
    --------
    >>> intraop.inspect("sweep.igs.mhd")[0].kind
    'PLUS sequence'
    """
    descriptions = list(describe(path, calibration))
    if not Path(path).is_dir() and (error := descriptions[0].error):
        raise InputError(error)
    return descriptions
