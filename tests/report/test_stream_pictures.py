import itertools
from contextlib import closing
from types import SimpleNamespace

import numpy as np

from intraop.geometry import Frame
from intraop.report import stream_pictures
from intraop.report.stream_pictures import StreamPictures


def test_a_stream_that_begins_blank_and_changes_size_is_shown_in_full_contrast(monkeypatch):
    clock = SimpleNamespace(perf_counter=itertools.count(1).__next__)
    monkeypatch.setattr(stream_pictures, "time", clock)
    ramp = np.tile(np.linspace(1000, 4000, 200).astype(np.uint16), (100, 1))
    with closing(StreamPictures(keep_text=True, ultrasound=False)) as pictures:
        for image in [np.full_like(ramp, 1000), ramp, ramp]:
            picture, notes = pictures.picture(Frame(image))
        np.testing.assert_allclose(picture[0], np.linspace(0, 255, 200), atol=20)
        picture, notes = pictures.picture(Frame(ramp.T // 100))
        np.testing.assert_allclose(picture[:, 0], np.linspace(0, 255, 200), atol=20)
    assert notes == []
