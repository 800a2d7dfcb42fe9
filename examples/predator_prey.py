"""Recovers the rates of the Lotka-Volterra equations from noisy counts of prey and predators.

The model is integrated by the classical Runge-Kutta method in a `scan`. The fit differentiates
through that solver, and runs as one `while_loop`.
"""

import numpy as np

import quorem as qm
from quorem import Tensor

NAMES = ("prey's births", "predation", "predators' deaths", "predators' growth")
TRUE_RATES = (1.1, 0.4, 0.4, 0.1)
START = (10.0, 5.0)
CENSUSES, STEPS_BETWEEN, DT = 40, 10, 0.025
NOISE = 0.05


def slope(counts: Tensor, rates: Tensor) -> Tensor:
    prey, predators = counts
    return counts * qm.stack([rates[0] - rates[1] * predators, rates[3] * prey - rates[2]])


def simulate(rates: Tensor) -> Tensor:
    """Both populations at each census."""

    def runge_kutta(_: Tensor, y: Tensor) -> Tensor:
        k1 = slope(y, rates)
        k2 = slope(y + DT / 2 * k1, rates)
        k3 = slope(y + DT / 2 * k2, rates)
        k4 = slope(y + DT * k3, rates)
        return y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def census(y: Tensor, _: None) -> tuple[Tensor, Tensor]:
        y = qm.fori_loop(0, STEPS_BETWEEN, runge_kutta, y)
        return y, y

    counts: Tensor = qm.scan(census, qm.asarray(START, rates.dtype), length=CENSUSES)[1]
    return counts


@qm.jit
def fit(guess: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """Least squares in the logarithms, by gradient descent with momentum. Counts its steps too."""

    def misfit(log_rates: Tensor) -> Tensor:
        return (qm.log(simulate(qm.exp(log_rates)) / observed) ** 2).mean()

    def descend(state: dict[str, Tensor]) -> dict[str, Tensor]:
        velocity = 0.9 * state["velocity"] - 0.02 * qm.grad(misfit)(state["log_rates"])
        return {
            "log_rates": state["log_rates"] + velocity,
            "velocity": velocity,
            "steps": state["steps"] + 1,
        }

    def is_moving(state: dict[str, Tensor]) -> Tensor:
        return (qm.abs(state["velocity"]).max() > 1e-7) & (state["steps"] < 10_000)

    first = descend({"log_rates": qm.log(guess), "velocity": guess * 0, "steps": qm.asarray(0)})
    last = qm.while_loop(is_moving, descend, first)
    return qm.exp(last["log_rates"]), last["steps"]


def main() -> None:
    exact = simulate(qm.asarray(TRUE_RATES, qm.float64))
    observed = exact * np.random.default_rng(0).lognormal(0, NOISE, exact.shape)
    rates, steps = fit(qm.asarray([0.8, 0.3, 0.6, 0.2], qm.float64), observed)
    print(f"After {steps.item()} steps of descent:")
    for name, found, true in zip(NAMES, rates.tolist(), TRUE_RATES, strict=True):
        print(f"  {name:18} {found:.3f}, truly {true}")


if __name__ == "__main__":
    main()
