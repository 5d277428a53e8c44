from intraop.wire.schedule import Schedule


def searches(schedule, ask, frames):
    searched = []
    for frame in range(frames):
        if ask():
            schedule.searched()
            searched.append(frame)
    return searched


def test_a_doubt_is_searched_at_once_and_then_ever_more_seldom():
    schedule = Schedule()
    searched = searches(schedule, schedule.for_a_doubt, 100)
    assert searched[:3] == [0, 1, 3]
    assert searched[-1] - searched[-2] == 12
    schedule.succeeded()
    assert schedule.for_a_doubt()


def test_a_wire_that_appears_is_searched_for_without_waiting():
    schedule = Schedule()
    searches(schedule, lambda: schedule.for_a_new_wire(20), 42)
    schedule.searched()
    assert [schedule.for_a_new_wire(length) for length in (30, 200, 210)] == [False, True, False]


def test_only_another_wire_in_view_interrupts_a_plain_one():
    alone, crossed = Schedule(), Schedule()
    assert searches(alone, lambda: alone.for_a_second_wire(5), 200) == []
    assert searches(crossed, lambda: crossed.for_a_second_wire(150), 200) == [0, 91, 182]
