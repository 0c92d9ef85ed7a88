"""The processes that each hold a share of the items. All that they can do together is add."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Hosts:
    """A statistic of the items is written once, with each sum over them passed through `total`.

    All hosts must make the same calls in the same order, so code may branch only on totals.
    """

    count: int = 1
    rank: int = 0
    add: Callable[[np.ndarray], np.ndarray] = np.asarray  # of each host's vector, to the same bit

    def totals(self, *parts: Any) -> Sequence[Any]:
        """Each array's or number's sum over the hosts, in float64 unless all are float32."""
        if self.count == 1:
            return parts
        arrays = [np.asarray(x) for x in parts]
        real = np.float32 if all(x.dtype == np.float32 for x in arrays) else float
        summed = self.add(np.concatenate([x.ravel() for x in arrays], dtype=real))
        pieces = np.split(summed, np.cumsum([x.size for x in arrays[:-1]], dtype=int))
        return [piece.reshape(x.shape)[()] for piece, x in zip(pieces, arrays, strict=True)]

    def total(self, part: Any) -> Any:
        return self.totals(part)[0]

    def combine(self, summed: Sequence[Any], greatest: Any) -> tuple[Sequence[Any], Any]:
        """`totals`, and the largest of one number a host, in one exchange."""
        if self.count == 1:
            return summed, greatest
        *summed, each = self.totals(*summed, self._in_place(greatest))
        return summed, each.max()

    def any(self, marks: np.ndarray) -> bool:
        return bool(self.total(np.count_nonzero(marks)))

    def mean(self, rows: np.ndarray) -> Any:
        """Of all the hosts' rows."""
        total, count = self.totals(rows.sum(axis=0, dtype=float), len(rows))
        return total / max(count, 1)

    def std(self, rows: np.ndarray) -> Any:
        return np.sqrt(self.mean((rows - self.mean(rows)) ** 2))

    def span(self, n_rows: int) -> tuple[int, int]:
        """Where this host's rows begin among all the hosts', and how many there are in all."""
        sizes = self.total(self._in_place(n_rows))
        return int(sizes[: self.rank].sum()), int(sizes.sum())

    def every(self, step: int, n_rows: int) -> np.ndarray:
        """The positions here of every `step`th of all the hosts' rows."""
        return np.arange(-self.span(n_rows)[0] % step, n_rows, step)

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """All the hosts' rows, by rank."""
        if self.count == 1:
            return rows
        first, size = self.span(len(rows))
        whole = np.zeros((size, *rows.shape[1:]), rows.dtype)
        whole[first : first + len(rows)] = rows
        return self.add(whole.ravel()).reshape(whole.shape)

    def sparse_total(self, matrix: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
        if self.count == 1:
            return matrix
        own = matrix.tocoo()
        cells = self.joined(np.column_stack(own.coords).astype(np.int32))
        return scipy.sparse.csr_array((self.joined(own.data.astype(float)), cells.T), own.shape)

    def gather(self, value: Any) -> list[Any]:
        """Every host's JSON data, by rank."""
        if self.count == 1:
            return [value]
        line = np.frombuffer(f"{json.dumps(value)}\n".encode(), np.uint8)
        return [json.loads(x) for x in self.joined(line).tobytes().splitlines()]

    def _in_place(self, number: ArrayLike) -> np.ndarray:
        return np.asarray(number) * (np.arange(self.count) == self.rank)


ALONE = Hosts()
