import numpy as np

from intraop.geometry import Frame, Status
from intraop.report.timeline import MAX_PICTURES
from intraop.workflows.live.kept import KeptFrames


def test_a_long_session_keeps_few_frames_and_the_start_of_each_doubtful_stretch():
    kept, image, starts = KeptFrames(), np.zeros((8, 8), np.uint8), range(101, 20_000, 997)
    lost = {start + n for start in starts for n in range(3)}
    for index in range(20_000):
        kept.add(Frame(image, index), Status.LOST if index in lost else Status.OK)
    indices = list(kept.by_index())
    assert set(starts) <= set(indices) and len(indices) <= MAX_PICTURES
    assert 0 < np.diff(indices).min() <= np.diff([*indices, 20_000]).max() <= 256
