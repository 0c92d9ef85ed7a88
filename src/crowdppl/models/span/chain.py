"""Models whose true tags are a Markov chain, and their mean-field engine."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from crowdppl.data.spans import Runs, Spans, continues, is_legal, type_of
from crowdppl.inference.posterior import FEWEST_DRAWS, SUMMARY_DRAWS, Arrays, Posterior, Run
from crowdppl.models.program import Program
from crowdppl.models.span.token_vote import vote_shares
from crowdppl.numerics.lattice import Lattice
from crowdppl.numerics.loop import Progress, repeat
from crowdppl.truth.spans import candidates, decoded, joined

if TYPE_CHECKING:
    from crowdppl.inference.programs.draws import Draws

# By site: an index into it, and where that entry applies.
type Entries = dict[str, tuple[tuple[Any, ...], Any]]

MOST_PARAMETERS = 2 * 10**7
DRAWN_ANSWERS = 2 * 10**7  # draws times answers, since each draw takes a pass along them all


def moves(n_types: int, previous: Any, tag: Any) -> tuple[Any, Any]:
    """Of a legal step: its place among `O`, each `B` and going on; and that among the first two."""
    return np.where(continues(previous, tag), n_types + 1, type_of(tag)), type_of(tag)


@dataclass(frozen=True, eq=False, repr=False)
class ChainProgram(Program[Spans]):
    """The truth is a chain of legal tags. A subclass says how a worker's tag follows from it.

    opening       ~ Dirichlet(20 on O, 1 on each B): at the start, and after O
    transition[k] ~ Dirichlet(4 on O, 1 on each B, 4 on going on): within a span
    """

    task = "span"
    methods: ClassVar[tuple[str, ...]] = ("mean-field", "nuts", "lbfgs")

    def worker_priors(self, n_types: int) -> Arrays:
        """Each worker's sites, as Dirichlet concentrations."""
        raise NotImplementedError

    def entries(self, n_types: int, worker: Any, previous: Any, tag: Any) -> Entries:
        """The factors of the chance of a worker's tag, with the true tag on the last axis."""
        raise NotImplementedError

    def log_constant(self, n_types: int, previous: Any, tag: Any) -> np.ndarray:
        """The rest of that product."""
        raise NotImplementedError

    def log_cells(self, logs: Any, n_types: int, worker: Any, previous: Any, tag: Any) -> Any:
        entries = self.entries(n_types, worker, previous, tag).items()
        terms = (logs[name][index] * applies for name, (index, applies) in entries)
        return sum(terms, self.log_constant(n_types, previous, tag))

    def observe(self, data: Spans, logs: dict[str, Any]) -> None:
        """End a program, given the logs of its workers' sites."""
        import jax.numpy as jnp
        import numpyro.distributions as dist
        from numpyro import plate, sample

        from crowdppl.likelihoods.spans import observe_spans

        priors = _chain_priors(data.n_types)
        chain = {"opening": sample("opening", dist.Dirichlet(priors["opening"]))}
        with plate("previous_tag/truth", data.n_tags - 1):
            chain["transition"] = sample("transition", dist.Dirichlet(priors["transition"]))
        tags = np.arange(data.n_tags)
        cells = [x[..., None] for x in np.ix_(np.arange(data.n_workers), tags, tags)]
        log_tables = self.log_cells(logs, data.n_types, *cells)
        observe_spans(data, jnp.asarray(_transition(chain, data.n_types)), log_tables)

    def n_parameters(self, data: Spans) -> int:
        return data.n_workers * sum(x.size for x in self.worker_priors(data.n_types).values())

    def refusal(self, data: Spans) -> str | None:
        if data.is_silence:
            return f"{self.name} takes O for an answer. Use the default, or leave abstain= out."
        if (size := self.n_parameters(data)) > MOST_PARAMETERS:
            return (
                f"{self.name} needs {size:,} parameters for these workers and types, and its limit "
                f"is {MOST_PARAMETERS:,}. Use the default, or pick some types."
            )
        return None

    def free_axes(self, data: Spans) -> set[str]:
        return set()  # tokens follow from the items, and cannot be padded apart from them

    def start(self, data: Spans, run: Run) -> Run:
        return run._replace(values={**self.fit_mean_field(data, run).estimates, **run.values})

    def draws(
        self, posterior: Posterior, data: Spans, seed: int = 0, most: int | None = None
    ) -> "Draws":
        if posterior.factors:
            most = min(most or SUMMARY_DRAWS, max(DRAWN_ANSWERS // data.n_answers, FEWEST_DRAWS))
        return super().draws(posterior, data, seed, most)

    def fit_mean_field(
        self, data: Spans, run: Run, *, max_iter: int = 300, tol: float = 1e-5
    ) -> Posterior:
        """Variational Bayes from the vote, until the bound gains less than the fraction `tol`."""
        n_types, own = data.n_types, self.worker_priors(data.n_types)
        priors = {x: np.broadcast_to(y, (data.n_workers, *y.shape)) for x, y in own.items()}
        priors |= _chain_priors(n_types)
        factors, lattices = {x: y.astype(float) for x, y in priors.items()}, []

        def count(
            factors: Arrays, lattice: Lattice, marginals: np.ndarray, pairs: np.ndarray
        ) -> None:
            _add(factors, self.entries(n_types, *lattice.cells), lattice.by_cell(marginals))
            _add(factors, _chain_entries(n_types), pairs)

        for part in data.parts():
            lattices.append(lattice := Lattice(part))
            shares = vote_shares(part)[lattice.order]
            count(
                factors, lattice, shares, shares[lattice.before].T @ shares[lattice.steps[0].stop :]
            )

        def sweep(state: tuple[dict, float]) -> tuple[tuple[dict, float], Progress]:
            old, before = state
            new, logs = {x: y.astype(float) for x, y in priors.items()}, _expected_logs(old)
            bound = -sum(_divergence(old[x], priors[x], logs[x]) for x in old)
            for lattice in lattices:
                found = lattice.smooth(*self._weights(logs, n_types, lattice))
                count(new, lattice, found.marginals, found.pairs)
                bound += found.log_likelihood
            return (new, bound), Progress(abs(1 - before / bound), bound)

        (factors, _), objective, converged = repeat(
            sweep, (factors, 0.0), max_iter=max_iter, tol=tol, progress=run.progress
        )
        means = {x: y / y.sum(axis=-1, keepdims=True) for x, y in factors.items()}
        return Posterior(
            estimates={x: y[..., 0] if x == "accuracy" else y for x, y in means.items()},
            factors=factors,
            objective=objective,
            n_iter=len(objective),
            converged=converged,
        )

    def _weights(
        self, logs: Arrays, n_types: int, lattice: Lattice
    ) -> tuple[np.ndarray, np.ndarray]:
        chain = {name: np.exp(logs[name]) for name in ("opening", "transition")}
        return _transition(chain, n_types), self.log_cells(logs, n_types, *lattice.cells)

    def fitted_logs(self, posterior: Posterior, n_workers: int) -> Arrays:
        """Expected logs, or else those of the estimates. An unseen worker has the others' mean."""
        logs = _expected_logs(posterior.factors) or {
            name: np.log(np.stack([x, 1 - x], -1) if name == "accuracy" else x).clip(-70)
            for name, x in posterior.estimates.items()
        }
        return {
            x: y if x in _chain_priors(1) else with_unseen(y, n_workers) for x, y in logs.items()
        }

    def believe(self, logs: Arrays, data: Spans) -> tuple[np.ndarray, Runs]:
        """The candidates in one of `Spans.parts`, with their probabilities."""
        lattice = Lattice(data)
        transition, log_cells = self._weights(logs, data.n_types, lattice)
        found = lattice.smooth(transition, log_cells)
        beliefs, spans = candidates(data, decoded(data, found.marginals[lattice.row]))
        beliefs["probability"] = lattice.probability(found, transition, spans)
        return beliefs, spans

    def truth(self, posterior: Posterior, data: Spans) -> np.ndarray:
        return self.predict(posterior, data, data)

    def predict(self, posterior: Posterior, data: Spans, new: Spans) -> np.ndarray:
        logs = self.fitted_logs(posterior, new.n_workers)
        return joined([(part, self.believe(logs, part)[0]) for part in new.parts()])


def with_unseen(by_worker: np.ndarray, n_workers: int) -> np.ndarray:
    typical = by_worker.mean(axis=0, keepdims=True)
    return np.concatenate([by_worker, typical.repeat(n_workers - len(by_worker), axis=0)])


def _chain_priors(n_types: int) -> dict[str, np.ndarray]:
    within = np.tile([4.0, *[1] * n_types, 4], (2 * n_types, 1))
    return {"opening": np.array([20.0, *[1] * n_types]), "transition": within}


def _chain_entries(n_types: int) -> Entries:
    previous, tag = np.indices((2 * n_types + 1,) * 2)
    (move, opening), legal = moves(n_types, previous, tag), is_legal(previous, tag)
    return {
        "opening": ((opening,), legal & (previous == 0)),
        "transition": ((previous - 1, move), legal & (previous > 0)),
    }


def _transition(sites: Any, n_types: int) -> Any:
    """As (tag, next tag), with zeros for the illegal steps."""
    return sum(sites[x][index] * applies for x, (index, applies) in _chain_entries(n_types).items())


def _add(factors: Arrays, entries: Entries, counts: np.ndarray) -> None:
    for name, (index, applies) in entries.items():
        np.add.at(factors[name], index, counts * applies)


def _expected_logs(factors: Arrays) -> dict[str, np.ndarray]:
    return {x: digamma(y) - digamma(y.sum(axis=-1, keepdims=True)) for x, y in factors.items()}


def _divergence(posterior: np.ndarray, prior: np.ndarray, logs: np.ndarray) -> float:
    """The KL divergence between Dirichlets, given the first's expected logs."""
    log_betas = [gammaln(x).sum() - gammaln(x.sum(axis=-1)).sum() for x in (prior, posterior)]
    return log_betas[0] - log_betas[1] + ((posterior - prior) * logs).sum()
