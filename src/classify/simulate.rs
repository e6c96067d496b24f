//! Both error rates of some classifiers, from a number of draws or to a precision.

use super::plain::count;
use super::propagate::{pessimistic, propagate};
use super::rare::estimate_rare;
use super::trial::{Events, Trial};
use super::{Class, Rate, Rule};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;

/// The draws that tell a common error from a rare one, and the errors among them that make it common.
const PILOT: u64 = 1 << 17;
const COMMON: u64 = 150;
/// The draws behind the bound on a rate that cannot be resolved.
const LAST_RESORT: u64 = 1 << 26;

#[derive(Clone, Copy)]
pub enum Size {
    Draws(u64),
    /// A relative Monte Carlo error.
    Precision(f64),
}

pub enum Truth<'a> {
    Own,
    Pessimistic,
    Given(&'a [Class; 2]),
}

fn counted(trial: &Trial, seed: Seed, draws: u64, control: &Control) -> Result<(Rate, Events)> {
    let (errors, events) = count(vec![(trial.clone(), seed)], draws, control)?.remove(0);
    Ok((Rate::counted(errors, draws), events))
}

/// Every stage's size follows from earlier stages, which are then set aside, so stopping biases nothing.
fn to_precision(trial: &Trial, seed: Seed, rtol: f64, control: &Control) -> Result<(Rate, Events)> {
    let (mut rate, _) = counted(trial, seed.child("pilot"), PILOT, &control.local())?;
    if rate.events < COMMON {
        if let Some(found) = estimate_rare(trial, seed, rtol, control)? {
            return Ok(found);
        }
        let draws = (LAST_RESORT as f64 / (trial.row_nanos() / 4.0).max(1.0)) as u64;
        let (rate, events) = counted(trial, seed, draws, control)?;
        return Ok((Rate { falls_short: !(rate.mc_error <= rtol * rate.value), ..rate }, events));
    }
    for stage in 0.. {
        // Plan for a rate at the low end of what is known, so that one stage nearly always does.
        let low = rate.bound(1e-3, -1.0);
        let found = counted(
            trial,
            seed.nth(stage),
            (1.02 * (1.0 - low) / low / (rtol * rtol)).max(1e4) as u64,
            control,
        )?;
        if found.0.mc_error <= rtol * found.0.value || stage == 3 {
            return Ok(found);
        }
        rate = found.0;
    }
    unreachable!("the last stage returns")
}

fn estimate(trials: &[(Trial, Seed)], size: Size, control: &Control) -> Result<Vec<(Rate, Events)>> {
    match size {
        Size::Draws(draws) => Ok(count(trials.into(), draws, control)?
            .into_iter()
            .map(|(errors, events)| (Rate::counted(errors, draws), events))
            .collect()),
        Size::Precision(rtol) => {
            trials.iter().map(|(trial, seed)| to_precision(trial, *seed, rtol, control)).collect()
        }
    }
}

/// A cheaper estimate, for what needs only a few digits.
fn roughly(trial: &Trial, seed: Seed, size: Size, control: &Control) -> Result<(Rate, Events)> {
    match size {
        Size::Draws(draws) => counted(trial, seed, (draws / 8).max(draws.min(PILOT)), control),
        Size::Precision(rtol) => to_precision(trial, seed, rtol.max(0.02), control),
    }
}

/// Each trial's rate, with its fit's uncertainty.
pub(super) fn rates(trials: &[(Trial, Seed)], size: Size, control: &Control) -> Result<Vec<Rate>> {
    let finish = |((trial, seed), (mut rate, events)): (&(Trial, Seed), (Rate, Events))| {
        // Plain draws from one seed move together, so their differences are precise.
        let size = if rate.is_counted { Size::Draws(rate.draws) } else { size };
        let again = |trial: &Trial| Ok(roughly(trial, *seed, size, control)?.0.value);
        propagate(trial, &mut rate, &events, &again, *seed, &control.local()).map(|()| rate)
    };
    trials.iter().zip(estimate(trials, size, control)?).map(finish).collect()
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
        if matches!(truth, Truth::Pessimistic) && trial.truth.fit.is_some() {
            let (rate, events) = to_precision(&trial, seed.child("side"), 0.02, &control.local())?;
            let again =
                |trial: &Trial| Ok(roughly(trial, seed, Size::Draws(1 << 22), &control.local())?.0.value);
            trial = pessimistic(&trial, rate.value, &events, &again, control)?;
        }
        trials.push((trial, seed));
    }
    rates(&trials, size, control)
}
