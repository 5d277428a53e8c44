"""Gives each curve that a search proposes its chance of being the wire."""
