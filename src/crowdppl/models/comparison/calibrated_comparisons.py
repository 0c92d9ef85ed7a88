"""The default for comparisons."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crowdppl.data.comparisons import Comparisons
from crowdppl.inference.newton import Effect
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.comparison.program import SIGNS, TIE_VARIANCE, NewtonProgram, shared_effect
from crowdppl.truth.base import TRUTH

COUPLES = {"worker": "taste", "prompt": "form"}  # an item's effect in each context
TYPICAL = {  # variances
    "taste": 0.02,
    "form": 0.25,
    "discrimination": 0.1,
    "worker_position": 0.05,
    "worker_style": 0.05,
    "worker_tie": 0.3,
}
# The mean of sigmoid(x + noise) is about sigmoid(x / sqrt(1 + LOGISTIC x the noise's variance)).
LOGISTIC = 0.346
DECISIVE = 2.0  # standard errors below chance, on gold


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedComparisons(NewtonProgram):
    """Davidson's model with pooled workers, position bias, style, and shared votes discounted.

        merit of a side = score[item] + taste[worker, item] + form[prompt, item]
        logit           = discrimination[worker] (left's merit - right's)
                          + position + worker_position[worker]
                          + (style_effect + worker_style[worker]) . style
        left : right : tie = exp(logit / 2) : exp(-logit / 2) : exp(tie + worker_tie[worker])

    Every effect is normal, and those of items and workers have learned variances. Votes that share
    a taste or a form are worth less than independent ones. A term is left out where the data cannot
    show it. `truth` is the score that the average worker would show over all prompts.
    """

    name = "calibrated-comparisons"
    citation = "crowdppl's default for comparisons, after Davidson and Beaver (1977)"
    methods = ("newton", "nuts", "svi")
    dims = {TRUTH: "item"}

    def free_axes(self, data: Comparisons) -> set[str]:
        return set()  # padding would enter the average worker

    def prepared(self, data: Comparisons) -> Comparisons:
        contexts = {name: getattr(data, name) for name in COUPLES}
        return data.coupled({name: x for name, x in contexts.items() if data.repeats_within(x)})

    def program(self, data: Comparisons) -> None:
        import numpyro

        from crowdppl.likelihoods.comparisons import observe_comparisons
        from crowdppl.models.comparison.sites import normals, scores, variance

        workers, styles = {"worker": data.n_workers}, {"style": len(data.styles)}
        sites: dict[str, Any] = {"score": scores(data, "score")}

        def effects(name: str, plates: dict[str, int], mean: float = 0) -> Any:
            sites[f"{name}_variance"] = variance(f"{name}_variance", TYPICAL[name])
            sites[name] = normals(name, plates, mean, sites[f"{name}_variance"])
            return sites[name]

        def own(name: str, mean: float = 0, **plates: int) -> Any:
            """Each vote's worker's effect. One worker alone has none."""
            has_crowd = data.n_workers > 1
            return effects(name, workers | plates, mean)[data.worker] if has_crowd else mean

        merit = sites["score"][data.left] - sites["score"][data.right]
        for context, couple in sorted(data.couple.items()):
            plate = {f"{context}_item": len(data.couples[context])}
            merit += effects(COUPLES[context], plate)[couple] @ SIGNS
        logit, tie = own("discrimination", 1) * merit, None
        if data.has_sides:
            logit += normals("position", {}, 0, 1) + own("worker_position")
        if len(data.styles):
            slopes = normals("style_effect", styles, 0, 1) * data.is_separable
            logit += ((slopes + own("worker_style", **styles)) * data.style).sum(axis=-1)
        if data.has_ties:
            tie = normals("tie", {}, 0, TIE_VARIANCE) + own("worker_tie")
        numpyro.deterministic(TRUTH, _average(sites))
        observe_comparisons(data, logit, tie)

    def effects(self, data: Comparisons) -> tuple[np.ndarray, dict[str, Effect]]:
        prompt = [data.prompt] if "prompt" in data.couple else []
        rows, counts = data.tally(data.left, data.right, data.worker, *prompt, *data.style.T)
        worker, style, n_styles = data.worker[rows, None], data.style[rows], len(data.styles)
        effects = {"score": self.score_effect(data, rows)}
        for context, couple in sorted(data.couple.items()):
            name, shape = COUPLES[context], (len(data.couples[context]),)
            effects[name] = _pooled(name, "merit", shape, couple[rows], SIGNS)
        roles = {"discrimination": "gain"}
        if data.has_sides:
            effects["position"] = shared_effect("lean", len(rows), 1.0)
            roles["worker_position"] = "lean"
        if data.has_ties:
            effects["tie"] = shared_effect("tie", len(rows), TIE_VARIANCE)
            roles["worker_tie"] = "tie"
        each = np.broadcast_to(np.arange(n_styles), style.shape)
        if n_styles:
            values = style * data.is_separable
            effects["style_effect"] = Effect("lean", (n_styles,), each, values, 1.0)
        if data.n_workers > 1:
            for name, role in roles.items():
                effects[name] = _pooled(name, role, (data.n_workers,), worker, 1.0)
            # From equal gains, no step would find that half the crowd inverts.
            tested, right = data.agreement_with_gold()
            inverts = tested - 2 * right > DECISIVE * np.sqrt(tested)
            effects["discrimination"] = effects["discrimination"]._replace(start=-2.0 * inverts)
            if n_styles:
                table, codes = (data.n_workers, n_styles), worker * n_styles + each
                effects["worker_style"] = _pooled("worker_style", "lean", table, codes, style)
        return counts, effects

    def completed(self, found: Posterior, data: Comparisons, run: Run) -> Posterior:
        mean, draws = _average(found.estimates), _average(found.draws)
        draws += mean - draws.mean(axis=1, dtype=float)  # so that no seed moves the scores
        return replace(
            found, estimates={**found.estimates, TRUTH: mean}, draws={**found.draws, TRUTH: draws}
        )


def _pooled(
    name: str, role: str, shape: tuple[int, ...], codes: np.ndarray, values: np.ndarray | float
) -> Effect:
    return Effect(role, shape, codes, values, TYPICAL[name], f"{name}_variance")


def _average(sites: Mapping[str, Any]) -> Any:
    """The scores as the average worker sees them, over all tastes and forms."""
    gain: Any = (
        abs(sites["discrimination"]).mean(axis=-1) if "discrimination" in sites else np.float32(1)
    )
    noise = 2 * gain**2 * sum(sites.get(f"{name}_variance", 0) for name in COUPLES.values())
    return sites["score"] * (gain / (1 + LOGISTIC * noise) ** 0.5)[..., None]
