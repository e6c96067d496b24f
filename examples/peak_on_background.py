"""How many events are in a peak that sits on a falling background?

The masses are generated: 150 from a peak at 125, and 4,000 from the background.
"""

from pathlib import Path

import numpy as np
import verosim as vs

window = (100, 160)
peak = vs.Normal(125, 1.8).sample(150, seed=1)
background = vs.Exponential(rate=0.03).truncate(*window).sample(4000, seed=2)
masses = np.concatenate([peak, background])
print("The masses are generated.\n")

# An extended mixture has a yield, the expected number of events, for each component.
model = vs.Mixture(peak=vs.Normal(), background=vs.Exponential(), extended=True).truncate(*window)
fit = vs.fit(model, masses)
print(fit, end="\n\n")

# The profile refits the other parameters at each yield, so its interval need not be symmetric.
low, high = fit.confint(names=["peak.yield"])["peak.yield"]
print(f"The yield is {fit.params['peak.yield']:.0f}, and from {low:.0f} to {high:.0f} with 95% confidence.")

# A calibration that measured the width as 1.8 ± 0.1 narrows it.
calibrated = vs.fit(model, masses, constraints={"peak.sigma": vs.Normal(1.8, 0.1)})
print(f"With the calibration it is {calibrated.derive('peak.yield')}.")

# Bins that are narrower than the peak lose little.
binned = vs.fit(model, vs.Histogram(*np.histogram(masses, 60, window)))
print(f"From 60 bins it is {binned.derive('peak.yield')}, against {fit.derive('peak.yield')} unbinned.")

Path("plots").mkdir(exist_ok=True)
fit.plot().figure.savefig("plots/peak_fit.png")
fit.profile("peak.yield").plot().figure.savefig("plots/peak_profile.png")
