from contextlib import closing

import pytest


@pytest.fixture
def app():
    from tests.slicer.headless import Slicer

    with closing(Slicer()) as slicer:
        yield slicer
