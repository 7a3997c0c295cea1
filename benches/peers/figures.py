"""Prints medians, and ratios beside their targets."""

from statistics import median

Samples = list[float]


def show(measure: str, samples: Samples, unit: str) -> None:
    spread = f"({min(samples):.3g} to {max(samples):.3g})" if len(samples) > 1 else ""
    print(f"{measure:58} {median(samples):10.3g} {unit:10} {spread}", flush=True)


def ratio(measure: str, top: Samples, bottom: Samples, target: str) -> None:
    print(f"  {measure:56} {median(top) / median(bottom):10.3g} x          must be {target}", flush=True)
