import numpy as np
import pytest

from intraop.train.liver_augment import Stored
from intraop.train.liver_negatives import Donor, with_other_organs


def image(rng, liver_known=100):
    """An even liver of grey 60 in the middle of coarse, bright tissue."""
    grey = np.kron(rng.integers(110, 250, (70, 80)), np.ones((4, 4))).astype(np.uint8)
    truth, known = np.zeros((280, 320, 3), np.uint8), np.full((280, 320, 3), 100, np.uint8)
    grey[60:200, 80:240], truth[60:200, 80:240, 0], known[..., 0] = 60, 100, liver_known
    return Stored(grey, np.ones_like(grey), truth, known)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("whole", [False, True])
def test_the_label_says_liver_exactly_where_the_livers_pixels_are_left(seed, whole):
    rng = np.random.default_rng(seed)
    real = image(rng)
    made = with_other_organs(real, [Donor.of(image(rng), rng)], whole, rng)
    was, kept = real.truth[..., 0] > 0, made.truth[..., 0] > 0
    unchanged = abs(made.grey.astype(int) - 60) <= 1
    assert unchanged[was & ~kept].mean() < 0.2
    if whole:
        assert not made.truth.any()
    else:
        assert 0.1 < kept[was].mean() < 0.8
        assert unchanged[kept].mean() > 0.7


def test_an_image_whose_liver_was_not_marked_gives_no_other_tissue():
    rng = np.random.default_rng(0)
    assert Donor.of(image(rng, liver_known=0), rng) is None
