from contextlib import closing

import pytest

from tests.live.peers import RawSource


@pytest.fixture
def plus():
    with closing(RawSource()) as source:
        yield source
