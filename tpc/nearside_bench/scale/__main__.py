"""The command line of `tpc/model`."""

import argparse
import math
from pathlib import Path

from .cluster import Cluster
from .prediction import predict, table
from .profile import Profile


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tpc/model", description="Predicts a cluster's time, cost and bottleneck."
    )
    add = parser.add_argument
    add("profile", type=Path, help="a file that `tpc/bench --cases model` wrote")
    add("--scale", type=positive, default=1000.0, help="of the data (1000)")
    add("--workers", type=count, nargs="+", default=[10, 100], metavar="N", help="(10 100)")
    add("--threads", type=count, default=16, help="of each worker (16)")
    add("--link", type=positive, default=10.0, metavar="GBITS", help="of each machine (10)")
    add("--store", type=positive, metavar="GBITS", help="in all (the data is on the workers)")
    add("--price", type=positive, default=1.0, help="of a machine for an hour (1)")
    add("--steps", type=count, default=5, metavar="N", help="how many of the longest to list (5)")
    chosen = parser.parse_args()
    try:
        profile = Profile.load(chosen.profile)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read {chosen.profile} as a profile: {error}")

    link, store = chosen.link * 1e9, chosen.store and chosen.store * 1e9
    predictions = [
        predict(profile, Cluster(workers, chosen.threads, link, store, chosen.price), chosen.scale)
        for workers in chosen.workers
    ]
    print(table(predictions))
    for prediction in predictions:
        print(f"\nThe longest steps on {prediction.cluster.workers} workers:\n")
        for query, step in prediction.longest_steps(chosen.steps):
            if limits := step.limits:
                worst = max(limits, key=limits.__getitem__)
                print(f"- {query}, {step.name}: {step.seconds:.1f} s, {worst}")


main()
