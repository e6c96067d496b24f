"""A straight line by least squares and by maximum likelihood, and whether a curve does better.

The points are generated: y = 2 + 0.8 x, with normal noise of 1.5.
"""

from pathlib import Path

import numpy as np
import verosim as vs

rng = np.random.default_rng(1)
x = rng.uniform(0, 10, 40)
points = {"x": x, "y": rng.normal(2 + 0.8 * x, 1.5)}
print("The points are generated.\n")


def line(x, p):
    return p[0] + p[1] * x


# Least squares is a search for the lowest point of a function.
squares = vs.minimize(lambda p: np.sum((points["y"] - line(x, p)) ** 2), [8, -0.5], trace=True)
print(squares, end="\n\n")

# Normal noise makes the same line the likeliest one, and the likelihood gives errors too.
a, b, c = vs.Param("a"), vs.Param("b"), vs.Param("c")
means = [a, a + b * vs.col("x"), a + b * vs.col("x") + c * vs.col("x") ** 2]
flat, straight, bent = (vs.fit(vs.Model(y=vs.Normal(mu=mean)), points) for mean in means)
print(straight, end="\n\n")

# Each model is the next with a parameter at zero, so each step has a test.
print(vs.compare(flat, straight, bent))

Path("plots").mkdir(exist_ok=True)
straight.plot().figure.savefig("plots/line_fit.png")
straight.contour("a", "b").plot().figure.savefig("plots/line_contour.png")
squares.plot().figure.savefig("plots/line_path.png")
squares.trace.animate(line, x, points["y"], frames=20).save("plots/line_steps.gif", writer="pillow", dpi=60)
