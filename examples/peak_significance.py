"""Is a bump real, if we looked for one everywhere in the window? Its significance by toys.

The masses are generated: 14 from a peak at 131, and 400 from the background.
"""

from pathlib import Path

import numpy as np
import verosim as vs

window = (100, 160)
peak = vs.Normal(131, 1.5).sample(14, seed=1)
masses = np.concatenate([peak, vs.Exponential(rate=0.03).truncate(*window).sample(400, seed=2)])
print("The masses are generated.\n")

model = vs.Mixture(peak=vs.Normal(vs.Param("mass", lower=105, upper=155), 1.5), rest=vs.Exponential())
model = model.truncate(*window)
null, anywhere = vs.fit(vs.Exponential().truncate(*window), masses), vs.fit(model, masses)
print(anywhere, end="\n\n")

# Had the mass been predicted, only the weight would be tested. It cannot be negative: the boundary law.
local = vs.lr_test(null, vs.fit(model.fix({"mass": anywhere.params["mass"]}), masses))
print(local, end="\n\n")

# With no peak its mass means nothing, so no formula holds. Each toy is searched as the data were.
overall = vs.lr_test(null, anywhere, toys=1000, seed=1)
print(overall, end="\n\n")

sigmas = vs.Normal(0, 1).isf
print(f"{sigmas(local.pvalue):.1f} sigma at that mass, and {sigmas(overall.pvalue):.1f} in the whole window.")

Path("plots").mkdir(exist_ok=True)
anywhere.plot().figure.savefig("plots/significance_fit.png")
overall.plot().figure.savefig("plots/significance_toys.png")
