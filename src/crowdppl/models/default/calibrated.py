"""The default model of single labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.assignment import are_rules, queue_by_item, telling
from crowdppl.data.codes import CACHED_ENTRIES, blocks
from crowdppl.data.grades import grade_levels
from crowdppl.errors import examples
from crowdppl.inference.conjugate import pooling
from crowdppl.inference.conjugate.tables import (
    FEWEST_CLASSES_FOR_COINS,
    Tables,
    log_predict,
    most_table_entries,
)
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.default import dependence, gold_regression
from crowdppl.models.default.pilot import pilot_of
from crowdppl.models.default.pooled import Pooled
from crowdppl.models.default.weighing import (
    NEGLIGIBLE,
    Evidence,
    Weighing,
    beyond_noise,
    probabilities,
)
from crowdppl.models.program import Program
from crowdppl.models.workers import Accuracy, observed_records
from crowdppl.numerics.arrays import normalise

if TYPE_CHECKING:
    from crowdppl.inference.programs.draws import Draws


# Tables past both sizes are slow, and hold next to nothing but their prior.
LARGE_TABLES, SPARSE_TABLES = 2 * 10**7, 10  # entries, and entries an answer
FINDINGS = {"group", "is_referee", "lure_chance"}  # the fields of `Weighing` that are no sites
RULES = 0.06  # the conformity of rules, which overlap too little for it to be measured


@dataclass(frozen=True, eq=False, repr=False)
class Calibrated(Program[Annotations]):
    """An average of pooled crowd models and the vote, tempered by how much workers err together.

        answers[i] ~ one of the `members`, each a `Pooled` program that is fitted on its own
        view[i, m] = member m's posterior of item i's class, to the power 1 / (1 + 14 rho n^.75)
        truth[i]   ~ an average of the views and a weighted vote, regressed on any gold labels

    The error correlation rho also sets the weights of that average. It and the other sites of
    `Weighing` are held at their estimates. The fields are not arguments: `adapted` sets them
    from the answers. docs/guides/labels.md has the whole method.
    """

    name = "calibrated"
    citation = "crowdppl"
    methods: ClassVar[tuple[str, ...]] = ("mean-field", "nuts", "svi")
    shared_methods = ("mean-field",)
    keeps_tables: ClassVar[bool] = True  # whether a fit holds each worker's `confusion`
    exchangeable = ("kind_share", "confusion")
    dims = {
        f"{member}{site}": axes
        for member in ("plain_", "contested_", "graded_", "rules_")
        for site, axes in (Pooled.dims or {}).items()
    } | {"queue": "class", "gold_shift": "class"}

    members: Sequence[str] | None = None
    levels: Sequence[int] | None = None
    by_gold: bool = False

    def program(self, data: Annotations) -> None:
        import numpyro.distributions as dist
        from numpyro import handlers, plate, sample

        from crowdppl.likelihoods.base import SITE
        from crowdppl.models.default.weighed import Weighed
        from crowdppl.numerics.kernels import sum_by

        k, spread = data.n_classes, dist.Normal(0, 0.1)
        sites = {
            "error_correlation": sample("error_correlation", dist.Beta(1, 30)),
            "repeat_correlation": sample("repeat_correlation", dist.Beta(10, 1)),
            "conformity": sample("conformity", dist.Beta(1, 30)),
            "gold_slope": sample("gold_slope", spread),
            "gold_shift": sample("gold_shift", spread.expand([k]).to_event()),
        }
        with plate("worker/weighing", data.n_workers):
            sites["worth"] = sample("worth", dist.Beta(50, 1))
            sites["ballot"] = sample("ballot", dist.Gamma(10, 10))
            sites["queue"] = sample("queue", spread.expand([k]).to_event())
            sites["gold_ballot"] = sample("gold_ballot", spread)
        weight = (data.weight * telling(sites["queue"])[data.worker])[:, None]
        queue = sum_by(data.item, weight * sites["queue"][data.worker], data.n_items)
        queue /= sum_by(data.item, weight, data.n_items) + 1e-9
        posed = replace(data, item_covariates={"queue": queue}, worker_covariates={})
        members = []
        for name, member in self.parts().items():
            prefix = handlers.scope(prefix=name, divider="_", hide_types=["plate"])
            with handlers.block(hide=[f"{name}_{SITE}"]), prefix, handlers.trace() as trace:
                member(posed)
            members.append(trace[f"{name}_{SITE}"]["fn"])
        weighing = Weighing(**sites)
        sample(SITE, Weighed(data, members, weighing, self.by_gold), obs=data.label)

    def parts(self) -> dict[str, Any]:
        """The members by name."""
        names = self.members or ("plain", "contested")
        return {x: Pooled(x, self.levels if x == "graded" else None) for x in names}

    def suits(self, data: Annotations) -> bool:
        entries = data.n_workers * data.n_classes * data.n_responses
        is_sparse = entries > max(LARGE_TABLES, SPARSE_TABLES * data.hosts.total(data.n_answers))
        has_many_classes = data.n_classes >= FEWEST_CLASSES_FOR_COINS
        return 2 * entries <= most_table_entries(data) and not (is_sparse and has_many_classes)

    def adapted(self, data: Annotations, run: Run) -> Self:
        chosen = type(self)(by_gold=not gold_regression.unfairness(data))
        if are_rules(data):
            return replace(chosen, members=("rules",))
        levels = grade_levels(data)
        return replace(chosen, members=("graded",), levels=levels) if levels else chosen

    def engine(self, method: str) -> Any:
        """The members' engine, whose options `fit` hands on."""
        if method not in self.methods:
            return super().engine(method)
        return next(iter(self.parts().values())).engine(method)

    def fit(self, data: Annotations, method: str, run: Run, **options: Any) -> Posterior:
        children, weighing = self.fit_members(data, method, run, options)
        posterior = Posterior.of_parts(children, learned=weighing)
        beliefs = replace(self, by_gold=False).predict(posterior, data, data)
        if self.by_gold:
            regression = gold_regression.regress(data, beliefs)._asdict()
            posterior = replace(posterior, learned=replace(weighing, **regression))
            beliefs = self.predict(posterior, data, data)
        beliefs = data.clamp(beliefs)
        untempered = np.asarray(next(iter(children.values())).probabilities)
        if weighing.is_referee is not None:  # they decide their items, so only gold can check them
            data = data.hold_out(weighing.is_referee[data.worker] & ~data.has_gold[data.item])
        estimates, factors = observed_records(
            data, beliefs, untempered, "rules" in children, self.keeps_tables
        )
        return replace(posterior, probabilities=beliefs, estimates=estimates, factors=factors)

    def fit_members(
        self, data: Annotations, method: str, run: Run, options: dict[str, Any]
    ) -> tuple[dict[str, Posterior], Weighing]:
        parts, own = self.parts(), options if method == "mean-field" else {}
        first = parts.get("rules", Pooled("bare" if "graded" in parts else "plain"))
        pilots = {first.member: (pilot := pilot_of(data, run, dependence.COPYING, first, **own))}
        rho, nominal = (0.0, RULES) if "rules" in parts else (pilot.error_correlation,) * 2
        if "graded" in parts:
            pilots["graded"] = pilot.graded(parts["graded"], run, **own)
            rho = min(rho, pilots["graded"].error_correlation)
        if "contested" in parts and beyond_noise(rho, data) > NEGLIGIBLE:
            contested = pilot.fitted(parts["contested"], run, **own)
            # A second kind can absorb all that the honest share, and leave the classes to a clique.
            if contested.median_skill > pilot.median_skill / 2:
                pilots["contested"] = contested
        children = {name: pilots[name].posterior for name in parts if name in pilots}
        if method != "mean-field":
            run = run._replace(beliefs=pilot.start)
            children = {
                x: parts[x].fit(pilot.posed(parts[x]), method, run, **options) for x in children
            }
        # A weighted vote knows nothing of how raters lean, so grades have none.
        skill = pilot.posterior.estimates["skill"] * ("graded" not in parts)
        queue, is_referee = pilot.assignment
        weighing = Weighing.of(data, rho, nominal, skill, pilot.links.worth(data))
        return children, replace(
            weighing,
            repeat_correlation=pilot.repeat_correlation,
            group=pilot.links.groups(data.n_workers),
            queue=queue,
            is_referee=is_referee,
        )

    def evidence(self, posterior: Posterior, new: Annotations) -> Evidence:
        """Score new answers. An unseen worker is a typical one."""
        weighing = posterior.found(Weighing).with_workers(new.n_workers)
        counted = replace(new.hold_out(gold=True), weight=weighing.counted(new).astype(np.float32))
        queue, members = queue_by_item(new, weighing.queue), []
        for child in (posterior.children[x] for x in self.parts() if x in posterior.children):
            tables = Tables(**child.tables) if child.tables else pooling.tables_at(child.estimates)
            readout = pooling.readout(new.n_classes, len(tables.log_prevalence) // new.n_classes)
            members.append(log_predict(tables, readout, counted) + queue)
        return Evidence(
            members,
            counted.without_abstentions().support()["item"][:, None],
            new.vote_counts(),
            new.scaled(weighing.ballot[new.worker]).vote_counts(),
            new.scaled(weighing.gold_ballot[new.worker]).vote_counts() if self.by_gold else None,
        )

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        evidence, result = self.evidence(posterior, new), np.empty((new.n_items, new.n_classes))
        for rows in blocks(new.n_items, new.n_classes, CACHED_ENTRIES):
            result[rows] = probabilities(evidence.of_items(rows), posterior.found(Weighing))
        return result

    def draws(
        self, posterior: Posterior, data: Annotations, seed: int = 0, most: int | None = None
    ) -> "Draws":
        from crowdppl.inference.programs.draws import PartsDraws

        fitted = replace(self, members=[x for x in self.parts() if x in posterior.children])
        held = {x: y for x, y in vars(posterior.learned).items() if x not in FINDINGS}
        return PartsDraws.joined(fitted, data, posterior, held, seed, most)

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        if "confusion" not in posterior.factors:
            return super(Program, self).outcomes(posterior, data)
        return normalise(posterior.factors["confusion"], axis=(1, 2))

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy:
        beta, draws = posterior.factors.get("accuracy"), posterior.draws.get("accuracy")
        return Accuracy(posterior.estimates["accuracy"], beta, draws)

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        found = posterior.found(Weighing)
        lines = []
        if found.group is not None:
            lines += dependence.describe_groups(data, found.group, found.worth[data.worker])
        if found.is_referee is not None and found.is_referee.any():
            lines.append(
                f"Workers {examples(data.workers[found.is_referee])} answer only where others "
                "disagree, so nothing checks them, and they are taken for typical workers."
            )
        if "rules" in posterior.children:
            lines.append("Most workers are rules of one class each, so all have the same skill.")
        if self.levels:
            order = ", ".join(map(repr, data.classes[np.argsort(self.levels)]))
            lines.append(f"The classes are taken for grades: {order}. ordered=False undoes that.")
        if found.queue.any():
            lines.append("Workers were given different mixes of classes, which counts as evidence.")
        lines.append(
            f"Errors on one item correlate by {found.error_correlation / found.lure_chance:.3f}. "
            "The more they do, the less each answer counts. The plain vote has "
            f"{found.distrust():.0%} of the weight."
        )
        if found.lure_chance < 1:
            lines.append(
                "Wrong answers scatter as guesses do, so items seem hard rather than misleading, "
                f"and {found.lure_chance:.0%} of that correlation counts."
            )
        if (repeats := found.repeat_correlation) < 1:
            lines.append(f"A worker's repeats vary, so two count as {2 / (1 + repeats):.1f} votes.")
        if self.by_gold:
            lines.append("Gold corrected the probabilities of the other items.")
        elif data.has_gold.any() and (why := gold_regression.unfairness(data)):
            lines.append(f"Gold labels teach about workers, but correct no item: {why}.")
        return lines
