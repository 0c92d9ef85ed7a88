"""Whole fresh processes, from CSV files, beside crowd-kit's Dawid-Skene and the release."""

import pandas as pd
from common import large_table, public_sets
from speed.timing import Script, race, released, run, scratch, seconds, times_faster

MODELS = {"default": "calibrated", "`dawid-skene`": "dawid-skene"}
FORMATS = {"Seconds": ".1f"}
FITS = """
import crowdppl as cp
for path in {paths}:
    cp.fit(path, {model!r}).probabilities
"""
PEER_FITS = """
import pandas as pd
from crowdkit.aggregation import DawidSkene
for path in {paths}:
    table = pd.read_csv(path, dtype=str).rename(columns={{"item": "task"}})
    found = DawidSkene().fit_predict_proba(table)
"""
COMMAND = """
import runpy, sys
sys.argv[1:] = "fit", *{paths}, "--model", {model!r}, "--out", "out.csv"
runpy.run_module("crowdppl", run_name="__main__")
"""
PEER_COMMAND = PEER_FITS + "found.to_csv('out.csv')"


def rows(folder, release, job, names, ours, peer, again=False):
    paths = [f"{name}.csv" for name in names]
    scripts = {"peer": Script(peer.format(paths=paths), None)}
    for name, model in MODELS.items():
        code = ours.format(paths=paths, model=model)
        scripts |= {(name, "empty"): Script(code), (name, None): Script(code, release, fewest=1)}
        if again and name == "default":
            scripts[name, "filled"] = Script(code, cache=folder / "cache")
            run(scripts[name, "filled"], folder)
    runs = race(scripts, folder)
    for name, cache in (key for key in runs if key != "peer" and key[1]):
        yield {
            "Job": f"{job}, {name}" + ", a filled cache" * (cache == "filled"),
            "Seconds": seconds(runs[name, cache]),
            "Times crowd-kit": times_faster(runs["peer"], runs[name, cache]),
            "Times the release": times_faster(runs[name, None], runs[name, cache]),
        }


def study():
    with scratch() as folder:
        sets, where = public_sets(), (folder, released(folder))
        for name, (data, _) in sets.items():
            data.to_frame().to_csv(folder / f"{name}.csv", index=False)
        large_table().to_csv(folder / "large.csv", index=False)
        found = [
            *rows(*where, "`dog`", ["dog"], FITS, PEER_FITS, again=True),
            *rows(*where, "The 17 sets", sets, FITS, PEER_FITS),
            *rows(*where, "A million answers, CSV to CSV", ["large"], COMMAND, PEER_COMMAND),
        ]
    return pd.DataFrame(found).set_index("Job")
