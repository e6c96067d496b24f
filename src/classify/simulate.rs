//! Both error rates of some classifiers, from a number of draws or to a precision.

use super::estimator::Estimator;
use super::plain::count;
use super::trial::Trial;
use super::{Class, Rate, Rule};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;

#[derive(Clone, Copy)]
pub enum Size {
    Draws(u64),
    /// A relative Monte Carlo error.
    Precision(f64),
    /// Until the Monte Carlo error is small beside the whole.
    Enough,
}

pub enum Truth<'a> {
    Own,
    Pessimistic,
    Given(&'a [Class; 2]),
}

pub(super) fn class_seed(seed: Seed, is_good: bool) -> Seed {
    seed.child(if is_good { "good" } else { "bad" })
}

/// Alpha and then beta, for each rule. All the rules see the same random numbers.
pub fn simulate(
    rules: &[&Rule],
    size: Size,
    truth: &Truth,
    seed: Seed,
    control: &Control,
) -> Result<Vec<Rate>> {
    let mut trials = Vec::new();
    for (rule, is_good) in rules.iter().flat_map(|rule| [(rule, true), (rule, false)]) {
        let given =
            if let Truth::Given(classes) = truth { Some(&classes[usize::from(!is_good)]) } else { None };
        let (mut trial, seed) = (Trial::new(rule, is_good, given)?, class_seed(seed, is_good));
        if matches!(truth, Truth::Pessimistic) {
            let worst = Estimator::new(&trial.truth, seed, control)?.pessimistic(&trial)?;
            trial = Trial { keeps_events: false, ..worst };
        }
        trials.push((trial, seed));
    }
    // Plain draws of all the trials are one job.
    let counts =
        if let Size::Draws(draws) = size { count(trials.clone(), draws, control)? } else { Vec::new() };
    let rate = |(k, (trial, seed)): (usize, &(Trial, Seed))| {
        let estimator = Estimator::new(&trial.truth, *seed, control)?;
        match size {
            Size::Draws(_) => estimator.finish_count(trial, &counts[k]),
            Size::Precision(rtol) => estimator.at_precision(trial, rtol).map(|(rate, _)| rate),
            Size::Enough => estimator.enough(trial).map(|(rate, _)| rate),
        }
    };
    trials.iter().enumerate().map(rate).collect()
}
