"""Tracked recordings: PLUS sequence files, calibrations and poses."""
