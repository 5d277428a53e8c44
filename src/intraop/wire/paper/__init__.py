"""The tracker of Wang et al., "Robust guidewire tracking in fluoroscopy", CVPR 2009."""

from intraop.wire.paper.search import Settings, follow_paper
from intraop.wire.paper.trees import Detectors

__all__ = ["Detectors", "Settings", "follow_paper"]
