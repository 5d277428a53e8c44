"""Pairing images with poses, on a clock of the test's own."""

from dataclasses import replace

import numpy as np
import pytest

from intraop.geometry.transforms import affine, rigid
from intraop.igtl.frames import FrameAssembler
from intraop.igtl.messages import Image, Message, Transform
from intraop.igtl.poses import Poses
from tests.live.peers import PROBE_FROM_IMAGE, image, probe_pose, stamp

CALIBRATION = {("Image", "Probe"): PROBE_FROM_IMAGE}
TRACKER_FROM_REFERENCE = rigid((1, 0.2, -0.4), (100, 50, -900))
TIMES = np.arange(12) / 30


def truth(time_s):
    return probe_pose(time_s) @ PROBE_FROM_IMAGE


def transform(time_s, name="ProbeToReference", matrix=None, **metadata):
    matrix = probe_pose(time_s) if matrix is None else matrix
    return Message(name, Transform(matrix), stamp(time_s), metadata)


def assembled(batches, calibration=CALIBRATION, **options):
    """``batches`` are each a time of arrival and the messages that come then."""
    assembler, arrivals = FrameAssembler(Poses(calibration), **options), []
    for now, messages in batches:
        for message in messages:
            assembler.add(message, now)
            arrivals += assembler.ready(now)
    return [*arrivals, *assembler.ready(np.inf)]


def posed(arrivals):
    return [arrival.frame.reference_from_image is not None for arrival in arrivals]


def through_tracker(t):
    return [
        transform(t, "ProbeToTracker", TRACKER_FROM_REFERENCE @ probe_pose(t)),
        image(t),
        transform(t, "TrackerToReference", np.linalg.inv(TRACKER_FROM_REFERENCE)),
        transform(t, "StylusToReference", np.eye(4), TransformStatus="MISSING"),
    ]


def in_metadata(t):
    numbers = " ".join(map(str, probe_pose(t).ravel()))
    return [image(t, ProbeToReferenceTransform=numbers, ProbeToReferenceTransformStatus="OK")]


STYLES = {
    "pose after image": (lambda t: [image(t), transform(t)], CALIBRATION),
    "pose before image": (lambda t: [transform(t), image(t)], CALIBRATION),
    "through the tracker": (through_tracker, CALIBRATION),
    "in the image's metadata": (in_metadata, CALIBRATION),
    "the image's own": (lambda t: [image(t), transform(t, "ImageToReference", truth(t))], None),
    "embedded": (lambda t: [image(t, "Image_Reference", truth(t))], None),
    "embedded, any name": (lambda t: [image(t, "US", truth(t))], None),
    "embedded and witnessed": (lambda t: [image(t, "Image_Ras", truth(t)), transform(t)], None),
    "embedded calibration": (
        lambda t: [image(t, "Image_Probe", PROBE_FROM_IMAGE), transform(t)],
        None,
    ),
    "the user's calibration wins": (
        lambda t: [image(t, "Image_Reference", 1.1 * truth(t)), transform(t)],
        CALIBRATION,
    ),
}


@pytest.mark.parametrize("style", STYLES)
def test_every_way_of_sending_a_pose(style):
    messages, calibration = STYLES[style]
    arrivals = assembled([(t, messages(t)) for t in TIMES], calibration)
    assert [a.frame.index for a in arrivals] == list(range(len(TIMES)))
    for time_s, arrival in zip(TIMES, arrivals, strict=True):
        np.testing.assert_allclose(arrival.frame.reference_from_image, truth(time_s), atol=1e-6)
        assert (arrival.frame.reference, arrival.stamp) == ("Reference", stamp(time_s))
        assert arrival.frame.time_s == pytest.approx(time_s, abs=1e-5)


def test_poses_that_come_two_frames_late_pair_by_their_time():
    batches = [(t, [image(t), transform(t - 2 / 30)]) for t in TIMES]
    for time_s, arrival in zip(TIMES[:-2], assembled(batches), strict=False):
        np.testing.assert_allclose(arrival.frame.reference_from_image, truth(time_s), atol=1e-6)


@pytest.mark.parametrize("lag_s", [0.045, -0.045])
def test_a_known_lag_with_a_tracker_at_its_own_rate(lag_s):
    batches = [(t, [image(t)]) for t in TIMES]
    batches += [(t, [transform(t)]) for t in np.arange(-0.1, 0.5, 1 / 47)]
    arrivals = assembled(sorted(batches, key=lambda batch: batch[0]), lag_s=lag_s)
    for time_s, arrival in zip(TIMES, arrivals, strict=True):
        expected = truth(
            time_s - lag_s
        )  # The probe moves 0.08 mm in the 2 ms that count as one time.
        np.testing.assert_allclose(arrival.frame.reference_from_image, expected, atol=0.09)


STALE = PROBE_FROM_IMAGE @ rigid((0, 0, 0.1))
HIDDEN = {
    "not sent": lambda t: [],
    "identity": lambda t: [transform(t, matrix=np.eye(4))],
    "status": lambda t: [transform(t, TransformStatus="OUT_OF_VIEW")],
    "flag": lambda t: [transform(t, TransformValid="false")],
    "not a number": lambda t: [transform(t, matrix=affine(np.full((3, 3), np.nan)))],
}


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize("sign", HIDDEN)
@pytest.mark.parametrize("hidden", [{5}, set(range(3, 10))])
def test_a_hidden_marker_gives_no_pose(embedded, sign, hidden):
    def messages(n, t):
        sent = HIDDEN[sign](t) if n in hidden else [transform(t)]
        if embedded:
            return [image(t, "Image_Reference", STALE if n in hidden else truth(t)), *sent]
        return [image(t), *sent]

    batches = [(t, messages(n, t)) for n, t in enumerate(TIMES)]
    arrivals = assembled(batches, None if embedded else CALIBRATION)
    assert posed(arrivals) == [n not in hidden for n in range(len(TIMES))]
    assert "ProbeToReference" in arrivals[5].problem


def test_the_status_in_an_images_metadata_overrules_its_embedded_pose():
    def fields(n):
        status = "MISSING" if n in (0, 6) else "OK"
        return {"ReferenceToTrackerTransformStatus": status, "StylusToTrackerTransformStatus": "NO"}

    batches = [
        (t, [image(t, "Image_Reference", truth(t), **fields(n))]) for n, t in enumerate(TIMES)
    ]
    assert posed(assembled(batches, None)) == [n not in (0, 6) for n in range(len(TIMES))]


def test_a_hidden_reference_does_not_fall_back_on_the_tracker():
    batches = [(t, through_tracker(t)[: 4 if n < 4 else 2]) for n, t in enumerate(TIMES)]
    assert posed(assembled(batches)) == [n < 4 for n in range(len(TIMES))]


def test_identity_counts_when_the_source_vouches_for_it():
    still = {"matrix": np.eye(4), "TransformStatus": "OK"}
    assert all(posed(assembled([(t, [image(t), transform(t, **still)]) for t in TIMES])))


def test_a_missing_link_is_named_with_what_was_seen():
    problem = assembled([(0, [image(0), transform(0, "ProbeToTracker")])], None)[0].problem
    assert all(word in problem for word in ("ImageToProbe", "ProbeToTracker", "`calibration`"))


@pytest.mark.parametrize("change", [{"shape": (50, 48)}, {"DepthMm": "90"}])
def test_a_change_of_depth_or_size_voids_the_calibration(change):
    def settings(n):
        return {"DepthMm": "150"} | (change if 4 <= n < 8 else {})

    arrivals = assembled(
        [(t, [image(t, **settings(n)), transform(t)]) for n, t in enumerate(TIMES)]
    )
    conflicts = [arrivals[0].frame.setup.conflict(arrival.frame.setup) for arrival in arrivals]
    assert [bool(each) for each in conflicts] == [4 <= n < 8 for n in range(len(TIMES))]
    assert "calibration no longer holds" in conflicts[4]


def test_a_needle_is_paired_with_the_image_and_when_hidden_holds_nothing_up():
    needle_from_tip, needle = rigid((0, 0, 0), (0, 0, 150)), rigid((0.5, 0, 1), (7, 8, 9))
    calibration = CALIBRATION | {("NeedleTip", "Needle"): needle_from_tip}
    assembler, arrivals = FrameAssembler(Poses(calibration, ["NeedleTip"])), []
    for n, t in enumerate(TIMES):
        seen = transform(t, "NeedleToTracker", TRACKER_FROM_REFERENCE @ needle)
        hidden = transform(t, "NeedleToTracker", np.eye(4))
        for message in through_tracker(t) + ([seen] if n < 4 else [hidden] if n < 8 else []):
            assembler.add(message, t)
            arrivals += assembler.ready(t)
        arrivals += assembler.ready(t + 0.025)
        assert len(arrivals) == n + 1
    assert all(posed(arrivals))
    for arrival in arrivals[:4]:
        tip = arrival.frame.tools["NeedleTip"]
        np.testing.assert_allclose(tip, needle @ needle_from_tip, atol=1e-6)
    assert all(arrival.frame.tools["NeedleTip"] is None for arrival in arrivals[4:])


def test_a_needle_that_is_never_sent_is_named():
    poses = Poses(CALIBRATION, ["Stylus"])
    poses.add_transform("ProbeToReference", 0.0, probe_pose(0))
    assert "'Stylus'; there are Image, Probe, Reference" in poses.missing_tool()


def test_time_goes_on_rising_when_the_sources_clock_begins_again():
    batches = [(n / 30, [image(t), transform(t)]) for n, t in enumerate([*TIMES, *TIMES])]
    arrivals = assembled(batches)
    np.testing.assert_allclose(np.diff([a.frame.time_s for a in arrivals]), 1 / 30, atol=1e-5)
    for time_s, arrival in zip([*TIMES, *TIMES], arrivals, strict=True):
        np.testing.assert_allclose(arrival.frame.reference_from_image, truth(time_s), atol=1e-6)


def test_x_ray_in_colour_among_other_images():
    assembler, grey = FrameAssembler(), image(0, "Fluoro")
    colour = Image(grey.content.pixels.repeat(3, axis=3), affine(np.diag([0.2, 0.3, 1])))
    assembler.add(Message("Volume", Image(np.zeros((3, 4, 4, 1)), np.eye(4))), 0)
    assert "volume of 3 slices" in assembler.refusal
    for message in (replace(grey, content=colour), image(0, "Other")):
        assembler.add(message, 0)
    (arrival,) = assembler.ready(0)
    np.testing.assert_array_equal(arrival.frame.image, grey.content.pixels[0, ..., 0])
    assert arrival.frame.spacing_mm == pytest.approx((0.2, 0.3))


@pytest.mark.parametrize("hidden", [np.eye(4), PROBE_FROM_IMAGE])
def test_with_no_status_at_all_an_embedded_pose_that_is_no_pose_is_noticed(hidden):
    poses = [hidden if n == 5 else truth(t) for n, t in enumerate(TIMES)]
    batches = [
        (t, [image(t, "Image_Reference", pose)]) for t, pose in zip(TIMES, poses, strict=True)
    ]
    assert posed(assembled(batches)) == [n != 5 for n in range(len(TIMES))]


@pytest.mark.parametrize("tool", ["AblationProbe", "RfProbe", "SecondProbe"])
@pytest.mark.parametrize("calibration", [None, CALIBRATION, {("Image", "Transducer"): np.eye(4)}])
def test_a_hidden_tool_that_is_called_a_probe_is_not_the_imaging_probe(tool, calibration):
    def messages(n, t):
        fields = {f"{tool}ToTrackerTransformStatus": "MISSING"}
        fields["ProbeToTrackerTransformStatus"] = "MISSING" if n == 5 else "OK"
        return [image(t, "Image_Reference", truth(t), **fields)]

    arrivals = assembled([(t, messages(n, t)) for n, t in enumerate(TIMES)], calibration)
    assert posed(arrivals) == [n != 5 for n in range(len(TIMES))]


def test_an_imaging_probe_of_another_name_still_vouches_for_the_pose():
    def messages(n, t):
        fields = {"AblationProbeToTrackerTransformStatus": "MISSING"}
        fields["C52ProbeToTrackerTransformStatus"] = "MISSING" if n == 5 else "OK"
        return [image(t, "Image_Reference", truth(t), **fields)]

    arrivals = assembled([(t, messages(n, t)) for n, t in enumerate(TIMES)], None)
    assert posed(arrivals) == [n != 5 for n in range(len(TIMES))]


@pytest.mark.parametrize(
    ("offset_s", "words"),
    [(-1.6e9, "1,600,000,000.0 s earlier"), (-0.5, "0.5 s earlier"), (37, "37.0 s later")],
)
def test_clocks_that_differ_are_named_and_not_taken_for_a_hidden_marker(offset_s, words):
    times = np.arange(0, 40 if offset_s > 0 else 2, 0.125)
    batches = [(t, [image(t), transform(t + offset_s, matrix=probe_pose(t))]) for t in times]
    arrivals = assembled(batches)[:-5]
    assert not any(posed(arrivals))
    assert all("one clock" in arrival.problem for arrival in arrivals)
    assert words.split(" s ")[1] in arrivals[0].problem
    assert words.split(".")[0] in arrivals[0].problem


def test_a_marker_that_is_hidden_for_long_is_not_taken_for_a_clock():
    batches = [(t, [image(t), transform(t)][: 1 + (t < 1)]) for t in np.arange(0, 6, 0.1)]
    assert "marker hidden" in assembled(batches)[-1].problem


@pytest.mark.parametrize("probe", ["UltrasoundProbe", "CurvilinearProbe1"])
def test_a_name_that_was_cut_at_twenty_bytes_is_completed(probe):
    batches = [(t, [image(t), transform(t, f"{probe}ToReference"[:20])]) for t in TIMES]
    last = assembled(batches, {("Image", probe): PROBE_FROM_IMAGE})[-1]
    np.testing.assert_allclose(last.frame.reference_from_image, truth(TIMES[-1]), atol=1e-6)
    assert last.frame.reference == "Reference"


def test_a_name_that_was_cut_beyond_completing_is_said_to_be():
    probe = "CurvilinearProbeC52"
    batches = [(0, [image(0), transform(0, f"{probe}ToReference"[:20])])]
    assert "cut at 20 bytes" in assembled(batches, {("Image", probe): PROBE_FROM_IMAGE})[0].problem
