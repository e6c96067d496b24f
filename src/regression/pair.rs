//! Two regressions to test against each other.

use super::hypothesis::fixed_effects_test;
use super::nesting::{Varying, tested_variances};
use super::problem::Regression;
use super::summary::is_nested;
use super::toys::Toys;
use crate::error::Result;
use crate::inference::{Nesting, NullDistribution, Outline, Pair, Pivot, Sampling};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;
use crate::simulate::Simulation;

/// What a regression knows of its formula and fit, even without its rows.
pub struct Terms {
    pub rows: usize,
    pub is_gaussian: bool,
    pub coefficients: Vec<f64>,
    /// In order.
    pub offsets: Vec<String>,
    /// Each group term's grouping and effects.
    pub groups: Vec<(String, Vec<String>)>,
}

pub struct Regressions<'a> {
    pub outlines: [&'a Outline; 2],
    pub terms: [&'a Terms; 2],
    /// Absent unless both have their rows.
    pub problems: Option<[&'a Regression<'a>; 2]>,
}

impl Regressions<'_> {
    fn problems(&self) -> Result<[&Regression<'_>; 2]> {
        let Some(problems) = self.problems else {
            refuse!(Model, "toys need the rows, and a fit that was loaded has none; fit it again")
        };
        Ok(problems)
    }

    /// The parameters of each that are no coefficients.
    fn variances(&self) -> [usize; 2] {
        self.outlines.map(|own| own.dof - own.names.len())
    }

    fn has_fixed_within(&self, control: &Control) -> Result<bool> {
        let [null, alt] = self.outlines;
        match self.problems {
            Some([null, alt]) => is_nested(null, alt, control),
            None => Ok(self.terms[0].offsets == self.terms[1].offsets
                && null.names.iter().all(|name| alt.names.contains(name))),
        }
    }
}

impl Pair for Regressions<'_> {
    fn outlines(&self) -> [&Outline; 2] {
        self.outlines
    }

    fn nesting(&mut self, control: &Control) -> Result<Nesting> {
        let [inner, outer] =
            [0, 1].map(|k| Varying::all_of(self.terms[k], self.problems.map(|both| both[k])));
        if !self.has_fixed_within(control)? {
            return Ok(Nesting::Separate);
        }
        let Some(tested) = tested_variances(&inner, &outer, control)? else { return Ok(Nesting::Separate) };
        let [fewer, more] = self.variances();
        Ok(match (&tested[..], self.outlines[0].at_bound.first()) {
            ([_, _, ..], _) => {
                let has_repeats = tested.windows(2).any(|pair| pair[0] == pair[1]);
                let names =
                    if has_repeats { format!("{} variances", tested.len()) } else { tested.join(" and ") };
                Nesting::Irregular(format!("{names} are on a bound under the null"))
            }
            (_, Some(name)) if more > fewer => {
                Nesting::Irregular(format!("{name} is on a bound in the null's own fit"))
            }
            ([name], _) => Nesting::Boundary(name.clone()),
            ([], _) => Nesting::Regular,
        })
    }

    fn f_law(&self, control: &Control) -> Result<Option<(NullDistribution, Option<String>)>> {
        let ([null, alt], [fewer, more], terms) = (self.outlines, self.variances(), self.terms[1]);
        if terms.is_gaussian && terms.groups.is_empty() {
            let pivot = Pivot::normal(terms.rows as f64, alt.names.len(), None);
            return Ok(Some((pivot.f_law((alt.dof - null.dof) as f64), None)));
        }
        let Some([inner, outer]) = self.problems.filter(|_| terms.is_gaussian && fewer == more) else {
            return Ok(None);
        };
        let found = fixed_effects_test(inner, outer, control)?;
        let (f, df, residual_df) = (found.statistic, found.df, found.residual_df);
        let law = NullDistribution::matching_f(2.0 * (alt.loglik - null.loglik), f, df, residual_df);
        Ok(Some((
            law,
            Some(format!(
                "The p-value is that of F = {f:.4} on {df} and {residual_df:.1} df, by Satterthwaite's method."
            )),
        )))
    }

    fn sampling(&self) -> Sampling {
        let (terms, parameters) = (self.terms[1], self.outlines[1].dof);
        // Without its rows a fit may still be too small for chi-squared, and should say so.
        let unseen = Sampling { rows: terms.rows as f64, parameters, ..Sampling::LARGE };
        self.problems.map_or(unseen, |[_, alt]| alt.sampling())
    }

    fn simulations(&self, control: &Control) -> Result<[Simulation<'_>; 2]> {
        let [null, alt] = self.problems()?;
        let predictors = null.design.times(&self.terms[0].coefficients, null.offset.as_deref(), control)?;
        // Each model's coefficients count from where it gives the null's fit.
        let of = |own: &Regression| own.simulation(predictors.clone(), &vec![0.0; own.design.width()]);
        Ok([of(null)?, of(alt)?])
    }

    fn ratios(&self, count: usize, seed: Seed, control: &Control) -> Result<Vec<f64>> {
        let refits = Toys::study(self.problems()?.map(Regression::clone).into(), count, seed, control)?;
        Ok(refits[0].logliks.iter().zip(&refits[1].logliks).map(|(null, alt)| 2.0 * (alt - null)).collect())
    }

    fn sandwich_laws(&self, _: Option<&str>, _: &Control) -> Result<Vec<[f64; 2]>> {
        refuse!(Model, "a regression has no sandwich errors")
    }
}
