"""What predicts the course of diabetes? A multiple regression against its null model.

The data are those of Efron and others (2004), which scikit-learn ships: 442 patients, measured once, and
the progression of their disease a year later.
"""

from pathlib import Path

import verosim as vs
from sklearn.datasets import load_diabetes

patients = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})

null = vs.regress("progression ~ 1", patients)
clinical = vs.regress("progression ~ bmi + bp + C(sex)", patients)
with_blood = vs.regress("progression ~ bmi + bp + C(sex) + s3 + s5", patients)
everything = vs.regress("progression ~ bmi + bp + C(sex) + age + s1 + s2 + s3 + s4 + s5 + s6", patients)
print(with_blood, end="\n\n")

# A term always lowers the deviance, here the residual sum of squares. AIC and BIC ask by how much.
print(f"Deviance {null.deviance:,.0f} with no predictor, and {with_blood.deviance:,.0f} with five.\n")
print(vs.compare(null, clinical, with_blood, everything), end="\n\n")
print(vs.lr_test(null, with_blood), end="\n\n")

# The mean of such patients is known far better than any one of them.
new = {"bmi": [22.0, 32.0], "bp": [90, 110], "sex": [1, 2], "s3": [55, 40], "s5": [4.3, 5.1]}
print(with_blood.predict(new, interval="confidence"), end="\n\n")
print(with_blood.predict(new, interval="prediction"))

Path("plots").mkdir(exist_ok=True)
with_blood.plot(data=patients, x="bmi").figure.savefig("plots/regression_line.png")
with_blood.plot().figure.savefig("plots/regression_residuals.png")
