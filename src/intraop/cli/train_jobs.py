"""The work of ``intraop train``: split by patient, train, and score beside the shipped model."""

import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from intraop import io
from intraop.cli.progress import SILENT, Progress
from intraop.cli.train import LiverTrainJob, TrainJob, WireTrainJob
from intraop.cli.train_data import AulData, Data, Files, LiverData, TreeData, WireData
from intraop.errors import InputError
from intraop.io.annotations.datasets import patient_key
from intraop.io.outputs import atomic
from intraop.io.results.folder import as_recorded, fingerprint
from intraop.models import Network, shipped

_HELD_OUT_SHARE = 0.2


def run(job: TrainJob, progress: Progress = SILENT) -> dict[str, Any]:
    """Write the model. Returns its ``metrics``, a row for each model, and a ``summary``."""
    if job.start and job.from_scratch:
        raise InputError("Give --from or --from-scratch, not both.")
    folds = isinstance(job, LiverTrainJob) and job.leave_one_out
    if folds and job.held_out:
        raise InputError("Give --held-out or --leave-one-out, not both.")
    with io.output_file(job.out, overwrite=job.overwrite, inputs=[job.start]) as partial:
        with progress.stage("Reading the data"):
            data = _data(job, progress)
        start = None if job.from_scratch else job.start or shipped(f"{data.task}.onnx")
        if job.start:
            Network(data.task, job.start)  # Refuses a file that is no such model.
        held_out = data.patients if folds else _held_out(job, data)
        if folds and len(held_out) < 2:
            raise InputError(f"{job.data} has one patient, so none can be left out.")
        work = _work_folder(job, data)

        def model_without(left_out: list[str], name: str) -> Path:
            patients = [patient for patient in data.patients if patient not in left_out]
            path = work / name
            if not path.exists():
                progress.note(f"Training on {len(patients)} of {len(data.patients)} patients.")
                with atomic(path) as unfinished:
                    files = Files(unfinished, work / f"{name}.checkpoint", start)
                    data.train(patients, files, progress)
            return path

        if folds:
            models = [model_without([each], f"fold{n}") for n, each in enumerate(held_out)]
            trials = [([each], model) for each, model in zip(held_out, models, strict=True)]
            model = model_without([], "all")
        else:
            model = model_without(held_out, "model")
            trials = [(held_out, model)] if held_out else []
        with progress.stage("Scoring"):
            metrics = _scores(data, trials, job.start)
        shutil.copyfile(model, partial)
    shutil.rmtree(work, ignore_errors=True)
    summary = "No patient was held out, so there are no scores."
    if held_out:
        summary = (
            f"{data.scored_on} of {len(held_out)} held-out patient{'s' * (len(held_out) > 1)}"
            + (", each left out in turn." if folds else ".")
        )
    summary += f" Use the model with --model {job.out}"
    return {"metrics": metrics, "held_out": held_out, "summary": summary}


def _data(job: TrainJob, progress: Progress) -> Data:
    if isinstance(job, WireTrainJob):
        return (TreeData if job.method == "paper" else WireData)(job, progress)
    assert isinstance(job, LiverTrainJob)
    return AulData(job) if (job.data / "polygons.json").is_file() else LiverData(job, progress)


def _held_out(job: TrainJob, data: Data) -> list[str]:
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
        raise InputError(f"{job.data} has no patient {unknown[0]!r}. It has: {listing}.")
    held_out = sorted({known[patient_key(name)] for name in names})
    if len(held_out) == len(data.patients):
        raise InputError("--held-out leaves no patient to train on.")
    return held_out


def _work_folder(job: TrainJob, data: Data) -> Path:
    """Named after the data and settings, so that only the same job resumes from it."""
    settings = {
        k: v for k, v in asdict(job).items() if k not in ("data", "out", "json", "overwrite")
    }
    described = json.dumps([as_recorded(settings), [fingerprint(path) for path in data.sources]])
    digest = hashlib.sha256(described.encode()).hexdigest()[:8]
    return job.out.with_name(f".{job.out.name}.{digest}.training")


def _scores(
    data: Data, trials: list[tuple[list[str], Path]], start: Path | None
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
