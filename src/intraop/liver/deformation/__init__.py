"""How the liver bends and how the probe errs: one Gaussian model, fitted to many frames at once."""
