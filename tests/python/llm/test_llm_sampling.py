import numpy as np
import pytest

from quorem.llm import Sampler

SHARES = np.array([0.1, 0.4, 0.0, 0.05, 0.25, 0.2])
with np.errstate(divide="ignore"):
    LOGITS = (np.log(SHARES) + 500).astype(np.float32)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, SHARES),
        ({"temperature": 0}, [0, 1, 0, 0, 0, 0]),
        ({"temperature": 1e-30}, [0, 1, 0, 0, 0, 0]),
        ({"temperature": 0.5}, SHARES**2),
        ({"top_k": 2}, [0, 40, 0, 0, 25, 0]),
        ({"top_k": 99}, SHARES),
        ({"top_p": 0.66}, [0, 40, 0, 0, 25, 20]),
        ({"top_p": 0.64}, [0, 40, 0, 0, 25, 0]),
        ({"top_p": 1e-9}, [0, 1, 0, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.7}, [0, 40, 0, 0, 25, 0]),
        ({"temperature": 0.5, "top_p": 0.7}, [0, 40**2, 0, 0, 25**2, 0]),
        ({"min_p": 0.49}, [0, 40, 0, 0, 25, 20]),
        ({"temperature": 0.5, "min_p": 0.3}, [0, 40**2, 0, 0, 25**2, 0]),
        # The entropy is 1.415, and the surprises nearest it are those of 0.25, 0.2 and 0.4.
        ({"typical_p": 0.2}, [0, 0, 0, 0, 1, 0]),
        ({"typical_p": 0.4}, [0, 0, 0, 0, 25, 20]),
        ({"mirostat_tau": 1.1, "mirostat_eta": 0}, [0, 40, 0, 0, 25, 0]),
    ],
)
def test_draws_have_the_stated_distribution(options, weights):
    sampler, draws = Sampler(**options, seed=0), 2000
    found = np.bincount([sampler(LOGITS) for _ in range(draws)], minlength=6) / draws
    expected = np.divide(weights, np.sum(weights))
    assert (np.abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected) / draws)).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", -1),
        ("temperature", np.nan),
        ("top_k", 0),
        ("top_p", 0),
        ("top_p", 2),
        ("seed", -1),
        ("min_p", 2),
        ("typical_p", 0),
        ("mirostat_tau", 0),
        ("mirostat_eta", -1),
    ],
)
def test_an_option_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} is {value}; it must be"):
        Sampler(**{name: value})


def test_top_k_keeps_the_first_of_equals():
    logits = np.zeros(60)
    logits[[4, 9, 31, 55]] = 1
    for top_k, expected in [(1, {4}), (3, {4, 9, 31})]:
        sampler = Sampler(top_k=top_k, seed=0)
        assert {sampler(logits) for _ in range(100)} == expected


def test_logits_that_mean_nothing_are_refused():
    with pytest.raises(ValueError, match="the largest logit is nan"):
        Sampler(0)([1.0, np.nan])
    with pytest.raises(ValueError, match=r"shape \(2, 6\); give one row"):
        Sampler(0)([LOGITS, LOGITS])


def test_mirostat_steers_the_mean_surprise_to_its_target():
    shares = 1 / np.arange(1, 301)  # Zipf's law, whose entropy here is 6.3 bits.
    for tau in (2, 4):
        sampler, mu, surprises = Sampler(mirostat_tau=tau, seed=0), 2 * tau, []
        for _ in range(500):
            allowed = shares[(shares / shares.sum() >= 2.0**-mu) | (shares == 1)]
            token = sampler(np.log(shares))
            assert token < len(allowed)
            surprises.append(-np.log2(allowed[token] / allowed.sum()))
            mu -= 0.1 * (surprises[-1] - tau)
        assert np.mean(surprises[100:]) == pytest.approx(tau, abs=0.1)
