import csv
import json

import numpy as np
import pytest

import intraop
from intraop.errors import InputError
from intraop.io import read_corrections
from intraop.simulate.xray import Conditions, wire_case


@pytest.fixture(scope="module")
def case():
    case = wire_case(2, 6, Conditions(clutter=False, contrast=False, stent=True))
    return np.array([frame.image for frame in case]), case.truth


def write(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def tracked(case, tmp_path_factory):
    """On a screen, from a frame that was drawn and another that was clicked."""
    folder, (images, truth) = tmp_path_factory.mktemp("wire"), case
    screens = np.pad(images, [(0, 0), (0, 200), (0, 700)])
    drawn = {"frame": 1, "points": truth[1].points.tolist()}
    init = write(folder / "c.jsonl", drawn, {"frame": 5, "ends": truth[5].points[[0, -1]].tolist()})
    options = {"crop": "0,0,512,512", "fps": 15, "spacing_mm": 0.25, "no_report": True}
    intraop.track_wire(screens, init=init, out=folder / "out", **options)
    return screens, folder / "out"


def test_clicked_frames_are_scored_and_drawn_ones_are_not(case, tracked):
    truth = dict(enumerate(case[1]))
    truth[3] = truth[3].reversed()
    scores = intraop.score_wire(tracked[1], truth)
    assert [row["frame"] for row in scores.table] == [0, 2, 3, 4, 5]
    assert scores.metrics["curve_px"]["mean"] < 0.6
    assert "given there: frame 1." in scores.summary and "truth in 1: frame 3." in scores.summary


def test_a_record_that_does_not_list_its_given_frames_is_scored_alike(case, tracked):
    result = intraop.open_result(tracked[1])
    del result.record["given_frames"]
    assert intraop.score_wire(result, dict(enumerate(case[1]))).details["given_frames"] == (1,)


def test_the_tip_has_a_row_for_each_frame(case, tracked):
    with (tracked[1] / "tip.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    for row, truth in zip(rows, case[1], strict=True):
        assert [float(row["x_px"]), float(row["y_px"])] == pytest.approx(truth.points[-1], abs=5)
        assert float(row["length_mm"]) == pytest.approx(truth.length / 4, abs=2.5)


def test_enhancement_says_its_alignment_and_takes_only_its_own_run(tracked):
    screens, result = tracked[0], intraop.open_result(tracked[1])
    enhanced = intraop.enhance_wire(screens.astype(np.uint16), result, keep_text=True)
    assert enhanced.alignment == enhanced.record["alignment"] == "markers"
    assert "two markers" in enhanced.sections[0].verdict
    options = {"keep_text": True, "no_report": True}
    with pytest.raises(InputError, match="another run"):
        intraop.enhance_wire(screens[::-1], result, **options)
    del result.record["pixels"]
    assert intraop.enhance_wire(screens, result, **options).alignment == "markers"
    with pytest.raises(InputError, match="another run"):
        intraop.enhance_wire(np.roll(screens, 9, axis=(1, 2)), result, **options)


def test_the_doubtful_frames_of_a_result_are_not_taken_as_drawn(tmp_path):
    sure = {"frame": 0, "status": "ok", "points": [[1, 2], [30, 40]]}
    doubtful = sure | {"frame": 1, "status": "uncertain"}
    given = read_corrections(write(tmp_path / "a.jsonl", sure, doubtful))
    assert list(given.curves) == [0] and "uncertain" in given.notes[0]
    assert list(read_corrections(write(tmp_path / "b.jsonl", doubtful)).curves) == [1]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([{"frame": 0, "ends": [[1, 2], [3, 4], [5, 6]]}], "two points"),
        ([{"frame": 0, "ends": [[1, 2], [1, 2]]}], "two different points"),
        ([{"frame": 0, "ends": "here"}], "2 numbers"),
        ([{"frame": 0.5, "ends": [[1, 2], [3, 4]]}], "whole number"),
        ([{"frame": 0, "ends": [[1, 2], [3, 4]]}] * 2, "several lines"),
    ],
)
def test_bad_clicks_are_refused(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_corrections(write(tmp_path / "c.jsonl", *lines))
