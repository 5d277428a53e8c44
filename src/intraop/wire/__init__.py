"""Follows a guidewire, from catheter tip to wire tip, through X-ray fluoroscopy."""

from intraop.wire.analysis.enhancement import Enhanced, enhance
from intraop.wire.analysis.metrics import METRICS, Score, Summary, compare, score
from intraop.wire.analysis.motion import MotionSignals, motion_signals
from intraop.wire.analysis.tip import TIP_COLUMNS, tip_table
from intraop.wire.preprocess import find_panel
from intraop.wire.runs import detect_run, track_run
from intraop.wire.tracker import WireTracker

__all__ = [
    "METRICS",
    "TIP_COLUMNS",
    "Enhanced",
    "MotionSignals",
    "Score",
    "Summary",
    "WireTracker",
    "compare",
    "detect_run",
    "enhance",
    "find_panel",
    "motion_signals",
    "score",
    "tip_table",
    "track_run",
]
