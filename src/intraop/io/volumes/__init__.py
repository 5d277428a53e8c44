"""Volumes and masks."""
