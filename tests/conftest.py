from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real images beside the checkout. Tests that ask for it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of a short ``intraop demo``, whose inputs serve the other commands."""
    from tests.cli.conftest import intraop

    folder = tmp_path_factory.mktemp("démo 1") / "intraop-demo"
    ran = intraop("demo", "-o", folder, "--frames", 36)
    assert ran.status == 0, ran.err
    return folder


@pytest.fixture
def anatomy(demo):
    inputs = demo / "inputs"
    return ["--liver", inputs / "liver.nii.gz", "--vessels", inputs / "vessels.nii.gz"]
