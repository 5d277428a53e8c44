from types import SimpleNamespace

import pytest

from intraop.simulate.xray import Conditions, wire_case


@pytest.fixture(scope="session")
def run():
    """Twelve frames of a clear wire that advances."""
    case = wire_case(3, 12, Conditions(clutter=False, dip_over_noise=(4, 4)))
    return SimpleNamespace(frames=list(case.frames), truth=case.truth)


@pytest.fixture(scope="session")
def empty():
    """The same run with only the catheter."""
    return list(wire_case(3, 12, Conditions(clutter=False, dip_over_noise=(4, 4), wire=False)))
