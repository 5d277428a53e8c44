import numpy as np
import pytest

from intraop.liver.state import LIMITS, Phase, StateMachine, verdict


def fed(machine, start_s, seconds, probability, amount=0.8, fps=20):
    for time_s in start_s + np.arange(round(seconds * fps)) / fps:
        machine.measured(time_s, probability, amount)
    return machine


def test_one_clear_frame_is_trusted_and_fair_ones_take_time():
    assert fed(StateMachine(), 0, 0.05, 0.999).phase == Phase.FOLLOWING
    assert fed(StateMachine(), 0, 0.5, 0.7).phase == Phase.SEARCHING
    assert fed(StateMachine(), 0, 3, 0.7).phase == Phase.FOLLOWING


def test_the_frame_rate_adds_no_evidence():
    slow, fast = (fed(StateMachine(), 0, 2, 0.65, fps=fps).right for fps in (10, 60))
    assert slow == pytest.approx(fast, abs=0.01)


def test_trust_fades_without_vessels():
    machine = fed(StateMachine(), 0, 2, 0.999)
    assert fed(machine, 2, 2, 0.9, amount=0).phase == Phase.FOLLOWING
    assert fed(machine, 4, 10, 0.9, amount=0).phase == Phase.SEARCHING


def test_a_lasting_mismatch_gives_up_the_registration_and_a_match_brings_it_back():
    machine = fed(StateMachine(), 0, 60, 0.999)
    assert fed(machine, 60, 1, 0.001).phase == Phase.SEARCHING
    assert fed(machine, 61, 2, 0.001).phase == Phase.MISMATCHED
    assert not machine.has_value(63)
    assert fed(machine, 63, 1, 0.999).phase == Phase.FOLLOWING


def test_a_prediction_holds_for_a_while_and_a_jump_must_prove_itself():
    machine = fed(StateMachine(), 0, 1, 0.999)
    assert machine.has_value(0.9 + LIMITS.coast_s)
    assert not machine.has_value(1.1 + LIMITS.coast_s)
    machine.jumped()
    assert fed(machine, 1, 0.1, 0.999).phase == Phase.SEARCHING


def test_ok_needs_the_right_place_and_a_small_error():
    assert verdict(0.999, None, 1.5, True).status == "ok"
    assert "first target" in verdict(0.999, None, 4.0, True).reason
    assert verdict(0.6, None, 1.0, True).status == "uncertain"
    assert verdict(0.999, "The video is frozen.", 1.0, True).confidence < 0.5
