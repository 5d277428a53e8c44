"""What the commands write, and reading it back."""
