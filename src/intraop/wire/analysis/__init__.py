"""Uses of a tracked wire: its error against truth, its motion, and enhancement."""
