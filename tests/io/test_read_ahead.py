import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from intraop.errors import InputError
from intraop.io.read_ahead import ReadAhead
from tests.report.browser import eventually


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 2)


class Decoder:
    def __init__(self, damaged=None):
        self.asked, self.threads, self._damaged = [], set(), damaged

    def __call__(self, index):
        self.asked.append(index)
        self.threads.add(threading.current_thread())
        if index == self._damaged:
            raise InputError("damaged")
        return np.array(index)


@pytest.mark.parametrize(("steps", "coming"), [((3, 4), 6), ((8, 7), 5)])
def test_frames_are_decoded_before_they_are_asked_for_either_way(steps, coming):
    decoder = Decoder()
    load = ReadAhead(decoder, 10)
    assert [load(index) for index in steps] == list(steps)
    eventually(lambda: coming in decoder.asked)


@pytest.mark.parametrize("in_order", [False, True])
def test_any_order_gives_the_right_frames_and_a_pass_decodes_each_once(in_order):
    decoder = Decoder()
    load = ReadAhead(decoder, 10, in_order)
    assert [load(index) for index in range(10)] == sorted(decoder.asked) == list(range(10))
    order = np.random.default_rng(0).integers(10, size=200).tolist()
    assert [load(index) for index in order] == order
    assert set(decoder.asked) == set(range(10)) and len(decoder.threads) <= 2 - in_order


def test_several_threads_may_read_one_run():
    order = [*range(100)] * 30
    with ThreadPoolExecutor(4) as readers:
        assert list(readers.map(ReadAhead(Decoder(), 100), order)) == order


def test_a_damaged_frame_fails_only_when_it_is_asked_for():
    load = ReadAhead(Decoder(damaged=2), 5)
    assert (load(0), load(1)) == (0, 1)
    with pytest.raises(InputError, match="damaged"):
        load(2)
    assert load(3) == 3


def test_threads_end_with_the_run_and_one_core_has_none(monkeypatch):
    decoder = Decoder()
    ReadAhead(decoder, 5)(0)
    eventually(lambda: not any(thread.is_alive() for thread in decoder.threads))
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 1)
    ReadAhead(decoder := Decoder(), 5)(0)
    assert decoder.threads == {threading.current_thread()}
