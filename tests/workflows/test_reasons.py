"""A study with a ``name`` column shows nothing of its paths."""

from pathlib import Path

import pytest

from intraop.workflows.batch.cases import Case
from intraop.workflows.batch.reasons import shown_reason


@pytest.mark.parametrize(
    ("reason", "kept"),
    [
        ("{run} does not exist.", "<run> does not exist."),
        (
            "{run}/Roe Ann 1.png cannot be read: it is cut short.",
            "cannot be read: it is cut short.",
        ),
        ("{run}/gone Roe Ann.raw does not exist.", "does not exist."),
        ("{run.parent}/Roe v1.2/gone Ann.raw does not exist.", "does not exist."),
        ("{run} has pictures such as Roe Ann 1.png of another size.", "of another size."),
        ("{run} names Roe_Ann.tif, which is missing.", "which is missing."),
        ("{cases}, line 2: FPS is 'Roe Ann', not a number.", "not a number."),
        ("{run} has no segment named as the liver. It holds: Roe Ann.", "named as the liver."),
        ("Unexpected OSError: [Errno 5] Error: '/other/Roe Ann/x'", "Unexpected OSError"),
        ("{run.parent}/Roe Ann folder is not there", ""),
    ],
)
def test_a_reason_keeps_its_cause_and_loses_its_paths(tmp_path, reason, kept):
    run, cases = tmp_path / "Roe Ann" / "Ann's run", tmp_path / "Roe.csv"
    run.mkdir(parents=True)
    (run / "Roe Ann 1.png").touch()
    case = Case("case 1", {"run": run, "out": Path("/results/case 1")}, private=True)
    shown = shown_reason(case, reason.format(run=run, cases=cases), cases)
    assert kept in shown
    assert not any(part in shown for part in ("Roe", "Ann", tmp_path.name))
