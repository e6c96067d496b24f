"""What the plots draw, against SciPy and closed forms. They are rendered too, which finds bad text."""

import io
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import verosim as vs
from matplotlib.patches import StepPatch
from scipy import stats

matplotlib.use("Agg")

RNG = np.random.default_rng(1)
X, Z, G = RNG.uniform(0, 10, 300), RNG.normal(size=300), RNG.integers(6, size=300)
TABLE = {
    "x": X,
    "z": Z,
    "g": G,
    "y": 2 + 0.8 * X + G + RNG.normal(size=300),
    "k": RNG.poisson(np.exp(0.2 * X)),
}
LIFE, LIMIT = 10 * RNG.weibull(1.8, 300), RNG.uniform(3, 20, 300)
LINE = vs.Param("a") + vs.Param("b") * vs.col("x")
SORTER = vs.Classifier(
    vs.Model(a=vs.Normal(0, 1), b=vs.Normal(0, 1)), vs.Model(a=vs.Normal(0, 3), b=vs.Normal(0, 3))
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=20)


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def steps(ax):
    return [patch.get_data() for patch in ax.patches if isinstance(patch, StepPatch)]


def curves(ax):
    return [line.get_data() for line in ax.lines if line.get_linestyle() != "None"]


def pulls(ax):
    return steps(ax.figure.axes[-1])[0]


def deviance(counts, expected):
    return 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, expected))


def search():
    return vs.minimize(lambda p: np.sum((TABLE["y"] - p[0] - p[1] * X) ** 2), [0, 0], trace=True)


def normal():
    return vs.fit(vs.Normal(), Z)


def inspected():
    return vs.fit(vs.Weibull(), vs.Censored(np.floor(LIFE), np.floor(LIFE) + 1))


def lines(y):
    return vs.fit(vs.Model(y=vs.Normal(LINE)), TABLE | {"y": y})


CAPPED = vs.Censored.right(np.minimum(TABLE["y"], 11), TABLE["y"] > 11)
OPEN_BINS = vs.Histogram([20, 60, 70, 15], [-np.inf, -1, 0, 1.5, np.inf])
RESULTS = {
    "shifted": (lambda: vs.fit(vs.Normal(), Z + 1e9), [None, "qq", "cdf", "probability"]),
    "counted": (
        lambda: vs.fit(vs.Poisson(), [0, 1, 2, None], counts=[9, 5, 0, 1], missing="drop"),
        [None, "qq", "cdf"],
    ),
    "open bins": (lambda: vs.fit(vs.Normal(), OPEN_BINS), [None, "qq", "cdf", "probability"]),
    "inspected": (inspected, [None, "qq", "probability"]),
    "no failure": (lambda: vs.fit(vs.Exponential(rate=0.1), vs.Censored.right([5.0, 6.0], True)), [None]),
    "one count": (lambda: vs.fit(vs.Binomial(100), [57]), [None, "qq"]),
    "density": (lambda: vs.fit(vs.Density(lambda x: -vs.Param("c") * x**2, (-5, 5)), Z), [None, "qq"]),
    "censored line": (lambda: lines(CAPPED), [None, "qq", "probability"]),
    "counts on a line": (
        lambda: vs.fit(vs.Model(k=vs.Poisson(np.exp(LINE))), TABLE),
        [None, "qq", "histogram"],
    ),
    "function": (lambda: vs.mle(lambda a: a * a, {"a": 1}), [None]),
    "contour": (lambda: normal().contour("mu", "sigma"), [None]),
    "classifier": (lambda: SORTER, [None, "columns", "region"]),
    "apart": (lambda: vs.Classifier(vs.Uniform(0, 1), vs.Uniform(2, 3)), [None, "columns"]),
    "discrete classes": (lambda: vs.Classifier(vs.Poisson(2), vs.Poisson(9)), [None, "columns"]),
    "toys": (lambda: vs.toys(vs.Normal(0, 1), 20, 200, seed=1), [None, "estimates"]),
    "test": (lambda: vs.lr_test(vs.fit(vs.Normal(0, 1), Z), normal(), toys=99, seed=1), [None]),
    "search": (search, [None, "values"]),
    "multilevel": (lambda: vs.regress("y ~ x + (1 | g)", TABLE), [None, "residuals", "qq"]),
    "poisson": (lambda: vs.regress("k ~ x + z", TABLE, "poisson"), [None]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RESULTS)
def test_it_draws_on_the_axes_given(name):
    make, kinds = RESULTS[name]
    for kind in kinds:
        _, ax = plt.subplots()
        assert make().plot(ax, **({"kind": kind} if kind else {})) is ax
        assert ax.has_data() and ax.get_xlabel() + ax.figure.axes[-1].get_xlabel()
    render(ax)


def test_a_histogram_has_the_density_and_deviance_pulls():
    edges, law = np.linspace(-2, 2, 9), stats.norm(Z.mean(), Z.std())
    ax = normal().plot(bins=edges)
    ((x, height),), counts = curves(ax), np.histogram(Z, edges)[0]
    np.testing.assert_allclose(height, 300 * 0.5 * law.pdf(x))
    np.testing.assert_allclose(pulls(ax).values ** 2, deviance(counts, 300 * np.diff(law.cdf(edges))))
    assert labels(ax)[0] == f"data ({300 - counts.sum()} outside)"


@pytest.mark.parametrize("law", [vs.Gamma(), vs.Poisson()], ids=repr)
def test_binned_pulls_add_up_to_the_fits_own_deviance(law):
    counts = np.array([30, 55, 70, 20])
    fit = vs.fit(law, vs.Histogram(counts, [1, 2, 3, 5, 7]))
    edges = [0, 1, 2, 4, 7] if law == vs.Poisson() else [1, 2, 3, 5, 7]
    shares = np.diff(fit.model.cdf(edges))
    np.testing.assert_allclose(pulls(fit.plot()).values ** 2, deviance(counts, 175 * shares / shares.sum()))
    # The bins are read as the fit read them: its likelihood is that of these shares.
    assert fit.loglik == pytest.approx(counts @ np.log(shares / shares.sum()))


def test_weighted_pulls_have_unit_width():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=40_000)
    fit = vs.fit(vs.Uniform(0, 1), x, weights=rng.exponential(5, len(x)))
    assert pulls(fit.plot(bins=400)).values.std() == pytest.approx(1, abs=4 / np.sqrt(800))


def test_components_add_up_and_names_stay_text():
    name, odd = r"$\nosuch{$", "_first"
    mixture = vs.Mixture(
        {name: vs.Normal(0, 1), odd: vs.Normal(1, 2)}, weights={name: 200, odd: 50}, extended=True
    )
    ax = vs.fit(vs.Model({name: mixture.truncate(-4, 4)}), {name: Z}).plot(bins=np.arange(-4, 5))
    (x, total), (_, first), (_, second) = curves(ax)
    np.testing.assert_allclose(first, 200 * stats.truncnorm(-4, 4).pdf(x))
    np.testing.assert_allclose(total, first + second)
    assert labels(ax) == ["data", "fit", name, odd]
    render(ax)
    render(vs.fit(vs.Normal(vs.Param(name)), Z).profile(name).plot())


def test_each_column_of_a_joint_mixture_gets_its_marginal():
    near, far = (vs.Model({("y", "z"): vs.MultivariateNormal([m, -m], [[4, 1], [1, 1]])}) for m in (0, 2))
    ax = vs.fit(vs.Mixture(near=near, far=far, weights={"far": 0.25}), TABLE).plot(
        bins=[0, 1, 2], pulls=False
    )
    x, total = curves(ax.figure.axes[1])[0]
    np.testing.assert_allclose(total, 300 * (0.75 * stats.norm.pdf(x) + 0.25 * stats.norm.pdf(x, -2)))


def test_a_probability_plot_of_censored_lives_is_on_weibull_paper():
    life, limit = LIFE[:25], LIMIT[:25]
    fit = vs.fit(vs.Weibull(), vs.Censored.right(np.minimum(life, limit), censored=life > limit))
    ax = fit.plot(kind="probability")
    ax.figure.savefig(io.BytesIO(), format="png")
    failures, percents = ax.lines[0].get_data()
    steps = stats.ecdf(stats.CensoredData.right_censored(np.minimum(life, limit), life > limit)).cdf
    np.testing.assert_allclose(failures, np.sort(life[life <= limit]))
    np.testing.assert_allclose(percents, 50 * (steps.evaluate(failures) + steps.evaluate(failures - 1e-9)))

    line = ax.lines[1].get_xydata()
    across, up = ax.transData.transform(line).T
    assert ax.get_xscale() == "log" and np.corrcoef(across, up)[0, 1] == pytest.approx(1, abs=1e-12)
    assert np.corrcoef(np.log(-np.log1p(-line[:, 1] / 100)), up)[0, 1] == pytest.approx(1, abs=1e-12)
    band, middle = ax.collections[0].get_paths()[0].vertices, line[7, 1]
    assert sorted(band[band[:, 1] == middle, 0]) == pytest.approx(fit.quantile(middle / 100).interval())


def test_a_qq_plot_pairs_ordered_values_with_quantiles():
    expected, seen = normal().plot(kind="qq").lines[0].get_data()
    np.testing.assert_allclose(expected, stats.norm.ppf((np.arange(300) + 0.5) / 300, Z.mean(), Z.std()))
    np.testing.assert_array_equal(seen, np.sort(Z))


def test_a_curve_has_the_line_and_standardised_residuals():
    ax, line = lines(TABLE["y"]).plot(), stats.linregress(X, TABLE["y"])
    x, median = curves(ax)[0]
    np.testing.assert_allclose(median, line.intercept + line.slope * x, rtol=1e-6)
    residuals = TABLE["y"] - line.intercept - line.slope * X
    np.testing.assert_allclose(
        ax.figure.axes[1].lines[-1].get_ydata(), residuals / residuals.std(), atol=1e-6
    )


def test_known_errors_leave_the_curve_along_the_mean():
    table = TABLE | {"dy": 1 + G}
    ax = vs.fit(vs.Model(y=vs.Normal(LINE, vs.col("dy"))), table).plot()
    x, median = curves(ax)[0]
    np.testing.assert_allclose(
        median, np.polyval(np.polyfit(X, TABLE["y"], 1, w=1 / table["dy"]), x), rtol=1e-6
    )
    assert ax.get_title() == f"The curve is for dy = {np.median(1 + G):g}"


def test_a_histogram_far_out_in_a_tail_has_its_pulls():
    counts, edges = np.array([90, 7, 3]), np.array([50, 50.05, 50.1, 50.2])
    expected = -100 * np.diff(stats.truncnorm(50, 50.2).sf(edges))
    ax = vs.fit(vs.Normal(0, 1), vs.Histogram(counts, edges)).plot()
    np.testing.assert_allclose(pulls(ax).values ** 2, deviance(counts, expected), rtol=1e-6)


def test_censored_data_get_the_kaplan_meier_estimate():
    seen, survived = np.minimum(LIFE, LIMIT), LIFE > LIMIT
    x, shares = curves(vs.fit(vs.Weibull(), vs.Censored.right(seen, survived)).plot())[0]
    np.testing.assert_allclose(
        shares, stats.ecdf(stats.CensoredData.right_censored(seen, survived)).cdf.evaluate(x)
    )


def test_left_censored_data_get_its_mirror_image():
    seen, under = np.maximum(LIFE, LIMIT / 2), LIFE < LIMIT / 2
    x, shares = vs.fit(vs.Weibull(), vs.Censored.left(seen, under)).plot().lines[0].get_data()
    mirrored = stats.ecdf(stats.CensoredData.right_censored(-seen, under)).sf.evaluate(-x - 1e-9)
    np.testing.assert_allclose(shares, mirrored, atol=1e-3)


def test_the_accepted_region_is_the_exact_circle():
    edge = SORTER.plot(kind="region").collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose(np.hypot(*edge.T), np.sqrt(4.5 * np.log(3)), rtol=1e-3)


def test_the_ratio_plot_shows_every_row_on_its_side_of_the_cut():
    good, bad = {"a": Z, "b": X / 5}, {"a": X, "b": 40 * Z}
    rates, (kept, passed) = SORTER.evaluate(good, bad), steps(SORTER.plot(good=good, bad=bad))
    assert kept.values[kept.edges[1:] < 1e-9].sum() == pytest.approx(rates.alpha.value)
    assert passed.values[passed.edges[:-1] > -1e-9].sum() == pytest.approx(rates.beta.value)
    assert passed.values.sum() == pytest.approx(1)


def test_a_surface_shows_the_named_axes_in_order():
    surface = vs.surface(vs.Normal(), Z, {"mu": [0.3, -0.2, 0.0], "sigma": [0.8, 1.0, 1.2, 1.4]})
    x, loglik = curves(surface.plot(names="mu"))[0]
    np.testing.assert_allclose(loglik, [stats.norm.logpdf(Z, mu, 1).sum() for mu in x])
    assert surface.plot(names=("sigma", "mu")).get_xlim() == (0.8, 1.4)


def test_a_regression_line_holds_other_predictors_at_typical_values():
    fit = vs.regress("y ~ poly(x, 2) + C(g)", TABLE)
    x, mean = curves(fit.plot(data=TABLE))[0]
    np.testing.assert_allclose(mean, fit.predict({"x": x, "g": np.full(len(x), stats.mode(G).mode)}))


def test_an_animation_ends_on_the_fitted_line(tmp_path):
    movie = search().trace.animate(lambda x, p: p[0] + p[1] * x, X, TABLE["y"], frames=4)
    movie.save(tmp_path / "steps.gif", writer="pillow", dpi=20)
    x, best = plt.gca().lines[-1].get_data()
    np.testing.assert_allclose(best, np.polyval(np.polyfit(X, TABLE["y"], 1), x), rtol=1e-6)


def test_a_loaded_fit_shows_its_model_or_new_data(tmp_path):
    vs.save(normal(), tmp_path / "fit.json")
    fit = vs.load(tmp_path / "fit.json")
    x, height = curves(fit.plot())[0]
    np.testing.assert_allclose(height, stats.norm.pdf(x, Z.mean(), Z.std()))
    assert labels(fit.plot(data=Z)) == ["data", "fit"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: normal().plot("qq"), TypeError, "go by name"),
        (lambda: normal().plot(colour=1), TypeError, "no option 'colour'; its options are kind"),
        (lambda: normal().plot(kind="pie"), ValueError, "kind is 'pie'"),
        (lambda: normal().plot(kind="curve"), vs.ModelError, "depends on: there are none"),
        (lambda: normal().plot(bins=[2, 1]), ValueError, "rising"),
        (lambda: lines(CAPPED).plot(column="x"), vs.ModelError, "no column 'x'"),
        (lambda: inspected().plot(kind="histogram"), vs.DataError, "censored"),
        (lambda: vs.minimize(lambda x: x[0] ** 2, [1]).plot(), ValueError, "trace=True"),
        (lambda: vs.regress("y ~ log(x)", TABLE).plot(kind="line"), vs.DataError, "data="),
        (
            lambda: vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)).plot(kind="region"),
            vs.ModelError,
            "two columns",
        ),
    ],
)
def test_a_refusal_says_why_and_leaves_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not plt.get_fignums()


def test_a_missing_matplotlib_gives_the_install_command():
    code = "import sys; sys.modules['matplotlib'] = None; from verosim import *; fit(Poisson(), [1]).plot()"
    assert (
        'pip install ".[plot]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_a_log_axis_ends_near_the_data_and_not_in_a_tail(tmp_path):
    x = np.r_[stats.norm.ppf(np.linspace(0.01, 0.99, 200), 5, 0.1), np.linspace(0.01, 9.99, 300)]
    peak = vs.fit(vs.Mixture(peak=vs.Normal(), flat=vs.Uniform(0, 10)), x)
    vs.save(peak, tmp_path / "fit.json")
    t = np.arange(1.0, 30)
    decay = vs.Model(y=vs.Poisson(vs.Param("a") * np.exp(-(vs.col("t") ** 2) / 9)))
    counts = np.histogram(x, np.linspace(x.min(), x.max(), 21))[0]
    for fit, options, least, most in [
        (peak, {"bins": 20}, counts.min(), counts.max()),
        (vs.load(tmp_path / "fit.json"), {}, 0.06, 1.7),
        (vs.fit(vs.Normal(), np.r_[x, -60]), {"kind": "cdf"}, 1 / 501, 1),
        (vs.fit(decay, {"t": t, "y": np.round(90 * np.exp(-(t**2) / 9))}), {}, 2, 81),
    ]:
        low, high = fit.plot(log=True, **options).get_ylim()
        assert least / 10 < low < least and most < high < 10 * most


def test_the_confusion_plot_has_each_class_s_shares():
    sorter = vs.Classifier(vs.Normal(0, 1), {"$thin$": vs.Normal(-4, 1), "_thick": vs.Normal(4, 1)})
    ax = sorter.plot(kind="confusion", good=[0, 0, 1, 3], bad={"$thin$": [-4, 0], "_thick": [4]})
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.texts] == ["75%", "0", "25%", "50%", "50%", "0", "0", "0", "100%"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["good", "$thin$", "_thick"]
    assert len(steps(sorter.plot())) == 3 and len(steps(vs.Classifier(sorter.good).plot())) == 1


def test_a_chart_plots_its_sums_and_alarms():
    chart, rows = vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)).monitor(100, seed=1), Z + (X > 8)
    path, limit, marks = chart.plot(rows).lines
    np.testing.assert_array_equal(path.get_ydata(), chart.sums(rows))
    assert (
        limit.get_ydata()[0] == chart.threshold and marks.get_xdata().tolist() == chart.alarms(rows).tolist()
    )
