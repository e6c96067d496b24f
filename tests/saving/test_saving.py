"""`save` and `load`: exact round trips, the files of each format, and refusals."""

import json
import os
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import verosim as vs
from conftest import run_python
from saved_objects import BAD, GOOD, TABLE, U, V, everything, models, since_format_2, use

FORMAT_1 = Path(__file__).parent.parent / "format1"
FORMAT_2 = Path(__file__).parent.parent / "format2"
OBJECTS = everything()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


@pytest.fixture
def reloaded(path):
    def reload(saved):
        vs.save(saved, path)
        return vs.load(path)

    return reload


def edited(path, name, change):
    file = json.loads((FORMAT_1 / f"{name}.json").read_bytes())
    change(next(iter(file["object"].values())))
    path.write_text(json.dumps(file))
    return path


@pytest.mark.parametrize("name", OBJECTS)
def test_a_round_trip_keeps_every_bit(name, path, reloaded):
    saved = OBJECTS[name]
    loaded, text = reloaded(saved), path.read_bytes()
    json.loads(text, parse_constant=pytest.fail)
    assert type(loaded) is type(saved)
    assert (repr(loaded), repr(loaded.to_dict())) == (repr(saved), repr(saved.to_dict()))
    np.testing.assert_array_equal(use(loaded), use(saved))
    vs.save(loaded, path)
    assert path.read_bytes() == text


def test_any_float_survives(reloaded):
    values = np.random.default_rng(1).integers(2**64, size=1500, dtype=np.uint64).view(float)
    model = vs.Model({f"c{i}": vs.Normal(x, 1) for i, x in enumerate(values[np.isfinite(values)])})
    assert repr(reloaded(model).to_dict()) == repr(model.to_dict())


@pytest.mark.parametrize("truth", [None, "pessimistic"])
def test_a_loaded_classifier_simulates_as_the_original(reloaded, truth):
    sorter = OBJECTS["classifier"]
    ours, theirs = (vs.simulate(own, n=1e5, truth=truth, seed=1) for own in (reloaded(sorter), sorter))
    assert ours.to_dict() == theirs.to_dict()
    assert (ours.alpha.param_error > 0) == (truth is None)


def test_a_collinear_fit_keeps_the_digits_of_its_errors(reloaded):
    shifted = reloaded(OBJECTS["fit_collinear"]).derive(vs.Param("a") + 1e9 * vs.Param("b"))
    assert shifted.error == pytest.approx(OBJECTS["fit"].errors["a"], rel=1e-4)


@pytest.mark.parametrize(
    ("folder", "name"),
    [(FORMAT_1, name) for name in sorted(OBJECTS.keys() - since_format_2().keys())]
    + [(FORMAT_2, name) for name in OBJECTS],
)
def test_every_format_still_opens(folder, name):
    loaded = vs.load(folder / f"{name}.json")
    assert type(loaded) is type(OBJECTS[name])
    expected = json.loads((folder / "uses.txt").read_bytes())[name]
    np.testing.assert_allclose(use(loaded), expected, rtol=1e-10)
    if name in models():
        assert loaded == OBJECTS[name]


def test_a_classifier_of_format_1_has_no_scores_and_says_so():
    old, new = (
        vs.simulate(vs.load(folder / "classifier.json"), n=1e4, seed=1) for folder in (FORMAT_1, FORMAT_2)
    )
    assert (old.trust, old.beta.count) == ("model", None) and "models' alone" in str(old)
    assert (new.trust, new.alpha.count.rows, new.beta.count.rows) == ("data", 60, 60)


@pytest.mark.parametrize(
    ("field", "value"), [("weights", [1.0]), ("size", -1), ("slack", -1), ("resubstituted", [0])]
)
def test_scores_that_do_not_belong_together_are_refused(path, field, value):
    file = json.loads((FORMAT_2 / "classifier.json").read_bytes())
    file["object"]["classifier"]["held_out"][0][field] = value
    path.write_text(json.dumps(file))
    with pytest.raises(ValueError, match="cross-validated scores"):
        vs.load(path)


def test_a_fit_of_format_1_knows_its_rows():
    old, flat = vs.load(FORMAT_1 / "fit.json"), vs.Model(y=vs.Normal())
    assert vs.lr_test(vs.fit(flat, TABLE), old, df=1).pvalue < 1e-3
    with pytest.raises(vs.DataError, match="different rows"):
        vs.lr_test(vs.fit(flat, {"y": U}), old, df=1)
    assert (
        vs.lr_test(vs.regress("k ~ offset(log(y))", TABLE, "poisson"), vs.load(FORMAT_1 / "poisson.json")).df
        == 1
    )


def test_figures_go_by_name_and_not_by_place(path):
    def reverse(fit):
        figures = fit["estimates"]
        figures["covariance"] = [row[::-1] for row in reversed(figures["covariance"])]
        figures["parameters"].reverse()
        fit["digests"].reverse()

    turned, fit = vs.load(edited(path, "fit", reverse)), vs.load(FORMAT_1 / "fit.json")
    assert (turned.to_dict(), turned._digests) == (fit.to_dict(), fit._digests)


def test_a_loaded_fit_refuses_what_needs_its_data(reloaded):
    with pytest.raises(vs.DataError, match="needs the data"):
        reloaded(OBJECTS["fit"]).confint()
    with pytest.raises(vs.ModelError, match="needs the function"):
        reloaded(OBJECTS["function_fit"]).profile("p")
    with pytest.raises(vs.DataError, match="censoring"):
        vs.toys(reloaded(OBJECTS["fit_censored"]), 60, 10)
    null = reloaded(vs.fit(vs.Normal(mu=0), U, weights=V))
    with pytest.raises(vs.ModelError, match="weighted"):
        vs.lr_test(null, reloaded(OBJECTS["fit_weighted"]), df=1)


@pytest.mark.parametrize("levels", [[True, False], [1.5, np.inf], [2**63 + 1, 2**63 + 2], ["1", '"']])
def test_levels_keep_their_type(reloaded, levels):
    table = {"g": np.array(levels * 30), "y": U}
    fit = vs.regress("y ~ C(g)", table)
    np.testing.assert_array_equal(reloaded(fit).predict(table), fit.predict(table))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty or cut off"),
        (b"\x80\x04\x95", "not JSON"),
        (b"a,b\n1,2", "not JSON"),
        (b'{"weights": [1]}', "not written by verosim"),
        (b'{"format": "other", "version": 1}', "not written by verosim"),
        (b'{"format": "verosim", "version": 3, "anything": []}', "format 3.*upgrade"),
        (b'{"format": "verosim", "version": 1}', "damaged: missing field"),
        (b'{"format": "verosim", "version": 1, "object": ' + b"[" * 10**6, "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot load .*saved.json.*{message}"):
        vs.load(path)


def test_every_cut_is_noticed(path):
    text = (FORMAT_1 / "fit_edges.json").read_bytes().rstrip()
    for end in range(len(text)):
        path.write_bytes(text[:end])
        with pytest.raises(ValueError, match="cut off"):
            vs.load(path)


def test_deep_and_huge_files_are_refused(path, monkeypatch):
    start = '{"format": "verosim", "version": 1, "object": '
    path.write_text(start + '{"classifier": {"good": ' * 10**5 + "0" + "}}" * 10**5 + "}")
    with pytest.raises(ValueError, match="recursion limit"):
        vs.load(path)
    monkeypatch.setattr("verosim._saving._files.MAX_BYTES", 100)
    with pytest.raises(ValueError, match="more than the 100 bytes"):
        vs.load(path)
    with pytest.raises(ValueError, match="load takes up to 100"):
        vs.save(vs.Normal(), path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("fit", lambda fit: fit["estimates"]["parameters"].pop(), "estimates must be those of"),
        ("fit", lambda fit: fit["estimates"]["covariance"][1].pop(), "covariance and any root"),
        ("fit", lambda fit: fit["estimates"]["parameters"][2].update(value=-1), "y.sigma"),
        ("classifier", lambda sorter: sorter.update(guard=2), "guard"),
        ("linear", lambda fit: fit["covariance_root"].pop(), "covariance_root"),
        ("multilevel", lambda fit: fit["groupings"][0]["levels"].pop(), "groupings"),
    ],
)
def test_parts_that_do_not_belong_together_are_refused(path, name, change, message):
    with pytest.raises(ValueError, match=f"cannot load .*{message}"):
        vs.load(edited(path, name, change))


def test_code_in_a_formula_is_not_run(path):
    mark = path.with_name("mark")

    def plant(fit):
        code = f"open({str(mark)!r}, 'w')"
        fit["terms"]["offsets"][0]["text"], fit["reads"][code] = code, []

    with pytest.raises(vs.ModelError, match="will not run"):
        vs.load(edited(path, "poisson", plant)).predict(TABLE)
    assert not mark.exists()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    vs.save(vs.Normal(), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*saved\.json"):
        vs.save(vs.Gamma(), path)
    assert (vs.load(path), list(path.parent.iterdir())) == (vs.Normal(), [path])


@pytest.mark.skipif(os.name == "nt", reason="links and modes are POSIX's")
def test_a_link_and_a_mode_are_kept(path):
    vs.save(vs.Normal(), path)
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    vs.save(vs.Gamma(), link)
    assert (vs.load(path), stat.S_IMODE(path.stat().st_mode)) == (vs.Gamma(), 0o600)


def test_what_cannot_be_saved_is_named(path):
    with pytest.raises(TypeError, match="is a Rates"):
        vs.save(OBJECTS["classifier"].evaluate(GOOD, BAD), path)
    with pytest.raises(ValueError, match="folder"):
        vs.save(vs.Normal(), path.parent)
    with pytest.raises(FileNotFoundError, match="absent"):
        vs.save(vs.Normal(), path.parent / "absent" / "file.json")


@pytest.mark.skipif(sys.platform == "win32", reason="takes on another user's id")
def test_a_read_only_file_is_left_alone():
    output = run_python("""
        import os, tempfile
        if os.getuid() == 0:  # who may write anything
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as folder:
            vs.save(vs.Poisson(1), path := folder + "/kept.json")
            os.chmod(path, 0o444)
            try:
                vs.save(vs.Poisson(2), path)
            except PermissionError as error:
                print(error.filename == path, vs.load(path), os.listdir(folder))
    """)
    assert output == "True Poisson(rate=1) ['kept.json']\n"
