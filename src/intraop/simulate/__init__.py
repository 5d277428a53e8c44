"""Fluoroscopy and tracked ultrasound with exact truth."""
