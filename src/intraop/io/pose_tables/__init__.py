"""Tables of poses, as trackers and their loggers export them."""
