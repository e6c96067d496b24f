"""Models, oracles and checks that several test files share."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import verosim as vs
from iminuit import Minuit
from scipy import stats

GOOD = vs.Model(diam=vs.Normal(65, 0.7), weig=vs.Normal(57.5, 0.25))
BAD = vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal(55, 1.5))


@pytest.fixture
def rng():
    return np.random.default_rng(2718)


def values(fit):
    return np.array(list(fit.params.values()))


def errors(fit):
    return np.array(list(fit.errors.values()))


def normal_of(width, **options):
    return vs.Model({tuple(f"x{c}" for c in range(width)): vs.MultivariateNormal(**options)})


def table_of(rows):
    return {f"x{c}": column for c, column in enumerate(rows.T)}


def correlated(rng, width):
    """A covariance with unequal sigmas."""
    root = np.eye(width) + rng.normal(size=(width, width)) * 0.5 / np.sqrt(width)
    root *= rng.uniform(0.5, 2, (width, 1))
    return root @ root.T


def minuit(nll, start, limits=None):
    """iminuit's careful minimum of `nll`, which takes the values of `start` in order."""
    search = Minuit(lambda p: nll(*p), list(start.values()), name=list(start))
    search.errordef, search.strategy, search.tol = 0.5, 2, 1e-4
    for name, pair in (limits or {}).items():
        search.limits[name] = pair
    with np.errstate(all="ignore"):
        return search.migrad().hesse()


def assert_matches_minuit(fit, nll, limits=None):
    """`nll` takes the fit's parameters in order, and includes all constants."""
    assert fit.loglik == pytest.approx(-nll(*values(fit)), rel=1e-9, abs=1e-8)
    peer = minuit(nll, dict(zip(fit.params, values(fit) + 0.3 * errors(fit), strict=True)), limits)
    assert fit.loglik >= -peer.fval - 1e-7
    np.testing.assert_allclose((values(fit) - np.array(peer.values)) / errors(fit), 0, atol=5e-3)
    np.testing.assert_allclose(errors(fit), np.array(peer.errors), rtol=0.01)


def assert_share(count, total, share):
    """A binomial test with a false-alarm rate of 1e-4."""
    assert stats.binomtest(int(count), int(total), share).pvalue > 1e-4, f"{count / total} is not {share}"


def run_python(code, timeout=30, **environment):
    """The output of a script in a fresh interpreter, where `np` and `vs` are imported."""
    done = subprocess.run(
        [sys.executable, "-c", "import numpy as np, verosim as vs\n" + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | environment,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
