"""What a notebook shows and completes, and the names on `Fit.parameters`."""

import pickle

import numpy as np
import pytest
from helpers import simulated, tag_crowd

import crowdppl as cp
from crowdppl.summaries.diagnosis import Finding

MARKUP = "<script>alert(1)</script>"


def test_parameters_have_named_axes(gibbs_fit):
    confusion = gibbs_fit.parameters["confusion"]
    assert confusion.dims == ("worker", "true_class", "response")
    named = confusion.sel(worker="w03", true_class="bee", response="cat")
    assert named == confusion[3, 1, 2]
    assert gibbs_fit.parameters["prevalence"].to_pandas().index.tolist() == ["ant", "bee", "cat"]
    assert "true_class" in repr(confusion)


def test_parameters_still_act_as_numpy_arrays(gibbs_fit):
    confusion, prevalence = (gibbs_fit.parameters[x] for x in ("confusion", "prevalence"))
    joint = prevalence[:, None] * confusion
    assert type(joint) is np.ndarray
    assert joint.sum() == pytest.approx(6)
    assert confusion.reshape(18, 3).sum(axis=1) == pytest.approx(np.ones(18))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(confusion)), confusion)


def test_axes_are_named_once_a_tag_and_without_a_program(data):
    by_tag = cp.fit(cp.read_tags(tag_crowd(30)[0]), "dawid-skene").parameters["3: confusion"]
    assert by_tag.dims[0] == "worker"
    assert ("worker", "class") in [x.dims for x in cp.fit(data, "bwa").parameters.values()]


def test_names_stay_text_in_html():
    frame, _ = simulated([0.9, 0.8], items=20, classes=[MARKUP, "b"])
    data = cp.read(frame.replace({"i0000": "!" + MARKUP, "w00": MARKUP}))
    fit = cp.fit(data, "majority-vote")
    diagnosis = type(fit.diagnose())((*fit.diagnose(), Finding("data", MARKUP, MARKUP)))
    for shown in (data, fit, diagnosis):
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "<script" not in shown._repr_html_()


def test_completion_shows_the_public_names(data, gibbs_fit):
    offered = {name for name in dir(data) if not name.startswith("_")}
    assert {"items", "classes", "to_frame", "n_workers", "label"} <= offered
    assert len(offered) < 30
    assert {"labels", "draw_truth"} <= set(dir(gibbs_fit))
    assert "apply_to" not in dir(gibbs_fit)
