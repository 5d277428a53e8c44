"""Fine-tunes the shipped liver model on real images of a scanner that it has not seen.

    python benchmarks/fine_tuning.py AUL_FOLDER

The scanner's patients are split in two. Each half is scored with a model fine-tuned on the other,
so no image is scored by a model that has seen its patient.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from intraop.models import shipped
from intraop.train.liver import FINE_TUNING_STEPS, score_liver, train_liver
from intraop.train.liver_examples import AUL_LEFT_OUT_SCANNER, aul_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("aul", type=Path, help="Annotated Ultrasound Liver, with vessel labels")
    parser.add_argument("--steps", type=int, default=FINE_TUNING_STEPS)
    options = parser.parse_args()
    examples = [
        example
        for example in aul_examples(options.aul, held_out=True)
        if example.image.shape[::-1] == AUL_LEFT_OUT_SCANNER
    ]
    # Patients with vessel labels are few, so they are dealt out first.
    with_vessels = {example.patient for example in examples if example.truth[..., 1].max() > 0}
    patients = sorted({each.patient for each in examples}, key=lambda p: (p not in with_vessels, p))
    halves = [[e for e in examples if e.patient in patients[first::2]] for first in (0, 1)]
    print(f"{len(examples)} real images, {len(with_vessels)} of their patients with vessel labels")
    scores: dict[str, list[dict[str, float]]] = {"Shipped": [], "Fine-tuned": []}
    for training, scoring in (halves, halves[::-1]):
        with TemporaryDirectory() as folder:
            model, checkpoint = Path(folder, "model.onnx"), Path(folder, "checkpoint")
            for _ in train_liver(training, model, checkpoint, options.steps, shipped("liver.onnx")):
                pass
            scores["Shipped"].append(score_liver(scoring))
            scores["Fine-tuned"].append(score_liver(scoring, model))
    classes = list(scores["Shipped"][0])
    print(f"| Dice: mean (each half) | {' | '.join(classes)} |\n|---{'|---' * len(classes)}|")
    for name, (first, second) in scores.items():
        cells = [
            f"{np.mean([first[c], second[c]]):.3f} ({first[c]:.3f}, {second[c]:.3f})"
            for c in classes
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
