"""Lets a peer in another interpreter take turns with cfdb, so that both meet the same noise."""

import json
import sys
import time

ANSWER = "times: "


def answer(calls):
    """For each line of input, a call's name and some users, prints the milliseconds of each top 10."""
    for line in sys.stdin:
        name, users = json.loads(line)
        times = []
        for user in users:
            started = time.perf_counter()
            found = calls[name](user)
            times.append(1000 * (time.perf_counter() - started))
            assert len(found) == 10
        print(ANSWER + json.dumps(times), flush=True)
