"""`cp.fit`: pick the model and the engine, run, and wrap the result."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from crowdppl.data.answers import Discrete
from crowdppl.data.base import Data
from crowdppl.errors import ConvergenceWarning, InputError, require_whole
from crowdppl.inference.posterior import Run
from crowdppl.io.formats.tables import Sources
from crowdppl.io.readers.any_kind import read_any
from crowdppl.kinds import kind_named, kind_of, model_for
from crowdppl.models.base import check_options
from crowdppl.models.catalogue import ModelLike, any_model
from crowdppl.models.custom import with_keywords
from crowdppl.results.fit import Fit
from crowdppl.sharing import Share
from crowdppl.summaries.diagnosis import convergence

SMALLEST = {"seed": 0, "max_iter": 1, "draws": 1, "warmup": 0, "chains": 1, "thin": 1, "starts": 1}


def fit(
    data: Data | Share | Sources,
    model: ModelLike | None = None,
    *,
    method: str | None = None,
    seed: int = 0,
    init: Fit | Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Fit:
    """Infer the truth behind the answers.

    Args:
        data: From `cp.read` or its siblings; a path or a DataFrame is read with its defaults.
            A share from `cp.read_share` is fitted with the other hosts', and the result holds
            this host's items.
        model: A name from `cp.zoo()`, an object from `cp.models` or a NumPyro function.
        method: One of the model's methods; left out, its best.
        seed: Fixes every random choice.
        init: An earlier fit to start from, or for NUTS, SVI and L-BFGS, values by site.
        progress: Whether to show a bar. Left out, one appears when the work proves long.
        **options: The engine's: `max_iter` and `tol` for optimisers (`tol=0` runs exactly
            `max_iter` sweeps); `draws`, `warmup`, `chains` and `thin` for samplers; any setting
            of `numpyro.infer.NUTS`; `guide`, `optimizer`, `loss` and `batch_size` for SVI.
            Those that your own function names after `data` go to it.
    """
    if isinstance(data, Share):
        data = replace(data.data, hosts=data.hosts)
    data = data if isinstance(data, Data) else _read_for(model, data)
    if model is not None:
        model, options = with_keywords(any_model(model), options)
        data = kind_named(model.task).container.converted(data) if model.task else data
    if data.label is None:
        raise InputError("These data have no labels to fit. Use the data that cp.read returned.")
    _check_numbers({"seed": seed, **options})
    chosen = model_for(model, data)
    if stand_in := kind_of(data).stand_in(data):
        check_options(chosen, method or chosen.methods[0], options)
        chosen, method, options = stand_in, None, {}
    run = _starting(Run(seed, progress), init, data)
    shared = chosen.shared_methods if data.hosts.count > 1 else ()
    method = method or (shared[0] if shared else chosen.best_method(data))
    check_options(chosen, method, options)
    if data.hosts.count > 1 and method not in shared:
        raise InputError(
            f"{chosen.name} by {method} cannot run over several hosts. The default can, by "
            "mean-field, and models such as dawid-skene and one-coin by em or gibbs too."
        )
    if isinstance(init, Mapping) and method not in {"nuts", "svi", "lbfgs"}:
        raise InputError(f"{method} starts from an earlier fit, not from values by site.")
    result = Fit.of(data, chosen, method, run, **options)
    if options.get("tol") != 0 and not result.converged:
        finding = next(convergence(result))
        warnings.warn(f"{finding.text} {finding.remedy}", ConvergenceWarning, stacklevel=2)
    return result


def _read_for(model: ModelLike | None, source: Sources) -> Data:
    """Numbers could be classes or ratings, and only the model says which."""
    task = None if model is None else any_model(model).task
    if task is None or issubclass(kind_named(task).container, Discrete):
        return read_any(source)
    return kind_named(task).reader.read(source)


def _check_numbers(options: Mapping[str, Any]) -> None:
    for name, smallest in SMALLEST.items():
        require_whole(name, options.get(name, smallest), smallest, Integral)
    if not (isinstance(tol := options.get("tol", 0), int | float | np.floating) and tol >= 0):
        raise InputError(f"tol must be 0 or more, not {tol!r}.")


def _starting(run: Run, init: Fit | Mapping[str, Any] | None, data: Data) -> Run:
    if init is None:
        return run
    if isinstance(init, Mapping):
        return run._replace(values=init)
    if not isinstance(init, Fit):
        raise InputError(f"init takes an earlier fit or values by site, not {type(init).__name__}.")
    if init.data.task != data.task:
        raise InputError(f"init is a fit of {init.data.task} data, and these are {data.task}.")
    earlier = init.discrete
    if init.data.same_answers(data):
        return run._replace(beliefs=earlier.beliefs)
    assert isinstance(data, Discrete)
    aligned, beliefs = init.apply_to(data.limited_to(init.data))
    return run._replace(beliefs=replace(earlier, data=aligned, beliefs=beliefs).as_start(data))
