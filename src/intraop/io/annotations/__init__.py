"""What people draw and list: curves, points and training labels."""
