//! The law of a likelihood ratio in a small sample, from toys drawn under the null.
//!
//! To third order a signed root is normal and a ratio is a multiple of chi-squared.
//! So the toys need give only a mean and a variance, which takes far fewer of
//! them than a tail would, and serves for every level.

mod surface;
mod trials;
mod variates;

pub use self::trials::Null;
use self::trials::{Trial, Trials, UNIT};
use self::variates::ControlVariates;
use super::null::{NullDistribution, TIE};
use crate::error::{Error, Result};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;
use crate::simulate::Simulation;

/// The Monte Carlo error wanted in a critical root near 2. It moves a tail of 2.5% by 0.2%.
const ROOT_ERROR: f64 = 0.033;
/// That in the logarithm of a ratio's scale. It moves a size of 5% by 0.2%.
const SCALE_ERROR: f64 = 0.018;
/// Corrections up to these move no 5% level by more than 0.25%, and are dropped.
const SLIGHT_SHIFT: f64 = 0.015;
const SLIGHT_SCALE: f64 = 0.02;
const MAX_TOYS: usize = 4096;
/// The time to which the toys of one law are cut, by a rough count of their operations.
const NANOS: f64 = 1.5e7;
/// The least share of the toys that must have a fit.
const LEAST_FITTED: f64 = 0.25;

/// How much of a correction applies: all of it up to `full` rows for each parameter, and none from twice that.
pub fn fade(rows_per_parameter: f64, full: f64) -> f64 {
    (2.0 - rows_per_parameter / full).clamp(0.0, 1.0)
}

/// Nothing of a correction up to `slight`, and all of it from twice that.
fn unless_slight(correction: f64, slight: f64) -> f64 {
    correction * (correction.abs() / slight - 1.0).clamp(0.0, 1.0)
}

/// A calibration's result, or why it has none. Only a stopped call remains an error.
pub fn attempted<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Err(Error::Stopped) => Err(Error::Stopped),
        other => Ok(other.map_err(|error| format!("Not calibrated for a small sample: {error}."))),
    }
}

/// Means over the toys that have a fit, as the data did.
struct Averager<'a> {
    trials: &'a [Trial],
    controls: ControlVariates,
    scores: Vec<f64>,
    fitted: f64,
}

impl<'a> Averager<'a> {
    fn new(toys: &'a Trials) -> Result<Self> {
        let trials = toys.all();
        let have_fits: Vec<f64> = trials.iter().map(|trial| f64::from(!trial.ratio.is_nan())).collect();
        let count = have_fits.iter().sum::<f64>();
        if count < LEAST_FITTED * toys.drawn() as f64 {
            refuse!(Model, "{} of {} toys had no fit", toys.drawn() - count as usize, toys.drawn());
        }
        let (controls, scores) = toys.controls()?;
        Ok(Self { trials, fitted: controls.mean(have_fits).0, controls, scores })
    }

    /// The mean of a figure of each trial and its score, with its standard error.
    fn mean(&self, figure: impl Fn(&Trial, f64) -> f64) -> (f64, f64) {
        let each = |about: f64| {
            let own = |(trial, &score): (&Trial, &f64)| {
                if trial.ratio.is_nan() { 0.0 } else { (figure(trial, score) - about) / self.fitted }
            };
            self.controls.mean(self.trials.iter().zip(&self.scores).map(own).collect())
        };
        let mean = each(0.0).0;
        (mean, each(mean).1)
    }
}

impl Trials<'_> {
    /// The toys that would bring an `error` down to `wanted`, as far as time allows.
    fn needed(&self, error: f64, wanted: f64) -> usize {
        let most = (NANOS / self.nanos()).min(MAX_TOYS as f64);
        (self.drawn() as f64 * (error / wanted).powi(2)).min(most) as usize
    }

    /// Draws the toys that show how many are needed.
    fn pilot(&mut self, count: usize, control: &Control) -> Result<()> {
        if self.nanos() * UNIT as f64 > 4.0 * NANOS {
            refuse!(Limit, "its toys would take too long");
        }
        self.extend_to(count.min((NANOS / self.nanos()) as usize).max(UNIT), control)
    }
}

/// The normal law of a signed root.
#[derive(Clone, Copy, PartialEq)]
pub struct RootLaw {
    pub mean: f64,
    pub sd: f64,
    /// The toys that it would take to know it well enough, if those were more than it had.
    pub needs: Option<usize>,
}

impl RootLaw {
    /// From a pilot, or from `toys`. `side` is 1 for the upper tail and -1 for the lower, and each has a
    /// stream of its own, so that the errors of an interval's ends do not add up.
    pub fn simulate(
        alt: &Simulation,
        null: Null,
        side: f64,
        toys: Option<usize>,
        control: &Control,
    ) -> Result<Self> {
        let seed = Seed(0).child(if side > 0.0 { "lower limit" } else { "upper limit" });
        let mut trials = Trials::new(alt, null, seed, control)?;
        match toys {
            Some(count) => trials.extend_to(count, control)?,
            None => trials.pilot(2 * UNIT, control)?,
        }
        // A bound cuts off the tail that is not wanted. The score stands in for it, or the moments would mislead.
        let root = |trial: &Trial, score: f64| match trial.ratio.sqrt() * trial.sign {
            root if trial.is_on_bound && score.abs() > root.abs() => score,
            root => root,
        };
        let averager = Averager::new(&trials)?;
        let (mean, _) = averager.mean(root);
        let (variance, _) = averager.mean(|trial, score| (root(trial, score) - mean).powi(2));
        // Toys with no events all have one root, and that narrowness says nothing of the tail.
        let least =
            if trials.all().iter().any(|trial| trial.is_at_limit && alt.has_limits) { 1.0 } else { 0.5 };
        if !(mean + variance).is_finite() {
            refuse!(Model, "its toys give no law");
        }
        let sd = variance.max(0.0).sqrt().max(least);
        let (_, error) = averager.mean(|trial, score| {
            let root = root(trial, score);
            root + side * (root - mean).powi(2) / sd
        });
        let needs =
            Some(trials.needed(error, ROOT_ERROR * sd.max(1.0))).filter(|&count| count > trials.drawn());
        Ok(Self { mean, sd, needs })
    }

    /// The root that stands where `z` does in the standard normal, under a `share` of the correction.
    pub fn quantile(&self, z: f64, share: f64) -> f64 {
        let [shift, stretch] =
            [self.mean, 2.0 * (self.sd - 1.0)].map(|by| unless_slight(share * by, SLIGHT_SHIFT));
        shift + z * (1.0 + 0.5 * stretch)
    }
}

/// The law of a ratio that would be chi-squared on `df`, under a `share` of its correction; `None` if that is
/// slight. If a tested parameter `is_on_bound`, half of it would have one degree of freedom fewer.
pub fn ratio_law(
    alt: &Simulation,
    null: Null,
    (df, is_on_bound): (f64, bool),
    share: f64,
    control: &Control,
) -> Result<Option<NullDistribution>> {
    let mut trials = Trials::new(alt, null, Seed(0).child("ratio"), control)?;
    trials.pilot(4 * UNIT, control)?;
    let (mean, error) = Averager::new(&trials)?.mean(|trial, _| trial.ratio);
    trials.extend_to(trials.needed(error / mean, SCALE_ERROR / df.sqrt().sqrt()), control)?;
    let averager = Averager::new(&trials)?;
    let (mean, error) = averager.mean(|trial, _| trial.ratio);
    if !(mean > 0.0 && mean.is_finite()) {
        refuse!(Model, "its toys give no law");
    }
    let correction = |ratio: f64, slight: f64| pxfm::f_exp(unless_slight(share * pxfm::f_log(ratio), slight));
    let slight = SLIGHT_SCALE.max(error / mean) / df.sqrt().sqrt();
    if is_on_bound {
        // Only with one degree of freedom do the toys show which of them the bound has held.
        let (gaining, error) =
            if df == 1.0 { averager.mean(|trial, _| f64::from(trial.ratio > TIE)) } else { (0.5, 0.0) };
        let weight = (0.5 * correction(2.0 * gaining.max(0.01), SLIGHT_SCALE.max(4.0 * error))).min(1.0);
        let scale = correction(mean / (df - 1.0 + weight), 2.0 * slight);
        let laws = [(weight, df), (1.0 - weight, df - 1.0)]
            .map(|(weight, df)| (weight, NullDistribution::ChiSquared { scale, df }));
        return Ok(((weight, scale) != (0.5, 1.0)).then(|| NullDistribution::Mixture(laws.into())));
    }
    // A root that is far off centre makes the ratio less dispersed than any multiple of chi-squared.
    let (variance, _) = averager.mean(|trial, _| (trial.ratio - mean).powi(2));
    let doubt = ((2.0 + 4.0 / df) / (averager.fitted * trials.drawn() as f64)).sqrt();
    let dispersion = correction(variance.max(TIE) * df / (2.0 * mean * mean), 2.0 * doubt);
    let scale = correction(mean / df, slight);
    Ok((scale != 1.0)
        .then(|| NullDistribution::ChiSquared { scale: scale * dispersion, df: df / dispersion }))
}
