"""What could be wrong with a fit, in plain words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crowdppl.data.examples import Examples
from crowdppl.display import card
from crowdppl.errors import counted, examples
from crowdppl.summaries.fitted import Fitted

MAX_R_HAT = 1.01
MIN_EFFECTIVE_DRAWS = 400
BLOCK_ENTRIES = 2**22


class Finding(NamedTuple):
    topic: str
    text: str
    remedy: str | None = None  # only a problem has one

    def __str__(self) -> str:
        return f"Problem: {self.text} {self.remedy}" if self.remedy else self.text


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A fit's findings. Print it to read them."""

    findings: tuple[Finding, ...]

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.remedy]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    @property
    def _head(self) -> str:
        return "No problems found." if self.ok else f"{counted(len(self.problems), 'problem')}."

    def __repr__(self) -> str:
        ordered = sorted(self.findings, key=lambda finding: finding.remedy is None)
        return "\n- ".join([self._head, *map(str, ordered)])

    def _repr_html_(self) -> str:
        problems = [(f"Problem: {x.text}", str(x.remedy)) for x in self.problems]
        return card(self._head, [*problems, *(x.text for x in self.findings if not x.remedy)])


def _by_site(fit: Fitted, statistic: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
    """A statistic of every entry that varies and means the same in every chain."""
    draws = fit.posterior.by_site("draws", leave_out=fit.model.exchangeable)
    draws |= {"the log density": fit.posterior.sample_stats["lp"]}
    result: dict[str, np.ndarray] = {}
    for name, values in draws.items():
        entries = values.reshape(*values.shape[:2], -1)
        for block in np.array_split(entries, -(-entries.size // BLOCK_ENTRIES), axis=2):
            varying = block[..., np.ptp(block, axis=(0, 1)) > 0]
            if varying.size:
                with np.errstate(invalid="ignore", divide="ignore"):
                    found = statistic(varying.astype(float))
                result[name] = np.concatenate([result.get(name, []), found])
    return result


def worst_r_hat(fit: Fitted) -> tuple[str, float]:
    """The site with the largest split R-hat, and that value."""
    from numpyro.diagnostics import split_gelman_rubin

    if fit.posterior.n_iter < 4:  # too few to split
        return "every site", np.inf
    worst = {name: np.nanmax(x) for name, x in _by_site(fit, split_gelman_rubin).items()}
    return max(worst.items(), key=lambda pair: pair[1], default=("every site", np.inf))


def convergence(fit: Fitted) -> Iterator[Finding]:
    if not fit.posterior.sample_stats:
        work = counted(fit.posterior.n_iter, "iteration")
        if not fit.posterior.converged:
            text = f"{fit.method} had not converged after {work}."
            yield Finding("convergence", text, "Raise max_iter, or try another method.")
        elif fit.posterior.n_iter:
            yield Finding("convergence", f"Converged after {work}.")
        return
    from numpyro.diagnostics import effective_sample_size

    longer = "Run longer: raise draws and warmup, or thin."
    site, r_hat = worst_r_hat(fit)
    if not r_hat <= MAX_R_HAT:
        text = f"The chains have not converged: R-hat is {r_hat:.3f} for {site}, above {MAX_R_HAT}."
        yield Finding("r-hat", text, longer)
    else:
        yield Finding("r-hat", f"The chains agree: R-hat is at most {r_hat:.3f}.")
    if np.isfinite(r_hat):
        sizes = {
            name: np.nanmin(abs(x)) for name, x in _by_site(fit, effective_sample_size).items()
        }
        site = min(sizes, key=sizes.__getitem__)
        text = f"The smallest effective sample size is {sizes[site]:,.0f}, for {site}."
        yield Finding("ess", text, longer if sizes[site] < MIN_EFFECTIVE_DRAWS else None)
    if divergences := int(np.sum(fit.posterior.sample_stats.get("diverging", 0))):
        yield Finding(
            "divergences",
            f"NUTS had {counted(divergences, 'divergence')}, so its draws may be biased.",
            "Raise target_accept_prob towards 0.99, or tighten the priors.",
        )


def inseparable_classes(fit: Fitted[Examples]) -> Iterator[Finding]:
    data = fit.data
    if len(unused := data.classes[~data.label.any(axis=0)]):
        yield Finding("classes", f"No item has the class {examples(unused)}.")
    if len(twins := data.inseparable_classes()):
        yield Finding(
            "identification",
            f"The classes {examples(twins)} only ever appear with a twin, so no model can tell "
            "which of the two is true.",
            "Merge them, or add gold labels.",
        )
