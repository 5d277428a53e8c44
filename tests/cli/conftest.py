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


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of a short ``intraop demo``, whose inputs serve the other commands."""
    folder = tmp_path_factory.mktemp("démo 1") / "intraop-demo"
    ran = intraop("demo", "-o", folder, "--frames", 36)
    assert ran.status == 0, ran.err
    return folder


@pytest.fixture
def anatomy(demo):
    inputs = demo / "inputs"
    return ["--liver", inputs / "liver.nii.gz", "--vessels", inputs / "vessels.nii.gz"]
