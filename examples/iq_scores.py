"""IQ tests are scaled to Normal(100, 15). Do these 60 scores follow it?

The scores are generated, from Normal(106, 13).
"""

from pathlib import Path

import numpy as np
import verosim as vs

scores = vs.Normal(106, 13).sample(60, seed=3)
print("The scores are generated.", vs.describe(scores), sep="\n\n", end="\n\n")

free = vs.fit(vs.Normal(), scores)
print(free, end="\n\n")

# A hypothesis is a model with parameters fixed. One with nothing free can be fitted too.
standard = vs.fit(vs.Normal(100, 15), scores)
print(vs.lr_test(standard, free), end="\n\n")
# By default the law allows for a small sample. `df=` gives the textbook's chi-squared.
print(vs.lr_test(standard, free, df=2), end="\n\n")

# Which of the two numbers is to blame? Free them one at a time.
shifted = vs.fit(vs.Normal(sigma=15), scores)
print(vs.compare(standard, shifted, free), end="\n\n")

# Those tests all assume a normal shape. This one checks it.
print(free.goodness(seed=1))

Path("plots").mkdir(exist_ok=True)
free.plot().figure.savefig("plots/iq_fit.png")
free.plot(kind="qq").figure.savefig("plots/iq_qq.png")
grids = {"mu": np.linspace(96, 116, 81), "sigma": np.linspace(8, 22, 81)}
ax = vs.surface(vs.Normal(), scores, grids).plot()
ax.plot(100, 15, "x", color="black")
ax.figure.savefig("plots/iq_surface.png")
