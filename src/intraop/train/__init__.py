"""Training and export. Nothing else imports PyTorch."""
