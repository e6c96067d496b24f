"""Files with random damage: `load`, and then using what loads, either work or raise ValueError."""

import contextlib
import copy
import json
import random
from pathlib import Path

import pytest
import verosim as vs
from saved_objects import TABLE, use

FILES = sorted(Path(__file__).parent.parent.glob("format*/*.json"))
ROUNDS = 120
ODD = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2,
    0.5,
    2**32 - 1,
    2**64,
    1e308,
    -1e308,
    5e-324,
    "inf",
    "-inf",
    "NaN",
    "",
    "x",
    [],
    {},
]


def places(node):
    """Each container in a tree, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damage(tree, rng):
    spots = list(places(tree))
    (node, key), how = rng.choice(spots), rng.random()
    alike = [other[at] for other, at in spots if type(other[at]) is type(node[key])]
    if how < 0.15:
        del node[key]
    elif how < 0.25 and isinstance(node, list):
        node.insert(key, copy.deepcopy(node[key]))
    else:
        node[key] = copy.deepcopy(rng.choice(alike if how < 0.6 else ODD))


def uses(loaded):
    yield from (lambda: repr(loaded), loaded.to_dict, lambda: use(loaded))
    if isinstance(loaded, vs.Classifier):
        yield lambda: vs.simulate(loaded, n=500, seed=1)
        yield lambda: vs.simulate(loaded, n=500, truth="pessimistic", seed=1)
    elif isinstance(loaded, vs.RegressionFit):
        yield lambda: vs.compare(loaded, loaded)
        yield lambda: loaded.predict(TABLE, "prediction", groups=False)
    elif isinstance(loaded, vs.Fit):
        yield lambda: loaded.model.sample(60, 1, given=TABLE)
        yield lambda: vs.simulate(vs.Classifier(loaded, loaded), n=500, seed=1)
    else:
        yield lambda: loaded.logpdf(loaded.sample(60, 1, given=TABLE))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_damage_is_refused_or_harmless(file, tmp_path):
    rng, path, opened = random.Random(file.stem), tmp_path / "damaged.json", 0
    for _ in range(ROUNDS):
        tree = json.loads(file.read_bytes())
        for _ in range(rng.choice([1, 1, 2])):
            if tree["object"]:
                damage(tree["object"], rng)
        path.write_text(json.dumps(tree))
        with contextlib.suppress(ValueError):
            loaded = vs.load(path)
            opened += 1
            for call in uses(loaded):
                with contextlib.suppress(ValueError):
                    call()
    assert 0 < opened < ROUNDS
