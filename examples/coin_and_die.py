"""Is a coin that fell heads 57 times in 100 fair? And a die that gave 36 sixes in 132 throws?"""

from pathlib import Path

import numpy as np
import verosim as vs

Path("plots").mkdir(exist_ok=True)
for name, hits, throws, fair in [("coin", 57, 100, 1 / 2), ("die", 36, 132, 1 / 6)]:
    print(f"--- The {name}: {hits} in {throws}, where a fair one has p = {fair:.3f}\n")
    model = vs.Binomial(n=throws)

    # The likelihood of p is the chance of what was seen. Look at it before trusting any summary.
    surface = vs.surface(model, [hits], {"p": np.linspace(0.1, 0.75, 651)})
    free = vs.fit(model, [hits])
    low, high = free.confint()["p"]
    print(f"The grid peaks at {surface.best['p']:.3f}, and the fit at {free.params['p']:.4f}.")
    print(f"With 95% confidence p lies between {low:.3f} and {high:.3f}.")
    low, high = free.confint(method="profile")["p"]
    print(f"The textbook's chi-squared gives {low:.3f} and {high:.3f}.\n")

    # The ratio test asks how much less likely the fair value is. `df=1` asks for the textbook's law.
    print(vs.lr_test(vs.fit(model.fix({"p": fair}), [hits]), free, df=1), end="\n\n")
    # The exact test adds up every outcome that is no likelier than the one seen.
    print(vs.binomtest(hits, throws, fair), end="\n\n")

    ax = surface.plot()
    ax.axvline(fair, color="black", linestyle=":")
    ax.figure.savefig(f"plots/{name}.png")
