"""A data set by patient, joined to its tracker's training and scoring functions."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from intraop import io
from intraop.errors import InputError
from intraop.geometry import Frame, Volume
from intraop.io.annotations import labels
from intraop.io.annotations.datasets import Entry, find_entries
from intraop.io.images.pictures import read_label_picture
from intraop.io.volumes.masks import Role
from intraop.simulate.xray import wire_case
from intraop.train import liver, wire, wire_trees
from intraop.train.liver_examples import Example, aul_examples, aul_patients
from intraop.train.wire_examples import Angiogram, LabelledRun, angiogram
from intraop.workflows.progress import Progress
from intraop.workflows.training.settings import Files, Settings


class Data(ABC):
    """``own_split`` is the held-out patients of a set that comes split."""

    task: str
    scored_on: str
    patients: list[str]
    sources: list[Path]
    own_split: list[str] | None = None

    @property
    def scorable(self) -> list[str]:
        return self.patients

    @abstractmethod
    def train(self, patients: list[str], files: Files, progress: Progress) -> None: ...

    @abstractmethod
    def score(self, patients: list[str], model: Path | None) -> dict[str, float]: ...


class WireData(Data):
    task = "wire"

    def __init__(self, path: Path, job: Settings, progress: Progress) -> None:
        self._job = job
        self._labelled: dict[str, list[LabelledRun]] = defaultdict(list)
        self._empty: dict[str, list[Sequence[Frame]]] = defaultdict(list)
        entries = _entries(path, job.no_wire, progress)
        for entry in entries:
            run = io.read(entry.images, series=entry.series)
            if not entry.labels:
                self._empty[entry.patient].append(run)
            elif curves := labels.read_wire_truth(entry.labels, run):
                self._labelled[entry.patient].append((run, curves))
            else:
                raise InputError(f"{entry.labels[0]} labels no frame of {entry.images}.")
        self.patients = list(dict.fromkeys(entry.patient for entry in entries))
        self.sources = _sources(entries) + ([job.vessels] if job.vessels else [])
        self._angiograms = _angiograms(job.vessels) if job.vessels else []
        frames = sum(len(curves) for runs in self._labelled.values() for _, curves in runs)
        empty = sum(map(len, self._empty.values()))
        progress.note(f"{frames} labelled frames, and {empty} runs without a wire.")

    @property
    def scorable(self) -> list[str]:
        """Never the only patient with labels, which would leave none to learn from."""
        unlabelled = [patient for patient in self.patients if patient not in self._labelled]
        return list(self._labelled) if len(self._labelled) > 1 else unlabelled

    def train(self, patients: list[str], files: Files, progress: Progress) -> None:
        out, checkpoint, start = files
        steps = self._job.steps or (wire.FINE_TUNING_STEPS if start else wire.STEPS)
        training = wire.train(
            *self._runs(patients),
            out,
            steps=steps,
            checkpoint=checkpoint,
            angiograms=self._angiograms,
            start=start,
            seed=self._job.seed,
            device=self._job.device,
        )
        _follow(training, steps, progress)

    def score(self, patients: list[str], model: Path | None) -> dict[str, float]:
        runs, empty = self._runs(patients)
        self.scored_on = "Errors in the labelled frames"
        if not runs:
            self.scored_on = "Errors for simulated wires over the runs"
            for seed, run in enumerate(empty):
                first = run[0].image
                case = wire_case(seed, 10, background=[first * (255 / max(first.max(), 255))])
                runs.append((case.frames, dict(enumerate(case.truth))))
        return wire.evaluate(runs, model, self._job.method)

    def _runs(self, patients: list[str]) -> tuple[list[LabelledRun], list[Sequence[Frame]]]:
        return (
            [run for patient in patients for run in self._labelled.get(patient, [])],
            [run for patient in patients for run in self._empty.get(patient, [])],
        )


class TreeData(WireData):
    """The paper's trees are always grown afresh, from ``--steps`` images."""

    def train(self, patients: list[str], files: Files, progress: Progress) -> None:
        images, seed = self._job.steps or wire_trees.IMAGES, self._job.seed
        parts = wire_trees.train_trees(*self._runs(patients), files.out, images=images, seed=seed)
        for part in progress.steps(parts, "Growing the trees", 3):
            progress.note(f"The tree for the {part.replace('_', ' ')} is grown.")


class _Ultrasound(Data):
    task = "liver"
    scored_on = "Dice over the labelled images"

    def __init__(self, job: Settings) -> None:
        self._job = job
        self.sources = [
            path
            for pattern in job.anatomy
            for path in sorted(pattern.parent.glob(pattern.name)) or [pattern]
        ]
        self._anatomies = [
            (_small_mask(path, "liver"), _small_mask(path, "vessels")) for path in self.sources
        ]

    @abstractmethod
    def examples(self, patients: list[str]) -> Iterator[Example]: ...

    def train(self, patients: list[str], files: Files, progress: Progress) -> None:
        out, checkpoint, start = files
        job, examples = self._job, self.examples(patients)
        steps = job.steps or (liver.FINE_TUNING_STEPS if start else liver.SHIPPED_STEPS)
        training = liver.train_liver(
            examples,
            out,
            checkpoint,
            steps,
            start,
            job.recipe,
            self._anatomies,
            job.seed,
            job.device,
        )
        _follow(training, steps, progress)

    def score(self, patients: list[str], model: Path | None) -> dict[str, float]:
        return liver.score_liver(self.examples(patients), model)


class LiverData(_Ultrasound):
    def __init__(self, path: Path, job: Settings, progress: Progress) -> None:
        super().__init__(job)
        self._entries = _entries(path, False, progress)
        self.sources += _sources(self._entries)
        images: Counter[str] = Counter()
        marked = np.zeros(3, int)
        for example in self.examples([entry.patient for entry in self._entries]):
            images[example.patient] += 1
            marked += (example.truth > 0).any(axis=(0, 1))
        if not marked.any():
            raise InputError(
                f"The labels in {path} mark nothing. A label picture holds 1 for liver, 2 for "
                "vessel and 3 for boundary; a mask of one class goes in labels/liver or the like."
            )
        self.patients = list(images)
        progress.note(
            "{} labelled images: {} with liver, {} with vessels, {} with boundary.".format(
                images.total(), *marked
            )
        )

    def examples(self, patients: list[str]) -> Iterator[Example]:
        for entry in self._entries:
            if entry.patient in patients:
                run = io.read(entry.images, series=entry.series)
                for image, truth in labels.read_liver_truth(entry.labels, run):
                    yield Example.from_labels(image, truth, entry.patient)


class AulData(_Ultrasound):
    """The public set that the shipped model learned from, with that model's split."""

    def __init__(self, path: Path, job: Settings) -> None:
        super().__init__(job)
        self._path = path
        self.sources.append(path)
        self._seen, self.own_split = (
            list(dict.fromkeys(aul_patients(path, held_out).values())) for held_out in (False, True)
        )
        self.patients = [*self._seen, *self.own_split]

    def examples(self, patients: list[str]) -> Iterator[Example]:
        sides = sorted({patient not in self._seen for patient in patients})
        examples = chain.from_iterable(aul_examples(self._path, side) for side in sides)
        return (example for example in examples if example.patient in patients)


def _angiograms(folder: Path) -> list[Angiogram]:
    masks = sorted(folder.glob("masks/*.png"))
    if not masks:
        raise InputError(
            f"`vessels` needs pictures of the same names in {folder}/images and masks."
        )
    images = (io.read(folder / "images" / mask.name)[0].image for mask in masks)
    return list(map(angiogram, images, map(read_label_picture, masks)))


def _small_mask(path: Path, role: Role) -> Volume:
    mask = io.read_mask(path, role).cropped(4)
    return mask.with_array(mask.array.copy())  # A view would keep the whole grid in memory.


def _follow(training: Iterator[tuple[int, float]], steps: int, progress: Progress) -> None:
    """Run the training to its end, with a line for each tenth."""
    with progress.stage("Preparing the images"):
        done, _ = next(training, (steps, 0.0))
    if done > 1:
        progress.note(f"Going on from step {done} of {steps}.")
    losses = []
    for step, loss in progress.steps(training, "Training", steps - done):
        losses.append(loss)
        if 10 * step // steps > 10 * (step - 1) // steps:
            progress.note(f"Step {step} of {steps}: loss {np.mean(losses):.4g}")
            losses.clear()


def _entries(path: Path, keep_unlabelled: bool, progress: Progress) -> list[Entry]:
    found = find_entries(path)
    entries = [entry for entry in found if entry.labels or keep_unlabelled]
    if not entries:
        raise InputError(
            f"{path} holds images but no labels. Name them after their run, as run1.cvat.xml or "
            "run1_labels/ for run1.dcm, or list them in a CSV of patient, images and labels."
        )
    if len(entries) < len(found):
        progress.note(f"{len(found) - len(entries)} runs have no labels, and are not used.")
    return entries


def _sources(entries: list[Entry]) -> list[Path]:
    return [path for entry in entries for path in (entry.images, *entry.labels)]
