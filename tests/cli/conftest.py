import contextlib
import io
from types import SimpleNamespace

import pytest

from intraop.cli import main


def intraop(*arguments):
    """Run the command in this process, and give its exit status and what it printed."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main([str(argument) for argument in arguments])
    out, err = (stream.buffer.getvalue().decode() for stream in (out, err))
    return SimpleNamespace(status=ended.value.code, out=out, err=err)


@pytest.fixture(name="intraop")
def _intraop():
    return intraop
