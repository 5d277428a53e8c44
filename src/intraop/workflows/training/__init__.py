"""Training a model on a lab's own images, and scoring it beside the shipped one."""
