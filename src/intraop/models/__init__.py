"""The ONNX runner, and the shipped weights with their cards."""

from intraop.models.network import Network, file_hash, logistic, shipped

__all__ = ["Network", "file_hash", "logistic", "shipped"]
