"""``run.json``: what a result was made from, and which files belong to it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from intraop.io.fingerprint import fingerprint
from intraop.io.results.estimates import check_format
from intraop.io.run import Layout, Run
from intraop.io.sources import PathLike, read_json, reading


def input_entry(run: Run) -> dict[str, Any]:
    """The ``input`` of a record."""
    return {
        "kind": run.kind,
        **asdict(run.layout),
        "fps": run.fps,
        "spacing_mm": run.spacing_mm,
        "spacing_source": run.spacing_source,
        "chain": run.chain,
        "frames_without_pose": None if run.valid is None else int((~run.valid).sum()),
        "notes": run.notes,
    }


def read_run_record(path: PathLike) -> dict[str, Any] | None:
    """The ``run.json`` of a result folder, or the one beside its ``frames.jsonl``."""
    path = Path(path)
    path = (path if path.is_dir() else path.parent) / "run.json"
    if not path.is_file():
        return None
    record = read_json(path)
    with reading(path, "a result"):
        check_format(path, record)
        if entry := record.get("input"):
            layout_of(entry)
    return record


def layout_of(entry: dict[str, Any]) -> Layout:
    """The layout of the run that a record's ``input`` describes."""
    place = entry["slicer_spacing"], entry.get("slicer_origin", (0.0, 0.0, 0.0))
    return Layout(entry["frames"], tuple(entry["size"]), *map(tuple, place))


def as_recorded(entries: dict[str, Any]) -> dict[str, Any]:
    """Values as a record holds them. A path may hold a name, so it becomes its fingerprint."""
    return json.loads(json.dumps(entries, default=_json_value))


def json_text(document: dict[str, Any]) -> str:
    """One line for each entry, so that a matrix is not spread over 26."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _json_value(value: Any) -> Any:
    if isinstance(value, Path):
        return {"fingerprint": fingerprint(value) if value.exists() else None}
    return value.tolist()
