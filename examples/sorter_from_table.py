"""From one labelled table to a saved sorter, its error rates and the purity of what it accepts.

The data are the Wisconsin diagnostic set of Wolberg, Street and Mangasarian, which scikit-learn ships: 569
samples, each with 30 measurements of its cell nuclei. "Good" is benign, so beta is the share of cancers
missed. This is an exercise, and no diagnostic tool.
"""

import verosim as vs
from sklearn.datasets import load_breast_cancer

table = load_breast_cancer(as_frame=True).frame
table["target"] = table["target"].map({1: "benign", 0: "malignant"})
labelled, production = table[::2], table[1::2]

sorter = vs.Classifier.train(labelled, "target", good="benign", seed=1)
vs.save(sorter, "sorter.json")
rates = vs.simulate(sorter, seed=1)
print(sorter, rates, vs.purity(sorter, production, rates, seed=1), sep="\n\n")

# The labels of "production" are known here, so the bound can be checked.
accepted = production[vs.load("sorter.json").predict(production)]
print(f"\nIn truth, {(accepted['target'] == 'benign').mean():.4f} of the accepted samples are benign.")
