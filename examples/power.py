"""How many units must be tested to show wear-out? The power of a test against the sample size.

Every data set is generated, from a Weibull law of shape 1.3. The null hypothesis is a shape of 1.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import verosim as vs


def rejected(truth, n):
    """The share of 10,000 experiments in which the test rejects at 5%."""
    # One seed gives both models the same data sets.
    null, alt = (vs.toys(truth, n, 10_000, model, seed=n) for model in (vs.Weibull(shape=1), vs.Weibull()))
    return np.mean(vs.lr_test(null, alt).pvalue < 0.05)


sizes = [10, 20, 40, 60, 80, 120, 160]
power = [rejected(vs.Weibull(1.3, 100), n) for n in sizes]
# With no wear-out it should reject 5%. It rejects more where chi-squared is not yet a good guide.
false_alarms = [rejected(vs.Weibull(1, 100), n) for n in sizes]

print("From generated experiments:\n\nunits  power  false alarms")
for row in zip(sizes, power, false_alarms, strict=True):
    print("{:5}  {:5.3f}  {:12.3f}".format(*row))
enough = round(np.interp(0.8, power, sizes))
print(f"\nA power of 80% takes about {enough} units. At that size the fits behave so:\n")
study = vs.toys(vs.Weibull(1.3, 100), enough, 10_000, seed=1)
print(study)

Path("plots").mkdir(exist_ok=True)
figure, ax = plt.subplots(layout="constrained")
ax.plot(sizes, power, "o-", label="shape 1.3")
ax.plot(sizes, false_alarms, "o-", label="shape 1")
ax.set(xlabel="units tested", ylabel="share of tests that reject", ylim=(0, 1))
ax.legend()
figure.savefig("plots/power.png")
study.plot().figure.savefig("plots/power_pulls.png")
