"""The liver's network on a scanner and on organs that it has never been trained on."""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

from intraop.io import read
from intraop.liver import Label, Segmenter


def unseen_scanner(data: Path, model: Path | None) -> None:
    labels = json.loads(Path(__file__).with_name("abdomen_labels.json").read_bytes())
    segmenter = Segmenter(model)

    def found(name: str) -> np.ndarray:
        image = read(data / "ultrasound" / "abdomen" / f"{name}.jpg")[0].image
        return segmenter.segment(image).masks(image.shape)[..., Label.LIVER - 1]

    both = either = missed = 0
    for name, outline in labels["liver"].items():
        marked = found(name)
        true = cv2.fillPoly(np.zeros(marked.shape, np.uint8), [np.array(outline)], 1) > 0
        both, either = both + (marked & true).sum(), either + marked.sum() + true.sum()
        missed += not marked.any()
    print(f"Liver: Dice {2 * both / either:.3f}; none found in {missed} of {len(labels['liver'])}.")
    for kind in "no_liver", "spleen":
        wrong = sum(found(name).any() for name in labels[kind])
        print(f"{kind}: liver is marked in {wrong} of {len(labels[kind])}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    unseen_scanner(**vars(parser.parse_args()))
