"""The replay that cfdb and its rivals all go through, and its score."""

import numpy as np

from cfdb.evaluation.schedule import steps

LENGTH = 10
BUILDS = (0.9, 0.925, 0.95, 0.975)


def schedule(log):
    """`log` is in time order, and marks the sampled rows in its column `case`."""
    builds = [int(share * len(log)) for share in BUILDS]
    return steps(log["at"].to_numpy(), builds, log[log["case"]])


def gains(listed, wanted):
    """The nDCG of one list for each of the wanted items, as the one right answer."""
    listed = list(listed)
    return [1 / np.log2(listed.index(item) + 2) if item in listed else 0.0 for item in wanted]
