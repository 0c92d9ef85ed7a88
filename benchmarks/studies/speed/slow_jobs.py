"""The slowest jobs in fresh processes, beside the release: times, probabilities and draws."""

import numpy as np
import pandas as pd
from scipy.stats import gmean
from speed import inputs
from speed.timing import Script, effective_draws, race, ratios, released, scratch, seconds, written

FORMATS = {"Seconds": ".1f", "Probabilities differ by": ".1g", "Times its effective draws": ".1f"}
HIERARCHICAL, ITEMS = '"hierarchical-dawid-skene"', '"item-difficulty"'
JOBS = {
    "`hierarchical-dawid-skene` by NUTS": f'cp.fit("small.csv", {HIERARCHICAL}, method="nuts")',
    "`hierarchical-dawid-skene` by SVI": f'cp.fit("answers.csv", {HIERARCHICAL}, method="svi")',
    "`item-difficulty` by NUTS": f'cp.fit("small.csv", {ITEMS}, method="nuts")',
    "`item-difficulty` by SVI": f'cp.fit("answers.csv", {ITEMS}, method="svi")',
    "`ebcc`": 'cp.fit("large.csv", "ebcc")',
    "`tag-factor`": 'cp.fit(cp.read_tags("tags.csv"), "tag-factor")',
    "`tenc-val`": 'cp.fit(cp.read_tags("tags.csv"), "tenc-val")',
    "`pl-stack`": 'cp.fit(cp.PartialLabels(*np.load("candidates.npz").values()))',
    "`ldl-stack`": 'cp.fit(cp.LabelDistributions(*np.load("degrees.npz").values()))',
    "`compare` by five folds": (
        'data = cp.read("large.csv")\n'
        'fits = {x: cp.fit(data, x) for x in ("calibrated", "dawid-skene", "one-coin")}\n'
        "cp.compare(fits, folds=5)"
    ),
    "`check`": 'cp.check(cp.fit("large.csv", "dawid-skene"))',
}
SCRIPT = """
import crowdppl as cp, numpy as np
{setup}
found = {call}
kept = {{}}
if isinstance(found, cp.Fit):
    kept = dict(probabilities=found.probabilities)
    if found.method == "nuts":
        kept |= found.posterior.draws
np.savez({version!r}, **kept)
"""


def write(folder):
    tables = {
        "small": inputs.answers(230, 3, 11, 4),
        "answers": inputs.answers(1_300, 4, 47, 5),
        "large": inputs.answers(23_000, 4, 470, 5),
        "tags": inputs.tag_lists(1_300, 11, 19, 4),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    np.savez(folder / "candidates", *inputs.candidates(2_900, 10, 43))
    np.savez(folder / "degrees", *inputs.degrees(2_900, 8, 67))


def likeness(ours, theirs):
    """The mean gap of two fits' probabilities, and the ratio of their fewest effective draws."""
    if not ours:
        return {}
    gap = np.abs(ours.pop("probabilities") - theirs.pop("probabilities")).mean()
    found = {"Probabilities differ by": gap}
    if sites := ours.keys() & theirs.keys():
        fewest = [min(effective_draws(x[site]) for site in sites) for x in (ours, theirs)]
        found["Times its effective draws"] = fewest[0] / fewest[1]
    return found


def row(folder, release, job):
    setup, _, call = job.rpartition("\n")
    code = {x: SCRIPT.format(setup=setup, call=call, version=x) for x in ("ours", "theirs")}
    scripts = {"ours": Script(code["ours"]), "theirs": Script(code["theirs"], release, fewest=1)}
    runs = race(scripts, folder, enough=0)
    return {
        "Seconds": seconds(runs["ours"]),
        "Times the release": ratios(runs["theirs"], runs["ours"]),
        **likeness(*(dict(np.load(folder / f"{name}.npz")) for name in scripts)),
    }


def study():
    with scratch() as folder:
        write(folder)
        release = released(folder)
        rows = {name: row(folder, release, job) for name, job in JOBS.items()}
    rows["Geometric mean"] = {
        "Times the release": gmean([x["Times the release"] for x in rows.values()])
    }
    table = pd.DataFrame(rows.values(), list(rows)).rename_axis("Job")
    return table.assign(**{"Times the release": [written(*x) for x in table["Times the release"]]})
