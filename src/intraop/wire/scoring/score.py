"""The fitted score, which turns a candidate's features into probabilities."""

import json
from dataclasses import dataclass

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.models import Network, logistic, shipped
from intraop.models.network import FORMAT

FORMAT_1_SCORE = "wire_score_format_1.npz"
OUTCOMES = "present", "whole", "start", "tip"
"""What it gives the probability of, as in `Candidate`."""


@dataclass(frozen=True, eq=False)
class Score:
    """Logistic regression on the features and on one hidden layer over them.

    Attributes
    ----------
    hidden, output
        ``[features + 1, units]`` and ``[features + 1 + units, outcomes]``.
    """

    hidden: Array
    output: Array

    def __call__(self, features: Array) -> Array:
        """Probabilities ``[candidate, outcome]`` for features ``[candidate, feature]``."""
        inputs = np.column_stack([features, np.ones(len(features))])
        return logistic(np.hstack([inputs, np.tanh(inputs @ self.hidden)]) @ self.output)

    def to_json(self) -> str:
        return json.dumps({name: values.round(4).tolist() for name, values in vars(self).items()})

    @classmethod
    def of(cls, network: Network) -> "Score":
        """The score in a model. One of format 1 holds none, and gets that of its ancestor."""
        if network.metadata["format"] == FORMAT:
            with np.load(shipped(FORMAT_1_SCORE)) as arrays:
                return cls(**arrays)
        try:
            return cls(
                **{
                    name: np.array(values, float)
                    for name, values in json.loads(network.metadata.get("score", "")).items()
                }
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"{network.path} holds no score: its training did not end.") from error
