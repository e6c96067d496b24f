"""Quality control from end to end: sort tennis balls, and bound the purity of what ships.

All the balls are generated, so each estimate can be checked against the truth.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import verosim as vs

true_good = vs.Model(diam=vs.Normal(65, 0.7), weig=vs.Normal(57.5, 0.25))
true_bad = vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal(55, 1.5))
factory = vs.Mixture(good=true_good, bad=true_bad, weights={"bad": 0.04})

rng = np.random.default_rng(1)
good_balls, bad_balls = true_good.sample(1000, rng), true_bad.sample(1000, rng)
held_out = true_good.sample(2000, rng), true_bad.sample(2000, rng)
production = factory.sample(100_000, rng)
print("The balls are generated: labelled samples, and an unlabelled production of which 4% is bad.\n")

# 1. Fit each class. A number is fixed, and an argument that is left out is fitted.
good = vs.fit(vs.Model(diam=vs.Normal(mu=65), weig=vs.Normal(mu=57.5)), good_balls)
bad = vs.fit(vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal()), bad_balls)
print(good, bad, sep="\n\n", end="\n\n")

# 2. Accept a ball that is likelier to come from the good class than from the bad one.
sorter = vs.Classifier(good, bad)

# 3. How often does that go wrong? Held-out balls need no model, but are few. Simulated ones are many,
# and their errors include what the fits leave unknown. The training balls, cross-validated, check the models.
print(sorter.evaluate(*held_out), end="\n\n")
rates = vs.simulate(sorter, n=100_000_000, seed=1)
print(rates, end="\n\n")
pessimistic = vs.simulate(sorter, n=10_000_000, truth="pessimistic", seed=1)
print(pessimistic, end="\n\n")

# 4. The share of production that is rejected, with the two rates, tells how much of it is bad.
print(vs.purity(sorter, production, rates, seed=1), end="\n\n")
worse = vs.purity(sorter, production, pessimistic, seed=1)
print(f"With the pessimistic rates the purity is {worse.value:.5f}.")
truly = vs.simulate(sorter, n=10_000_000, truth=(true_good, true_bad), seed=2)
print(f"The true purity is {truly.purity(bad_to_good=0.04 / 0.96):.5f}.")

if find_spec("matplotlib"):
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    sorter.plot(left, kind="region", good=good_balls, bad=bad_balls)
    left.set(xlabel="diameter (mm)", ylabel="weight (g)", title="Generated tennis balls, and the rule")
    sorter.plot(right).set_title("What the rule gets wrong")
    Path("plots").mkdir(exist_ok=True)
    figure.savefig("plots/tennis_balls.png", dpi=130)
    print("The picture is in plots/tennis_balls.png.")
