//! One class's rate: by counting, or by aiming at its errors if they are rare, and then with its fit's error.

use std::cell::RefCell;

use super::plain::count;
use super::propagate::Propagator;
use super::rare::Aim;
use super::trial::{Found, Trial};
use super::{Class, Rate};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;

/// The draws that tell a common error from a rare one, and the errors among them that make it common.
const PILOT: u64 = 1 << 17;
const COMMON: u64 = 150;
/// Fewer errors than this cannot show how a fit's uncertainty moves their rate.
const FEW: u64 = 10;
/// The most draws behind the bound on a rate that cannot be resolved.
const LAST_RESORT: f64 = (1 << 26) as f64;
/// The relative Monte Carlo error that [`Estimator::enough`] asks for: at least, and at most.
const PRECISION: [f64; 2] = [0.01, 0.1];
/// A Monte Carlo error of this share of the fit's adds 2% to the whole.
const SMALL: f64 = 0.2;
/// Rough times that a stage of a rare rate may take on one thread: where its precision is all its
/// error, and where a fit's error will cover it.
const THOROUGH: f64 = 4e9;
const BRISK: f64 = 1e8;
/// The errors that must remain under a stricter cut, for its rate to be read off them.
const REMAINING: usize = 100;

fn counted(trial: &Trial, seed: Seed, draws: u64, control: &Control) -> Result<Found> {
    Ok(count(vec![(trial.clone(), seed)], draws, control)?.remove(0))
}

/// A rough rate, and the way to a better one.
struct FirstLook {
    found: Found,
    /// Where errors are rare, but were found.
    aim: Option<Aim>,
}

impl FirstLook {
    fn new(trial: &Trial, seed: Seed, nanos: f64, control: &Control) -> Result<Self> {
        let draws = ((nanos / 8.0 / trial.row_nanos()) as u64).clamp(PILOT / 8, PILOT);
        let plain = counted(trial, seed.child("pilot"), draws, &control.local())?;
        let aimed = if plain.0.events < COMMON { Aim::new(trial, nanos, seed, control)? } else { None };
        // A sampler that finds far less than was just counted has missed something.
        Ok(match aimed.filter(|(_, found)| found.0.value >= plain.0.bound(1e-6, -1.0)) {
            Some((aim, found)) => Self { found, aim: Some(aim) },
            None => Self { found: plain, aim: None },
        })
    }

    /// Every stage's size follows from earlier stages, which are then set aside, so stopping biases nothing.
    fn refine(self, trial: &Trial, seed: Seed, rtol: f64, nanos: f64, control: &Control) -> Result<Found> {
        let mut found = self.found;
        if let Some(aim) = self.aim {
            return aim.refine(found, rtol, nanos, control);
        }
        if found.0.events < COMMON {
            let draws =
                ((nanos / 8.0).min(4.0 * LAST_RESORT) / trial.row_nanos()).clamp(PILOT as f64, LAST_RESORT);
            return counted(trial, seed, draws as u64, control);
        }
        for stage in 0..4 {
            // Plan for a rate at the low end of what is known, so that one stage nearly always does.
            let low = found.0.bound(1e-3, -1.0);
            let draws = (1.02 * (1.0 - low) / low / (rtol * rtol)).max(1e4);
            found = counted(trial, seed.nth(stage), draws as u64, control)?;
            if found.0.mc_error <= rtol * found.0.value {
                break;
            }
        }
        Ok(found)
    }
}

/// Estimates one class's rate, under rules that may differ in their cut.
pub(super) struct Estimator<'a> {
    propagator: Option<Propagator<'a>>,
    seed: Seed,
    control: &'a Control<'a>,
    /// What was found so far, which may also tell the rate under a stricter cut.
    known: RefCell<Vec<(Trial, Found)>>,
}

impl<'a> Estimator<'a> {
    pub fn new(truth: &'a Class, seed: Seed, control: &'a Control<'a>) -> Result<Self> {
        Ok(Self { propagator: Propagator::new(truth, seed)?, seed, control, known: RefCell::default() })
    }

    fn remember(&self, trial: &Trial, found: &Found) {
        self.known.borrow_mut().push((trial.clone(), found.clone()));
    }

    /// The rate from those errors under a more lenient cut that are still errors, if enough of them are.
    fn recall(&self, trial: &Trial) -> Result<Option<Found>> {
        let known = self.known.borrow();
        let leniency = |own: &Trial| if own.is_good { own.rule.cut } else { -own.rule.cut };
        let earlier = known
            .iter()
            .filter(|(own, _)| own.truth.values == trial.truth.values && leniency(own) >= leniency(trial));
        let Some((_, (rate, events))) = earlier.min_by(|a, b| leniency(&a.0).total_cmp(&leniency(&b.0)))
        else {
            return Ok(None);
        };
        let (scores, rows) = (trial.scores(events, self.control)?, events.chunks(trial.width() + 1));
        let kept: Vec<&[f64]> =
            rows.zip(&scores).filter(|(_, score)| trial.is_error(**score)).map(|(row, _)| row).collect();
        if kept.len() == scores.len() {
            return Ok(Some((rate.clone(), events.clone())));
        }
        let (count, kept) = (kept.len(), kept.concat());
        let share = trial.weights(&kept).sum::<f64>() / trial.weights(events).sum::<f64>();
        let error = pxfm::f_hypot(rate.mc_error / rate.value, ((1.0 - share) / count as f64).sqrt());
        let value = share * rate.value;
        let rate =
            Rate { value, mc_error: value * error, events: count as u64, is_counted: false, ..rate.clone() };
        Ok((count >= REMAINING).then_some((rate, kept)))
    }

    fn roughly(&self, trial: &Trial) -> Result<Found> {
        if let Some(found) = self.recall(trial)? {
            return Ok(found);
        }
        let found =
            FirstLook::new(trial, self.seed.child("rough"), BRISK / 2.0, &self.control.local())?.found;
        self.remember(trial, &found);
        Ok(found)
    }

    /// The rate that was `found`, with what the fit leaves unknown of it.
    fn finish(&self, trial: &Trial, found: &Found) -> Result<Rate> {
        let rate = Rate { training: trial.truth.rows, ..found.0.clone() };
        let Some(propagator) = &self.propagator else { return Ok(rate) };
        let fit =
            propagator.uncertainty(trial, found, &|trial| self.roughly(trial), &self.control.local())?;
        Ok(Rate { fit, ..rate })
    }

    /// The same for a number of draws that the caller chose, which may have met few errors or none.
    pub fn finish_count(&self, trial: &Trial, found: &Found) -> Result<Rate> {
        if found.0.events >= FEW || self.propagator.is_none() {
            return self.finish(trial, found);
        }
        let Rate { fit, training, .. } = self.finish(trial, &self.roughly(trial)?)?;
        Ok(Rate { fit, training, ..found.0.clone() })
    }

    /// The rate to a relative Monte Carlo error of `rtol`.
    pub fn at_precision(&self, trial: &Trial, rtol: f64) -> Result<Found> {
        let look = FirstLook::new(trial, self.seed, THOROUGH, self.control)?;
        let found = look.refine(trial, self.seed, rtol, THOROUGH, self.control)?;
        let rate = self.finish(trial, &found)?;
        Ok((Rate { falls_short: !(rate.mc_error <= rtol * rate.value), ..rate }, found.1))
    }

    /// The rate with a Monte Carlo error that is small beside its whole error.
    pub fn enough(&self, trial: &Trial) -> Result<Found> {
        if self.propagator.is_none() {
            return self.at_precision(trial, PRECISION[0]);
        }
        let is_enough =
            |rate: &Rate| rate.mc_error <= (PRECISION[0] * rate.value).max(2.0 * SMALL * rate.param_error());
        if let Some(found) = self.recall(trial)? {
            let rate = self.finish(trial, &found)?;
            if is_enough(&rate) || rate.events == 0 {
                return Ok((rate, found.1));
            }
        }
        let look = FirstLook::new(trial, self.seed, BRISK, self.control)?;
        let rough = self.finish(trial, &look.found)?;
        let rtol = rough.relative(SMALL * rough.param_error()).clamp(PRECISION[0], PRECISION[1]);
        let found = match rough.mc_error <= rtol * rough.value {
            true => look.found,
            false => look.refine(trial, self.seed, rtol, BRISK, self.control)?,
        };
        self.remember(trial, &found);
        let rate = match rough.events < FEW && found.0.events > 0 {
            true => self.finish(trial, &found)?,
            false => Rate { fit: rough.fit, training: rough.training, ..found.0 },
        };
        Ok((Rate { falls_short: !is_enough(&rate), ..rate }, found.1))
    }

    pub fn pessimistic(&self, trial: &Trial) -> Result<Trial> {
        let Some(propagator) = &self.propagator else { return Ok(trial.clone()) };
        propagator.pessimistic(trial, &self.roughly(trial)?, &|trial| self.roughly(trial), self.control)
    }
}
