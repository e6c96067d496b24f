//! Responses drawn from one fitted regression, and fitted by several.

use std::iter::repeat_n;

use serde::{Deserialize, Serialize};

use super::family::Family;
use super::problem::{Prepared, Regression};
use crate::error::{Cause, Error, Result};
use crate::fit::linear::Solution;
use crate::fit::linear::least_squares;
use crate::parallel::{Control, Job};
use crate::random::Seed;

/// One model's fits to a run of toys. The figures of a toy that failed are NaN.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Refits {
    /// Toy by toy, in the order of [`Regression::targets`].
    pub values: Vec<f64>,
    pub errors: Vec<f64>,
    pub logliks: Vec<f64>,
    pub failures: Vec<(usize, Cause)>,
}

impl Refits {
    fn record(&mut self, toy: usize, problem: &Regression, fit: Result<Solution>) -> Result<()> {
        match fit {
            Ok(fit) => {
                self.values.extend(fit.values());
                self.errors.extend(fit.errors());
                self.logliks.push(fit.loglik);
            }
            Err(Error::Fit(cause, _)) => {
                self.values.extend(repeat_n(f64::NAN, problem.targets().len()));
                self.errors.extend(repeat_n(f64::NAN, problem.targets().len()));
                self.logliks.push(f64::NAN);
                self.failures.push((toy, cause));
            }
            Err(other) => return Err(other),
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Toys<'a> {
    problems: Vec<Regression<'a>>,
    truth: Solution,
    repeats: usize,
    seed: Seed,
}

impl<'a> Toys<'a> {
    /// Fits each problem to toys drawn from the first one's fit. All have the same rows and family.
    pub fn study(
        problems: Vec<Regression<'a>>,
        repeats: usize,
        seed: Seed,
        control: &Control,
    ) -> Result<Vec<Refits>> {
        let truth =
            Solution { residuals: Vec::new(), ..problems[0].prepare(true, control)?.fit_observed(control)? };
        let mut all = vec![Refits::default(); problems.len()];
        for unit in control.run(&Self { problems, truth, repeats, seed: seed.child(Self::NAME) })? {
            for (all, part) in all.iter_mut().zip(unit) {
                all.values.extend(part.values);
                all.errors.extend(part.errors);
                all.logliks.extend(part.logliks);
                all.failures.extend(part.failures);
            }
        }
        Ok(all)
    }

    /// A unit prepares each problem afresh, which costs about as much as one toy.
    fn toys_a_unit(&self) -> usize {
        (self.repeats / 64).clamp(8, 256)
    }

    /// Fits `y`, which lacks the truth's offset if it is gaussian.
    fn refit(&self, model: &Prepared, y: &[f64], near: &[f64], control: &Control) -> Result<Solution> {
        let (theirs, ours) = (&self.problems[0].offset, &model.problem.offset);
        if model.problem.family != Family::Gaussian || (theirs.is_none() && ours.is_none()) {
            return model.fit(y, near, false, control);
        }
        let at = |offset: Option<&[f64]>, row: usize| offset.map_or(0.0, |offset| offset[row]);
        let moved = |(row, y)| y + (at(theirs.as_deref(), row) - at(ours.as_deref(), row));
        model.fit(&y.iter().enumerate().map(moved).collect::<Vec<f64>>(), near, false, control)
    }
}

impl Job for Toys<'_> {
    const NAME: &'static str = "regression toys";
    type Output = Vec<Refits>;
    type Workspace = ();

    fn units(&self) -> usize {
        self.repeats.div_ceil(self.toys_a_unit())
    }

    fn unit_nanos(&self) -> f64 {
        self.toys_a_unit() as f64 * self.problems.iter().map(Regression::nanos).sum::<f64>()
    }

    fn workspace(&self) {}

    fn run(&self, (): &mut (), unit: usize, control: &Control) -> Result<Self::Output> {
        let models =
            self.problems.iter().map(|problem| problem.prepare(true, control)).collect::<Result<Vec<_>>>()?;
        let Regression { family, design, offset, trials, .. } = &self.problems[0];
        let offset = offset.as_deref().filter(|_| *family != Family::Gaussian);
        let mut means = design.times(&self.truth.coefficients, offset, control)?;
        family.to_means(&mut means);
        let near = |Prepared { problem, basis, .. }: &Prepared| {
            let start = vec![0.0; problem.design.width()];
            Ok(least_squares::fit(&problem.design, basis, &means, start, false, control)?.coefficients)
        };
        let nears = models.iter().map(near).collect::<Result<Vec<_>>>()?;
        let (mut y, mut refits) = (means.clone(), vec![Refits::default(); models.len()]);
        for toy in (unit * self.toys_a_unit()..self.repeats).take(self.toys_a_unit()) {
            let mut stream = self.seed.stream(toy as u64);
            y.copy_from_slice(&means);
            if let Some(layout) = &models[0].layout {
                layout.add_drawn_effects(&self.truth, &mut y, &mut stream);
            }
            family.draw(&mut y, trials.as_deref(), self.truth.sigma, &mut stream);
            for ((model, near), refits) in models.iter().zip(&nears).zip(&mut refits) {
                refits.record(toy, model.problem, self.refit(model, &y, near, control))?;
            }
            control.check()?;
        }
        Ok(refits)
    }
}
