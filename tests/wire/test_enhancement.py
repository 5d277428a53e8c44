from dataclasses import replace

import numpy as np
import pytest

from benchmarks.wire_stent import measure
from intraop.errors import InputError
from intraop.geometry import Curve
from intraop.simulate.xray import Conditions, wire_case
from intraop.wire import enhance

CLEAR = Conditions(clutter=False, contrast=False, dip_over_noise=(3, 3))


@pytest.fixture(scope="module")
def stent():
    case = wire_case(2, 12, replace(CLEAR, stent=True, advancing=True))
    return case, list(case), dict(enumerate(case.truth))


def test_markers_and_struts_stay_sharp_while_the_wire_slides_through(stent):
    case, frames, curves = stent
    assert np.ptp([curve.length for curve in case.truth]) > 10
    enhanced = enhance(frames, curves)
    assert enhanced.alignment == "markers"
    assert enhanced.markers == pytest.approx(case.markers(enhanced.reference), abs=1)
    markers, struts, gain = measure(case, enhanced)
    assert min(markers, struts) > 0.9 and gain > 2.5


def test_light_markers_on_a_screen_are_found_too(stent):
    case, frames, curves = stent
    frames = [replace(f, image=np.pad(255 - f.image, [(100, 200), (300, 600)])) for f in frames[:4]]
    moved = {index: Curve(curves[index].points + np.array([300, 100])) for index in range(4)}
    markers = enhance(frames, moved, reference=1).markers
    assert markers == pytest.approx(case.markers(1) + np.array([300, 100]), abs=1)


def test_doubtful_frames_serve_where_they_show_the_markers_and_not_otherwise(stent, run):
    _, frames, curves = stent
    enhanced = enhance(frames, {5: curves[5]}, count=4, guesses=curves)
    assert (enhanced.alignment, enhanced.reference, len(enhanced.frames)) == ("markers", 5, 4)
    trusted = {index: run.truth[index] for index in (0, 1)}
    assert enhance(run.frames, trusted, guesses={2: run.truth[2]}).frames == [0, 1]


def test_noise_is_not_taken_for_markers():
    case = wire_case(3, 8, replace(CLEAR, dip_over_noise=(1, 1)))
    assert enhance(list(case), dict(enumerate(case.truth))).alignment == "wire"


def test_curves_of_another_run_are_refused(stent, run):
    with pytest.raises(InputError, match="another run"):
        enhance(run.frames, stent[2])
