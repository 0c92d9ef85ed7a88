"""The float32 search finds what measuring every pair in float64 finds."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from crowdppl.learners.neighbours import nearest

RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(1003, 20))
ITEMS = {
    "plain": PLAIN,
    "too few for a shortlist": PLAIN[:8],
    "close together and far from the origin": PLAIN + 1e4 * RNG.integers(2, size=(1003, 1)),
    "squares that overflow": PLAIN * 1e19,
    "duplicates": PLAIN[RNG.integers(150, size=1003)],
    "ties": PLAIN > 1,
}


@pytest.mark.parametrize("name", ITEMS)
def test_the_neighbours_are_the_nearest_others(name):
    items = ITEMS[name].astype(np.float32)
    truth = cdist(items, items) + np.diag(np.full(len(items), np.inf))
    index, distance = nearest(items, 5)
    np.testing.assert_allclose(np.take_along_axis(truth, index, 1), np.sort(truth)[:, :5], 1e-5)
    np.testing.assert_allclose(distance, np.sort(truth)[:, :5], 1e-4, 1e-3)
    assert np.diff(np.sort(index)).all()
