"""SciPy and scikit-learn on tensors, beside arrays. Run it with SCIPY_ARRAY_API=1."""

import numpy as np
import scipy.fft
import sklearn
from scipy.differentiate import derivative, jacobian
from scipy.optimize.elementwise import find_minimum, find_root
from scipy.signal import fftconvolve, savgol_filter
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture

import quorem as qm


def results(xp, x, y, labels):
    """Each call's name, its result, and the error that its method allows."""
    for solver in ("full", "covariance_eigh"):
        yield f"PCA {solver}", PCA(3, svd_solver=solver).fit_transform(x), 1e-11
    yield "Ridge", Ridge(solver="svd").fit(x, y).predict(x), 1e-11
    yield "LDA", LinearDiscriminantAnalysis().fit(x, labels).predict_proba(x), 1e-11
    mixture = GaussianMixture(3, covariance_type="diag", init_params="random", random_state=0)
    yield "GaussianMixture", mixture.fit(x).score_samples(x), 1e-11
    yield "rfft", scipy.fft.irfft(scipy.fft.rfft(x, axis=0) ** 2, axis=0), 1e-10
    yield "fftn", scipy.fft.fftn(x), 1e-11
    yield "fftconvolve", fftconvolve(y, y[:17]), 1e-11
    yield "savgol_filter", savgol_filter(y, 11, 3), 1e-11
    low, zero, high = (xp.asarray(each, dtype=xp.float64) for each in (-9, 0, 9))
    root = find_root(lambda t, c: t**3 - 2 * t - c, (low, high), args=(abs(y[:20]) + 3,))
    yield "find_root", root.x, 1e-11
    least = find_minimum(lambda t, c: xp.cosh(t - c), (low, zero, high), args=(x[:20, 0] / 4,))
    yield "find_minimum", least.x, 1e-7
    yield "derivative", derivative(xp.sin, y[:20]).df, 1e-11
    slopes = jacobian(lambda t: xp.stack([xp.sin(t[0]) * t[1], t[2] ** 2]), y[:3])
    yield "jacobian", slopes.df, 1e-11


if __name__ == "__main__":
    sklearn.set_config(array_api_dispatch=True)
    generator, labels = np.random.default_rng(0), np.arange(120) % 3
    x = generator.normal(size=(120, 6)) + 3 * generator.normal(size=(3, 6))[labels]
    arrays = x, x @ generator.normal(size=6), labels
    pairs = zip(results(qm, *map(qm.asarray, arrays)), results(np, *arrays), strict=True)
    for (name, found, error), (_, expected, _) in pairs:
        assert isinstance(found, qm.Tensor), name
        np.testing.assert_allclose(np.asarray(found), expected, 0, error, err_msg=name, strict=True)
        print(name)
