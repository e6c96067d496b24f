"""A life test that stopped while most bearings still ran. By when have 10% failed?

The lives are generated, from Weibull(shape=1.8, scale=1500) in hours.
"""

from pathlib import Path

import numpy as np
import verosim as vs

truth, stop = vs.Weibull(1.8, 1500), 1000
lives = truth.sample(80, seed=1)
survived = lives > stop
hours = np.minimum(lives, stop)
print(f"The lives are generated. {survived.sum()} of {len(hours)} bearings still ran after {stop} hours.\n")

# A survivor says that its life exceeds the test's length.
data = vs.Censored.right(hours, censored=survived)
fit = vs.fit(vs.Weibull(), data)
print(fit, end="\n\n")
dropped = vs.fit(vs.Weibull(), hours[~survived])
print(f"Without the survivors the scale would be {dropped.params['scale']:.0f}.\n")

# Do they wear out? A shape of 1 is a constant failure rate.
print(vs.lr_test(vs.fit(vs.Weibull(shape=1), data), fit), end="\n\n")

# The 10% life follows from the parameters, and so do its error and its interval.
life = fit.quantile(0.1)
print(f"The 10% life is {life} hours (truly {truth.ppf(0.1):.0f}).")
print("With 95% confidence it lies between {:.0f} and {:.0f} hours.".format(*life.interval()))
# The textbook's interval is for many failures. The default is calibrated for those that there are.
print("The textbook says {:.0f} to {:.0f}.".format(*life.interval(method="profile")))
print(f"With 95% confidence it is at least {life.interval(side='lower')[0]:.0f} hours.")

Path("plots").mkdir(exist_ok=True)
ax = fit.plot()
ax.set(xlabel="hours", ylabel="share failed")
ax.figure.savefig("plots/life_fit.png")
fit.profile("shape").plot().figure.savefig("plots/life_profile.png")
