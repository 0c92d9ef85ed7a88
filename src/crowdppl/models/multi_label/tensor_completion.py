"""Complete the item x tag x worker tensor of ticks, then fuse over the workers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.learners.silrtc import Completion, check_size, silrtc
from crowdppl.models.base import Model

MODES = ("item", "tag", "worker")
SOURCE = "Journal of Software, jos.org.cn/josen/article/abstract/5673; Liu et al. (2013)"


@dataclass(frozen=True, eq=False, repr=False)
class TensorCompletion(Model[TagAnnotations]):
    """A tick is 1 and a box left empty is -1; SiLRTC fills in what was not asked.

    `alpha` weighs the modes, and `beta` ties the tensor to each; both take one number, three, or
    a mapping from "item", "tag" and "worker". Scores lie near [-1, 1], and `probabilities` are
    (1 + score) / 2, which are not calibrated. Given answers are never corrected, and gold only
    overrules its own cells.
    """

    task = "multi-label"
    methods = ("silrtc",)

    alpha: float | tuple[float, ...] | dict[str, float] = 1 / 3
    beta: float | tuple[float, ...] | dict[str, float] = 0.1

    def fuse(self, tensor: np.ndarray) -> np.ndarray:
        """(item, tag, worker) -> (item, tag)."""
        raise NotImplementedError

    def complete(self, *parts: TagAnnotations, **options: float | bool | None) -> Completion:
        """Complete the tensor of the parts' items, one after another."""
        n_workers = max(part.n_workers for part in parts)
        shape = sum(part.n_items for part in parts), parts[0].n_tags, n_workers
        check_size(shape, "The default model and tag-mixture are sparse, and have no such limit.")
        signs, weights, first = np.zeros(shape, np.float32), np.zeros(shape, np.float32), 0
        for part in parts:
            cells = first + part.item, slice(None), part.worker
            np.add.at(signs, cells, part.cell_weight * (2 * part.label - 1))
            np.add.at(weights, cells, part.cell_weight)
            first += part.n_items
        alpha, beta = _by_mode(self.alpha), _by_mode(self.beta)
        return silrtc(signs / weights.clip(1e-9), weights > 0, alpha=alpha, beta=beta, **options)  # type: ignore[arg-type]

    def fit_silrtc(
        self, data: TagAnnotations, run: Run, *, max_iter: int = 1000, tol: float = 1e-3
    ) -> Posterior:
        completion = self.complete(data, max_iter=max_iter, tol=tol, progress=run.progress)
        scores = self.fuse(completion.tensor).astype(float)
        return Posterior(
            (1 + scores) / 2,
            scores=scores,
            objective=-completion.objective,
            n_iter=completion.n_iter,
            converged=completion.converged,
        )

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        """There are no parameters, so the new items are completed along with the fitted ones."""
        return (1 + self.fuse(self.complete(data, new).tensor)[data.n_items :]) / 2


@dataclass(frozen=True, eq=False, repr=False)
class TencSign(TensorCompletion):
    """Completes the item x tag x worker tensor as one of low rank, and averages its signs."""

    name = "tenc-sign"
    citation = SOURCE

    def fuse(self, tensor: np.ndarray) -> np.ndarray:
        return np.sign(tensor.round(6)).mean(axis=2)  # rounding noise has no sign


@dataclass(frozen=True, eq=False, repr=False)
class TencVal(TensorCompletion):
    """Completes the item x tag x worker tensor as one of low rank, and averages its values."""

    name = "tenc-val"
    citation = SOURCE

    def fuse(self, tensor: np.ndarray) -> np.ndarray:
        return tensor.mean(axis=2)


@dataclass(frozen=True, eq=False, repr=False)
class TencEnt(TensorCompletion):
    """Completes the item x tag x worker tensor, and favours workers who are decisive on a tag.

    A mean over workers that favours those whose completed values have low entropy on the tag.

    The paper gives no `kappa`; past 1/2, weights turn negative. Its further division by the
    number of workers is left out, so that scores have the scale of `TencVal`'s.
    """

    name = "tenc-ent"
    citation = SOURCE
    reconstructed = True

    kappa: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.kappa <= 0.5:
            raise InputError(f"kappa must lie between 0 and 0.5, not {self.kappa!r}.")

    def fuse(self, tensor: np.ndarray) -> np.ndarray:
        scaled = (tensor - tensor.min()) / max(np.ptp(tensor), 1e-30)
        entropy = (entr(scaled) + entr(1 - scaled)).mean(axis=0, dtype=float)
        weights = (1 - self.kappa * np.exp(entropy)).clip(1e-12)
        return np.einsum("ilj,lj->il", tensor, weights / weights.sum(axis=1, keepdims=True))


def _by_mode(weights: float | tuple[float, ...] | dict[str, float]) -> np.ndarray:
    if not isinstance(weights, dict):
        return np.asarray(weights)
    if unknown := weights.keys() - set(MODES):
        raise InputError(f"The modes are item, tag and worker, not {unknown.pop()!r}.")
    return np.array([weights.get(mode, 0) for mode in MODES])
