import cv2
import numpy as np

from intraop import io
from intraop.geometry import Curve, Frame, Status, WireEstimate
from intraop.report.page import page
from intraop.report.redact import Redaction
from intraop.report.timeline import MAX_PICTURES
from intraop.report.video import write_videos
from intraop.report.wire import wire_section
from intraop.wire import MotionSignals

MARKUP = '</script><img src=x onerror="document.title=1"> & $data'


def estimate(index, status=Status.OK, reason=None, curve=None):
    curve = None if status == Status.LOST else curve or Curve([[20, 30 + index], [180, 30 + index]])
    return WireEstimate(index, index / 15, status, 0.5, 5.0, reason, curve=curve)


def test_stepping_doubtful_frames_clicks_and_text(browse):
    frames = [Frame(np.full((100, 200), 10 * n, np.uint8), n) for n in range(20)]
    estimates = [estimate(n) for n in range(20)]
    estimates[7], estimates[15] = estimate(7, Status.UNCERTAIN, MARKUP), estimate(15, Status.LOST)
    section = wire_section(lambda: estimates, frames, Redaction(frames))
    seen = browse(
        [section],
        """
        const colour = (canvas, x, y) => [...canvas.getContext("2d")
          .getImageData(x * canvas.width, y * canvas.height, 1, 1).data].slice(0, 3);
        const pane = $(".panes canvas"), seen = { steps: [] };
        const keys = [["ArrowRight"], ["ArrowRight", true], ["d"], ["End"], ["d"]];
        for (const [key, shiftKey] of keys) {
          await press(key, { shiftKey });
          seen.steps.push($(".readout").textContent);
        }
        seen.wire = colour(pane, 0.25, 37.5 / 100);
        await press("o");
        seen.hidden = colour(pane, 0.25, 37.5 / 100);
        Object.assign($("[type=range]"), { value: 3 }).dispatchEvent(new Event("input"));
        seen.scrubbed = $(".readout").textContent;
        seen.strip = [1.5, 7.5, 15.5].map((n) => colour($(".timeline canvas"), n / 20, 0.5));
        const box = pane.getBoundingClientRect();
        for (const [x, y] of [[20, 80], [151, 9]]) pane.dispatchEvent(new MouseEvent("click", {
          clientX: box.left + (x + 0.5) / 200 * box.width,
          clientY: box.top + (y + 0.5) / 100 * box.height }));
        await press(" ");
        return { ...seen, ends: $("code").textContent, played: $(".readout").textContent,
          title: document.title, text: document.body.innerText };
        """,
    )
    expected = ["okFrame 1,", "okFrame 11,", "lostFrame 15,", "okFrame 19,", "uncertainFrame 7,"]
    assert all(step.startswith(start) for step, start in zip(seen["steps"], expected, strict=True))
    assert "Frame 3," in seen["scrubbed"] and "Frame 3," not in seen["played"]
    assert seen["wire"][0] - seen["wire"][2] > 100  # Amber, where frame 7's wire is.
    np.testing.assert_allclose(seen["hidden"], [255 * 7 / 19] * 3, atol=2)
    assert seen["strip"][1:] == [[251, 191, 36], [248, 90, 90]] and seen["strip"][0][0] < 50
    assert seen["ends"] == "--ends 20,80 151,9"
    assert seen["steps"][-1].endswith(MARKUP) and seen["title"] == "intraop report"
    assert "not a medical device" in seen["text"] and "18 of 20 frames are ok" in seen["text"]


def test_a_long_noisy_run_stays_under_30_mb_and_shows_its_doubtful_frames():
    noise = Frame(np.random.default_rng(0).integers(0, 255, (512, 512), np.uint8))
    count, curve = 14_000, Curve(np.random.default_rng(0).uniform(0, 700, (1000, 2)))
    estimates = [estimate(n, curve=curve) for n in range(count)]
    estimates[12_347] = estimate(12_347, Status.LOST)
    section = wire_section(lambda: estimates, [noise] * count, Redaction([noise]))
    shown = [shot["frame"] for shot in section.player["shots"]]
    assert len(shown) == MAX_PICTURES and {0, 12_347, count - 1} <= set(shown)
    assert section.player["levels"].count(2) == 1
    assert len(page([section]).encode()) < 30e6


def test_the_compensated_video_stands_still(tmp_path):
    shifts = np.outer(np.sin(np.arange(12)), (6, 14))
    centres = np.rint(np.add(shifts, (100, 60))).astype(int).tolist()
    images = [cv2.circle(np.zeros((121, 201), np.uint8), centre, 9, 255, -1) for centre in centres]
    run = io.Run.of([Frame(image, n, n / 15) for n, image in enumerate(images)])
    signals = MotionSignals(None, None, shifts, None, None, None, None)
    with io.ResultFolder(tmp_path) as out:
        write_videos(out, run, map(estimate, range(12)), Redaction(run), signals)
    for frame in io.read(tmp_path / "breathing-compensated.mp4"):
        np.testing.assert_allclose(np.argwhere(frame.image > 128).mean(axis=0), (60, 100), atol=0.7)
    assert io.read(tmp_path / "overlay.mp4")[5].image[30:45, 30:60].mean(axis=1).argmax() == 5
