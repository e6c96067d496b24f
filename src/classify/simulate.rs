//! Both error rates of some classifiers, from a number of draws or to a precision.

use super::estimator::Estimator;
use super::plain::count;
use super::trial::Trial;
use super::{Class, Rate, Rule};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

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
    /// The good class, then either one bad class or one for each of the rule's kinds.
    Given(&'a [Class]),
}

pub(super) fn class_seed(seed: Seed, side: usize) -> Seed {
    match side {
        0 => seed.child("good"),
        1 => seed.child("bad"),
        _ => seed.child("bad").nth(side as u64),
    }
}

/// A trial for each of the rule's classes, or of those that are given.
fn trials(rule: &Rule, truth: &Truth, seed: Seed, control: &Control) -> Result<Vec<(Trial, Seed)>> {
    let given = if let Truth::Given(classes) = truth { Some(*classes) } else { None };
    let count = given.map_or(rule.classes.len(), <[Class]>::len);
    if count != 2 && count != rule.classes.len() {
        refuse!(Argument, "truth must have one bad class, or one for each of the classifier's kinds");
    }
    let trial = |side: usize| {
        let (trial, seed) =
            (Trial::new(rule, side, given.map(|given| &given[side]))?, class_seed(seed, side));
        if !matches!(truth, Truth::Pessimistic) {
            return Ok((trial, seed));
        }
        let worst = Estimator::new(&trial.truth, seed, control)?.pessimistic(&trial)?;
        Ok((Trial { keeps_events: false, ..worst }, seed))
    };
    (0..count).map(trial).collect()
}

/// Alpha for each rule, and beta if there is a bad class to draw from. All the rules see the same
/// random numbers.
pub fn simulate(
    rules: &[&Rule],
    size: Size,
    truth: &Truth,
    seed: Seed,
    control: &Control,
) -> Result<Vec<(Rate, Option<Rate>)>> {
    let by_rule = rules.iter().map(|rule| trials(rule, truth, seed, control)).collect::<Result<Vec<_>>>()?;
    let trials = by_rule.concat();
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
    let mut rates = trials.iter().enumerate().map(rate);
    let both = |(rule, own): (&&Rule, &Vec<_>)| {
        let mut alpha = rates.by_ref().take(own.len()).collect::<Result<Vec<_>>>()?;
        let betas = alpha.split_off(1);
        Ok((alpha.remove(0), (!betas.is_empty()).then(|| Rate::mixed(betas, rule.shares()))))
    };
    rules.iter().zip(&by_rule).map(both).collect()
}
