"""What a job gives back."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from intraop import io
from intraop.errors import InputError
from intraop.geometry import Registration
from intraop.io.results.registration import read_registration
from intraop.io.results.rows import estimate_row
from intraop.io.sources import PathLike, reading
from intraop.report.page import Section


@dataclass(repr=False, eq=False, kw_only=True)
class Result:
    """The outcome of a job, as it returned it or as `open_result` read it back.

    Attributes
    ----------
    estimates
        A `WireEstimate` or `LiverEstimate` for each frame, in order.
    registration
        The sweep's place in the CT, for a job that registered one.
    report
        The text of ``report.html``; ``None`` with ``no_report``. A notebook shows it.
    record
        What ``run.json`` holds. Without ``out`` it has no settings or fingerprints.
    path
        The folder that was written, if any.
    sections
        The verdicts, headline figures and notes of the report. They are not read back.
    """

    estimates: Sequence[Any] = field(default_factory=list)
    registration: Registration | None = None
    report: str | None = None
    record: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None
    sections: list[Section] = field(default_factory=list)

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each frame, for ``pandas.DataFrame(result.table)``."""
        return [estimate_row(estimate) for estimate in self.estimates]

    def __repr__(self) -> str:
        counts = Counter(estimate.status for estimate in self.estimates)
        parts = [
            str(self.record.get("command")),
            *(f"{n} {status}" for status, n in counts.items()),
        ]
        if self.registration:
            parts.append("registered" if self.registration.ok else "not registered")
        return f"{type(self).__name__}({', '.join(parts)})"

    def _repr_html_(self) -> str | None:
        frame = '<iframe sandbox="allow-scripts" width="100%" height="720" srcdoc="{}"></iframe>'
        return self.report and frame.format(escape(self.report))


@dataclass(frozen=True, eq=False)
class Scores:
    """Errors against the truth.

    Attributes
    ----------
    metrics
        A row of figures for each measure, or for each model after training.
    table
        A row for each frame, landmark or model, for ``pandas.DataFrame(scores.table)``.
    details
        The counts and lists that ``--json`` adds.
    """

    summary: str
    metrics: dict[str, dict[str, float]]
    table: list[dict[str, Any]] = field(repr=False)
    details: dict[str, Any] = field(repr=False)

    def to_json(self) -> str:
        """What ``--json`` prints. A figure that is not known is ``null``."""
        text = json.dumps({"summary": self.summary, "metrics": self.metrics, **self.details})
        return json.dumps(json.loads(text, parse_constant=lambda name: None), indent=2)


def open_result(path: PathLike) -> Result:
    """Read back a folder that a job wrote, in this version or an earlier one.

    Parameters
    ----------
    path
        The folder, or a file of lines like its ``frames.jsonl``.

    Examples
    --------
    >>> result = intraop.open_result("../wire")
    >>> result.record["command"], result.estimates[0].frame
    ('wire track', 0)
    """
    path = Path(path)
    if not path.is_dir():
        record = io.read_run_record(path) if path.name == "frames.jsonl" else None
        return Result(estimates=list(io.read_estimates(path)), record=record or {}, path=path)
    result = Result(record=io.read_run_record(path) or {}, path=path)
    if (path / "frames.jsonl").exists():
        result.estimates = sorted(io.read_estimates(path), key=lambda estimate: estimate.frame)
    if (path / "registration.json").exists():
        result.registration = read_registration(path / "registration.json")
    if not (result.record or result.estimates or result.registration):
        raise InputError(f"{path} holds no result: it has no run.json or frames.jsonl.")
    if (path / "report.html").exists():
        with reading(path / "report.html"):
            result.report = (path / "report.html").read_text(encoding="utf-8")
    return result


def as_result(tracked: PathLike | Result) -> Result:
    return tracked if isinstance(tracked, Result) else open_result(tracked)
