//! The choice of law for a likelihood-ratio test, between fits of any kinds.

use super::calibration::{Null, attempted, fade, ratio_law};
use super::{Nesting, NullDistribution, Sampling};
use crate::error::{Error, Result};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;
use crate::simulate::Simulation;

const DEFAULT_TOYS: usize = 1000;
/// The rows for each parameter up to which a ratio's law is calibrated in full.
const TEST_ROWS: f64 = 12.0;
/// A statistic further below 0 than this is no matter of rounding.
const WORSE: f64 = -1e-4;

/// What every fit knows of itself, even without its rows.
pub struct Outline {
    pub dof: usize,
    pub loglik: f64,
    pub names: Vec<String>,
    pub at_bound: Vec<String>,
    /// The names of its standard deviations between groups.
    pub group_sds: Vec<String>,
    /// Each sandwich variance over the Hessian's; empty if the errors are the Hessian's.
    pub inflation: Vec<f64>,
}

/// A null and an alternative, fitted to the same rows.
pub trait Pair {
    fn outlines(&self) -> [&Outline; 2];

    fn nesting(&mut self, control: &Control) -> Result<Nesting>;

    /// The F law of a regular null, if it has one, with any remark on it.
    fn f_law(&self, _control: &Control) -> Result<Option<(NullDistribution, Option<String>)>> {
        Ok(None)
    }

    /// That of the alternative's parameters.
    fn sampling(&self) -> Sampling {
        Sampling::LARGE
    }

    /// The same toys of the null's fit, under each model. It follows [`Pair::nesting`].
    fn simulations(&self, _control: &Control) -> Result<[Simulation<'_>; 2]> {
        refuse!(Model, "the fits have no model to draw from")
    }

    /// The statistics of toys of the null's fit, each fitted as the data were; NaN where a fit fails.
    fn ratios(&self, count: usize, seed: Seed, control: &Control) -> Result<Vec<f64>>;

    /// The scale and the degrees of freedom of each chi-squared in an even mixture, under sandwich errors.
    fn sandwich_laws(&self, on_bound: Option<&str>, control: &Control) -> Result<Vec<[f64; 2]>>;
}

/// What the caller has decided.
#[derive(Clone, Copy)]
pub struct Choices {
    /// Forces chi-squared.
    pub df: Option<f64>,
    /// Forces so many toys.
    pub toys: Option<usize>,
    pub seed: Seed,
    /// Whether fits that are not nested go without a test.
    pub needs_nesting: bool,
}

pub struct Test {
    pub law: NullDistribution,
    pub df: f64,
    /// "chi2", "F", "boundary", "calibrated", "sandwich" or "toys".
    pub method: &'static str,
    pub notes: Vec<String>,
    /// Whether the statistic can be below 0 only by rounding.
    pub is_nested: bool,
}

/// The share of its correction that a ratio gets. With many parameters, that of a scale is off by their square.
pub(super) fn test_share(sampling: &Sampling) -> f64 {
    fade(sampling.rows_per_parameter(), TEST_ROWS * (sampling.parameters as f64 / 4.0).max(1.0))
}

/// The law of twice the gain in log L, under the null of a pair.
pub fn null_distribution(pair: &mut dyn Pair, choices: Choices, control: &Control) -> Result<Option<Test>> {
    let nesting = choices.df.map_or_else(|| pair.nesting(control).map(Some), |_| Ok(None))?;
    let [null, alt] = pair.outlines();
    let is_nested = nesting.as_ref().is_some_and(|nesting| *nesting != Nesting::Separate);
    let df = choices.df.unwrap_or(alt.dof as f64 - null.dof as f64);
    if choices.needs_nesting && !is_nested {
        return Ok(None);
    }
    if is_nested && df <= 0.0 {
        refuse!(
            Model,
            "the alternative has no more free parameters than the null, so there is nothing to test"
        );
    }
    if is_nested && 2.0 * (alt.loglik - null.loglik) < WORSE {
        refuse!(
            Fit(NoConvergence),
            "the alternative fits worse than the null that it contains; refit it from the null's values"
        );
    }
    let (on_bound, irregularity) = match &nesting {
        Some(Nesting::Boundary(name)) => (Some(name.as_str()), None),
        Some(Nesting::Irregular(reason)) => (None, Some(reason.as_str())),
        Some(Nesting::Separate) => (None, Some("the models are not nested")),
        _ => (None, None),
    };
    let mut test =
        Test { law: NullDistribution::chi_squared(df), df, method: "chi2", notes: vec![], is_nested };
    let is_sandwich = !(null.inflation.is_empty() && alt.inflation.is_empty());
    if choices.toys.is_some() || irregularity.is_some() {
        test.notes.extend(irregularity.map(|reason| format!("Chi-squared does not hold: {reason}.")));
        return match (test.simulate(pair, is_sandwich, choices, control), irregularity) {
            (Err(Error::Model(why)), Some(reason)) => {
                refuse!(Model, "chi-squared does not hold ({reason}), but {why}")
            }
            (done, _) => done.map(|()| Some(test)),
        };
    }
    if let Some(name) = on_bound {
        test.law = NullDistribution::even_mixture([df, df - 1.0].map(NullDistribution::chi_squared).into());
        test.method = "boundary";
        test.notes.push(format!("{name} is on a bound under the null."));
    }
    if is_sandwich {
        test.scale_to_sandwich(pair, on_bound, control)?;
    } else if nesting.is_some() {
        test.calibrate(pair, on_bound.is_some(), control)?;
    }
    Ok(Some(test))
}

impl Test {
    fn calibrate(&mut self, pair: &dyn Pair, is_on_bound: bool, control: &Control) -> Result<()> {
        if !is_on_bound && let Some((law, remark)) = pair.f_law(control)? {
            (self.law, self.method) = (law, "F");
            self.notes.extend(remark);
            return Ok(());
        }
        let share = test_share(&pair.sampling());
        let by_toys = || {
            let [null, alt] = pair.simulations(control)?;
            ratio_law(&alt, Null::Model(&null), (self.df, is_on_bound), share, control)
        };
        match if share > 0.0 { attempted(by_toys())? } else { Ok(None) } {
            Ok(Some(law)) if is_on_bound => {
                self.law = law;
                self.notes
                    .push("The weights and the scale of its law are calibrated for a small sample.".into());
            }
            Ok(Some(law)) => (self.law, self.method) = (law, "calibrated"),
            other => self.notes.extend(other.err()),
        }
        Ok(())
    }

    fn simulate(
        &mut self,
        pair: &dyn Pair,
        is_sandwich: bool,
        choices: Choices,
        control: &Control,
    ) -> Result<()> {
        if is_sandwich {
            refuse!(
                Model,
                "toys take the model's shape to be right, which sandwich errors do not; to test by toys, fit with errors=\"hessian\""
            );
        }
        let count = choices.toys.unwrap_or(DEFAULT_TOYS);
        let mut ratios = pair.ratios(count, choices.seed, control)?;
        ratios.retain(|ratio| !ratio.is_nan());
        ratios.sort_by(f64::total_cmp);
        let failed = count - ratios.len();
        if failed > ratios.len() {
            refuse!(Fit(NoConvergence), "no p-value: {failed} of {count} toys had no fit");
        }
        self.notes.extend((failed > 0).then(|| format!("{failed} toys had no fit, and are left out.")));
        (self.law, self.method) = (NullDistribution::Simulated(ratios), "toys");
        Ok(())
    }

    fn scale_to_sandwich(
        &mut self,
        pair: &dyn Pair,
        on_bound: Option<&str>,
        control: &Control,
    ) -> Result<()> {
        let ([null, alt], laws) = (pair.outlines(), pair.sandwich_laws(on_bound, control)?);
        if alt.dof <= null.dof {
            refuse!(Model, "a test of sandwich fits needs an alternative with more free parameters");
        }
        let share = self.df / (alt.dof - null.dof) as f64;
        let [scale, df] = [laws[0][0], laws[0][1] * share];
        self.notes.push(format!(
            "The errors are sandwich errors, so the law is {scale:.3} times chi-squared on {df:.3} df."
        ));
        let laws = laws.into_iter().map(|[scale, df]| NullDistribution::ChiSquared { scale, df: df * share });
        (self.law, self.method) = (NullDistribution::even_mixture(laws.collect()), "sandwich");
        Ok(())
    }
}
