"""Set a cut so that at most one bad part in a million escapes, and see what that costs in good ones.

The labelled parts are generated.
"""

from pathlib import Path

import verosim as vs

good_parts = vs.Model(leak=vs.LogNormal(0, 0.25), torque=vs.Normal(12, 0.4)).sample(5000, seed=1)
bad_parts = vs.Model(leak=vs.LogNormal(2, 0.35), torque=vs.Normal(9.5, 0.7)).sample(2000, seed=2)
print("The parts are generated.\n")

model = vs.Model(leak=vs.LogNormal(), torque=vs.Normal())
sorter = vs.Classifier(vs.fit(model, good_parts), vs.fit(model, bad_parts))

# Plain draws would need 1e10 parts to know a rate of 1e-6 to 1%. With rtol, they are aimed at the errors.
print(vs.simulate(sorter, rtol=0.01, trust="model", seed=1), end="\n\n")

# The cut holds the rate's upper bound at the target, so the rate itself is lower. The parts are too few
# to show such a rate, so it is the model's; `tuned` would refuse if they contradicted the model.
targets = [1e-5, 1e-6, 1e-7]
strict = [sorter.tuned(beta=target, seed=1) for target in targets]
print("target    cut      beta  good parts lost")
for target, rule, rates in zip(targets, strict, vs.simulate(strict, trust="model", seed=2), strict=True):
    print(f"{target:6.0e}  {rule.cut:5.2f}  {rates.beta.value:8.2e}  {rates.alpha.value:15.3%}")
print("\nNo 2,000 parts can show such a rate: it is as true as the tails of the bad model.")

Path("plots").mkdir(exist_ok=True)
strict[1].plot(kind="region", good=good_parts, bad=bad_parts).figure.savefig("plots/one_in_a_million.png")
