"""Quality control on real measurements: tell benign tumours from malignant ones.

The data are the Wisconsin diagnostic set of Street, Wolberg and Mangasarian, which scikit-learn ships: 569
samples, each with measurements of its cell nuclei. "Good" is benign, so beta is the share of cancers missed.
This is an exercise, and no diagnostic tool.
"""

from pathlib import Path

import numpy as np
import verosim as vs
from sklearn.datasets import load_breast_cancer

samples = load_breast_cancer(as_frame=True).frame
# Sizes are skewed, and their logs are closer to normal.
samples["log area"], samples["log texture"] = np.log(samples["worst area"]), np.log(samples["mean texture"])
columns = ("log area", "worst smoothness", "log texture")
train = samples.sample(frac=0.6, random_state=1)
test = samples.drop(train.index)

# Are the measurements independent within a class? If not, the model must say so.
apart = vs.Model({name: vs.Normal() for name in columns})
together = vs.Model({columns: vs.MultivariateNormal()})
benign, malignant = (vs.fit(together, train[train.target == label]) for label in (1, 0))
print(vs.lr_test(vs.fit(apart, train[train.target == 1]), benign), end="\n\n")
# The log of the area is still not quite normal, so the models alone are not to be trusted.
print(benign.goodness(seed=1), end="\n\n")

# The rates answer to the cross-validated training rows as well as to the models. Held-out rows check them.
sorter = vs.Classifier(benign, malignant)
held_out = test[test.target == 1], test[test.target == 0]
print(vs.simulate(sorter, seed=1), sorter.evaluate(*held_out), sep="\n\n", end="\n\n")

# A missed cancer costs more than a false alarm, so move the cut.
careful = sorter.tuned(beta=0.05, seed=1)
print(f"To miss at most 5%, the cut goes from 0 to {careful.cut:.2f}.")
print(careful.evaluate(*held_out), end="\n\n")

# Treat the held-out samples as unlabelled production.
shipped = vs.purity(careful, test, seed=1)
print(shipped)
is_benign = test.target == 1
pure = is_benign[careful.predict(test)].mean()
print(f"In truth {1 - is_benign.mean():.3f} are malignant.")
print(f"Of those accepted, {pure:.3f} are benign: the bound {'holds' if pure >= shipped.lower else 'fails'}.")

Path("plots").mkdir(exist_ok=True)
careful.plot(good=held_out[0], bad=held_out[1]).figure.savefig("plots/wisconsin_ratios.png")
vs.roc(sorter, seed=1).plot().figure.savefig("plots/wisconsin_roc.png")
