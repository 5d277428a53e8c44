"""Fits the score that models of format 1 are judged by, since they hold none of their own.

python -m benchmarks.wire_score_fit DATA
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.wire_cases import Cases
from intraop.models import shipped
from intraop.train.wire_score import fit_score
from intraop.wire.scoring.score import FORMAT_1_SCORE

_NETWORK = Path(__file__).parents[1] / "tests" / "format1" / "wire.onnx"
_EPISODES = 400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xray/")
    cases = Cases(parser.parse_args().data, ("patient2", "patient3", "patient4"))
    score = fit_score(_NETWORK, cases.backgrounds, [], _EPISODES)
    np.savez(shipped(FORMAT_1_SCORE), hidden=score.hidden, output=score.output)


if __name__ == "__main__":
    main()
