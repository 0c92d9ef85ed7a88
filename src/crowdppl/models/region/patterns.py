"""An image's pixels, gathered by which of its workers marked them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy

from crowdppl.data import runs
from crowdppl.data.codes import totals
from crowdppl.data.regions import Masks
from crowdppl.truth.open_answers import decided

BLOCK_VOTES = 2**22  # runs times answers
IMAGE = runs.SIDE**2  # positions apart


class Patterns(NamedTuple):
    """Of some items with equally many answers. Pixels that are in no mask have no pattern."""

    items: np.ndarray
    workers: np.ndarray  # (item, answer)
    owner: np.ndarray  # (pattern,) a position in `items`
    votes: np.ndarray  # (pattern, answer)
    is_gold: np.ndarray  # (pattern,)
    pixels: "scipy.sparse.csr_array"  # (item, pattern) which adds values up over the pixels
    ends: np.ndarray  # (run, 2) as `owner * IMAGE + position`
    pattern: np.ndarray  # (run,)

    @classmethod
    def of(cls, data: Masks, items: np.ndarray, answers: np.ndarray) -> Self:
        codes = np.column_stack([data.said[answers], data.gold[items]])
        flips, at = data.gathered(codes.ravel())
        place = at // codes.shape[1] * IMAGE + flips
        order = np.argsort(place, kind="stable")
        place, (word, bit) = place[order], np.divmod(at[order] % codes.shape[1], 64)
        bits = np.zeros((len(place), -(-codes.shape[1] // 64)), "<u8")
        bits[np.arange(len(place)), word] = np.uint64(1) << bit.astype(np.uint64)
        bits = np.bitwise_xor.accumulate(bits)  # whose masks are on, from each place to the next
        run = np.flatnonzero((np.diff(place) > 0) & bits[:-1].any(axis=1))
        keys = np.column_stack([bits[run], (place[run] // IMAGE).astype("<u8")])
        order = np.lexsort(keys.T)
        is_new = np.ones(len(run), bool)
        is_new[1:] = np.diff(keys[order], axis=0).any(axis=1)
        pattern, keys = np.empty(len(run), int), keys[order[is_new]]
        pattern[order] = is_new.cumsum() - 1
        votes = np.unpackbits(keys.view(np.uint8), 1, codes.shape[1], "little").view(bool)
        ends, owner = np.column_stack([place[run], place[run + 1]]), keys[:, -1].astype(int)
        size = totals(pattern, len(keys), ends[:, 1] - ends[:, 0]).astype(np.float32)
        cells = owner, np.arange(len(keys))
        pixels = scipy.sparse.csr_array((size, cells), (len(items), len(keys)))
        workers = data.worker[answers]
        return cls(items, workers, owner, votes[:, :-1], votes[:, -1], pixels, ends, pattern)

    def ious(self, reference: np.ndarray) -> np.ndarray:
        """Of each answer with a (pattern, answer or 1) reference, as (item, answer)."""
        shared = self.pixels @ (self.votes * reference)
        either = self.pixels @ self.votes + self.pixels @ reference - shared
        return np.where(either > 0, shared / either.clip(1e-9), 1)

    def masks(self, is_chosen: np.ndarray) -> list[np.ndarray]:
        owner, flips = np.divmod(runs.joined(self.ends[is_chosen[self.pattern]].ravel()), IMAGE)
        return np.split(flips.astype(np.int32), totals(owner, len(self.items)).cumsum()[:-1])


def patterns_in(data: Masks) -> Iterator[Patterns]:
    live = np.flatnonzero(data.weight > 0)
    count = totals(data.item[live], data.n_items)
    cost = totals(data.item[live], data.n_items, np.diff(data.ends)[data.said[live]]) * count
    for n in np.unique(count[count > 0]):
        alike = np.flatnonzero(count == n)
        cuts = np.flatnonzero(np.diff(cost[alike].cumsum() // BLOCK_VOTES)) + 1
        for items in np.split(alike, cuts):
            yield Patterns.of(data, items, live[(count.cumsum() - n)[items, None] + np.arange(n)])


def merged(data: Masks, choose: Callable[[Patterns], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """From each block's chosen patterns, and how much each answer is trusted.

    An item's confidence is its answers' weighted mean IoU with the result, beside one IoU of 1/2.
    """
    masks, confidence = data.named(np.full(data.n_items, -1)), np.zeros(data.n_items)
    for block in patterns_in(data):
        (is_chosen, weight), n = choose(block), block.votes.shape[1]
        masks[block.items] = np.fromiter(block.masks(is_chosen), object)
        agreement = np.average(block.ious(is_chosen[:, None]), axis=1, weights=weight)
        confidence[block.items] = (n * agreement + 0.5) / (n + 1)
    return decided(masks, confidence)
