import pytest

from intraop.liver import Anatomy, Sweep
from intraop.simulate.ultrasound import RIGID, liver_case


@pytest.fixture(scope="session")
def exam():
    return liver_case(1, frames=130, sweep_frames=40, fps=10, shift_mm=22, realism=RIGID)


@pytest.fixture(scope="session")
def frames(exam):
    return list(exam.frames)


@pytest.fixture(scope="session")
def anatomy(exam):
    return Anatomy(exam.liver, exam.vessels, exam.ct)


@pytest.fixture(scope="session")
def sweep(exam):
    sweep = Sweep()
    for frame in exam.sweep:
        sweep.add(frame)
    return sweep
