"""Splits a data set by patient, trains, and scores the model beside the shipped one."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from intraop import io
from intraop.errors import InputError
from intraop.geometry import Device, Method
from intraop.io.annotations.datasets import patient_key
from intraop.io.fingerprint import fingerprint
from intraop.io.outputs import atomic
from intraop.io.results.record import as_recorded
from intraop.io.sources import PathLike
from intraop.models import Network, shipped
from intraop.workflows.extras import require
from intraop.workflows.progress import SILENT, Progress
from intraop.workflows.result import Scores
from intraop.workflows.training.settings import Files, Settings

if TYPE_CHECKING:
    from intraop.workflows.training.data import Data

_HELD_OUT_SHARE = 0.2


def train(
    tracker: Literal["wire", "liver"],
    data: PathLike,
    *,
    out: PathLike,
    from_: PathLike | None = None,
    from_scratch: bool = False,
    steps: int | None = None,
    held_out: str | Sequence[str] | None = None,
    seed: int = 0,
    no_wire: bool = False,
    vessels: PathLike | None = None,
    method: Method = "default",
    recipe: Method = "default",
    anatomy: Sequence[PathLike] | None = None,
    leave_one_out: bool = False,
    device: Device = "cpu",
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Scores:
    """Fine-tune or train a model on your own images, as ``intraop train`` does.

    It needs the ``train`` extra. If it is stopped, the same call goes on from its last checkpoint.

    Parameters
    ----------
    data
        A folder with a sub-folder for each patient, or a CSV.
    out
        The model file to write, for the ``model`` of other jobs.
    from_, from_scratch
        Fine-tune this model and not the shipped one, or begin with none.
    held_out
        The patients to score on, or ``"none"``; by default one in five.
    no_wire, method
        For the wire: runs without labels show no wire; and ``"paper"`` for the paper's trees.
    vessels
        For the wire: a folder of angiograms in ``images/`` and their vessel masks in ``masks/``.
        Simulated wires are drawn over them, and along those vessels.
    recipe, anatomy, leave_one_out
        For the liver: ``"paper"`` for real images only; masks to simulate images of; and whether
        to score each patient with a model trained on the others.
    device
        ``"cuda"`` trains on a GPU, while the cores draw its examples.

    Returns
    -------
    Scores
        A row of ``metrics`` for the shipped model and for yours, on the held-out patients.
    """
    if tracker not in ("wire", "liver"):
        raise InputError(f"`tracker` is 'wire' or 'liver', not {tracker!r}.")
    require("train", "torch", "onnx")
    from intraop.train.loop import check_device  # It imports PyTorch.

    check_device(device)
    if from_ and from_scratch:
        raise InputError("Give `from_` or `from_scratch`, not both.")
    if leave_one_out and held_out:
        raise InputError("Give `held_out` or `leave_one_out`, not both.")
    if not isinstance(held_out, str | None):
        held_out = ",".join(held_out) or "none"
    job = Settings(
        start=Path(from_) if from_ else None,
        from_scratch=from_scratch,
        steps=steps,
        held_out=held_out,
        seed=seed,
        no_wire=no_wire,
        vessels=Path(vessels) if vessels else None,
        method=method,
        recipe=recipe,
        anatomy=[Path(each) for each in anatomy or []],
        leave_one_out=leave_one_out,
        device=device,
    )
    with io.output_file(out, overwrite=overwrite, inputs=[job.start]) as partial:
        with progress.stage("Reading the data"):
            images = _data(tracker, Path(data), job, progress)
        start = None if job.from_scratch else job.start or shipped(f"{images.task}.onnx")
        if job.start:
            Network(images.task, job.start)  # Refuses a file that is no such model.
        scored = images.patients if leave_one_out else _held_out(job, images)
        if leave_one_out and len(scored) < 2:
            raise InputError(f"{data} has one patient, so none can be left out.")
        work = _work_folder(Path(out), job, images)

        def model_without(left_out: list[str], name: str) -> Path:
            patients = [patient for patient in images.patients if patient not in left_out]
            path = work / name
            if not path.exists():
                progress.note(f"Training on {len(patients)} of {len(images.patients)} patients.")
                with atomic(path) as unfinished:
                    files = Files(unfinished, work / f"{name}.checkpoint", start)
                    images.train(patients, files, progress)
            return path

        if leave_one_out:
            models = [model_without([each], f"fold{n}") for n, each in enumerate(scored)]
            trials = [([each], model) for each, model in zip(scored, models, strict=True)]
            model = model_without([], "all")
        else:
            model = model_without(scored, "model")
            trials = [(scored, model)] if scored else []
        with progress.stage("Scoring"):
            metrics = _scores(images, trials, job.start)
        shutil.copyfile(model, partial)
    shutil.rmtree(work, ignore_errors=True)
    summary = "No patient was held out, so there are no scores."
    if scored:
        summary = (
            f"{images.scored_on} of {len(scored)} held-out patient{'s' * (len(scored) > 1)}"
            + (", each left out in turn." if leave_one_out else ".")
        )
    table = [{"model": name, **row} for name, row in metrics.items()]
    return Scores(
        f"{summary} Use the model with `model` {out}", metrics, table, {"held_out": scored}
    )


def _data(tracker: str, path: Path, job: Settings, progress: Progress) -> "Data":
    from intraop.workflows.training import data  # It imports PyTorch.

    if tracker == "wire":
        return (data.TreeData if job.method == "paper" else data.WireData)(path, job, progress)
    if (path / "polygons.json").is_file():
        return data.AulData(path, job)
    return data.LiverData(path, job, progress)


def _held_out(job: Settings, data: "Data") -> list[str]:
    if job.held_out is None:
        if data.own_split is not None:
            return data.own_split
        scorable = data.scorable
        count = min(max(round(_HELD_OUT_SHARE * len(scorable)), 1), len(scorable) - 1)
        return sorted(np.random.default_rng(job.seed).permutation(scorable)[:count].tolist())
    known = {patient_key(patient): patient for patient in data.patients}
    names = [] if job.held_out.lower() == "none" else job.held_out.split(",")
    if unknown := [name for name in names if patient_key(name) not in known]:
        listing = ", ".join(data.patients[:20])
        raise InputError(f"`data` has no patient {unknown[0]!r}. It has: {listing}.")
    held_out = sorted({known[patient_key(name)] for name in names})
    if len(held_out) == len(data.patients):
        raise InputError("`held_out` leaves no patient to train on.")
    return held_out


def _work_folder(out: Path, job: Settings, data: "Data") -> Path:
    """Named after the data and settings, so that only the same job resumes from it."""
    described = json.dumps([as_recorded(asdict(job)), [fingerprint(p) for p in data.sources]])
    digest = hashlib.sha256(described.encode()).hexdigest()[:8]
    return out.with_name(f".{out.name}.{digest}.training")


def _scores(
    data: "Data", trials: list[tuple[list[str], Path]], start: Path | None
) -> dict[str, dict[str, float]]:
    """Each model's mean over the trials: some patients, and a model that has not seen them."""
    rows: dict[str, list[dict[str, float]]] = {}
    for patients, model in trials:
        models = {"shipped": None, **({"start": start} if start else {}), "yours": model}
        for name, path in models.items():
            rows.setdefault(name, []).append(data.score(patients, path))
    measures = dict.fromkeys(key for scores in rows.values() for each in scores for key in each)

    def mean(scores: list[dict[str, float]], key: str) -> float:
        known = [each[key] for each in scores if np.isfinite(each.get(key, np.nan))]
        return float(np.mean(known or np.nan))

    return {name: {key: mean(scores, key) for key in measures} for name, scores in rows.items()}
