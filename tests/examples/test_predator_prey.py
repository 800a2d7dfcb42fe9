import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import quorem as qm

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "predator_prey.py"))


def test_the_solver_keeps_the_equations_invariant():
    births, predation, deaths, growth = rates = EXAMPLE["TRUE_RATES"]
    counts = EXAMPLE["simulate"](qm.asarray(rates, qm.float64)).numpy()
    prey, predators = np.vstack([EXAMPLE["START"], counts]).T
    kept = (
        growth * prey - deaths * np.log(prey) + predation * predators - births * np.log(predators)
    )
    assert np.ptp(kept) < 1e-7 < 1 < np.ptp(prey)


def test_the_rates_are_recovered(capsys):
    EXAMPLE["main"]()
    found = re.findall(r"([\d.]+), truly", capsys.readouterr().out)
    assert list(map(float, found)) == pytest.approx(EXAMPLE["TRUE_RATES"], rel=0.05)
