"""Does homework raise test scores, and equally in every school? A multilevel model, built up by tests.

The pupils are generated. Schools differ by 6 points in level and by 1.5 points in what an hour of
homework brings, which is 3 points on average.
"""

from pathlib import Path

import numpy as np
import verosim as vs

rng = np.random.default_rng(1)
school = rng.integers(40, size=1200)
hours = rng.uniform(0, 6, size=1200)
level, gain = rng.normal(50, 6, size=40), rng.normal(3, 1.5, size=40)
pupils = {"school": school, "hours": hours, "score": rng.normal(level[school] + gain[school] * hours, 8)}

pooled = vs.regress("score ~ 1", pupils)
levels = vs.regress("score ~ 1 + (1 | school)", pupils)
one_slope = vs.regress("score ~ hours + (1 | school)", pupils)
slopes = vs.regress("score ~ hours + (1 + hours | school)", pupils)
print(slopes, end="\n\n")

# The fits are by REML, which cannot compare different fixed effects, so these are refitted by ML.
# A variance of zero lies on a bound, and its test has a mixture of chi-squared laws.
print(vs.compare(pooled, levels, one_slope, slopes), end="\n\n")
print(vs.lr_test(one_slope, slopes), end="\n\n")

# Pupils of one school are not independent, and a model that ignores it is too sure of the slope.
naive = vs.regress("score ~ hours", pupils)
print(f"Error of the slope: {slopes.errors['hours']:.2f}, or {naive.errors['hours']:.2f} ignoring schools.")
low, high = slopes.confint(names=["school.hours.sd"])["school.hours.sd"]
print(f"Schools' slopes have a standard deviation between {low:.2f} and {high:.2f} (95%).")

schools = slopes.random["school"]
best = schools.effects["hours"].argmax()
predicted = slopes.params["hours"] + schools.effects["hours"][best]
print(f"An hour brings most in school {schools.levels[best]}: {predicted:.1f} (truly {gain[best]:.1f}).")

Path("plots").mkdir(exist_ok=True)
slopes.plot().figure.savefig("plots/multilevel.png")
