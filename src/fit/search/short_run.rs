//! A short run from one of a search's many starts.

use super::multistart::{End, rated};
use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::tolerances::TIE;
use crate::fit::{Coordinates, Problem, Solution};
use crate::optimize::{Effort, Newton, Objective, Outcome, Quadratic};

/// The steps after which a local search takes over.
const STEPS: usize = 20;

/// The maximum among `known` that Newton's next step all but reaches, with the components in any order.
fn destination<'s>(
    coordinates: &Coordinates,
    origin: &[f64],
    newton: &mut Newton,
    known: &'s [End],
) -> Option<&'s End> {
    let (height, slack) = (newton.decrement / 2.0 - newton.at.value(), 0.2 * newton.decrement + 1e-6);
    let is_level = |other: &&End| other.is_regular() && (other.loglik - height).abs() < slack;
    let other = known.iter().take_while(|_| newton.decrement < 1.0).find(is_level)?;
    let (m, mut values) = (coordinates.len(), origin.to_vec());
    let mut covariance = vec![0.0; m * m];
    newton.covariance(&mut covariance);
    coordinates.advance(&mut values, &newton.trial);
    let is_met = |(k, &i): (usize, &usize)| {
        let error = covariance[k * m + k].sqrt() * coordinates.parameter(k).transform.slope(values[i]).abs();
        other.values.iter().any(|value| (value - values[i]).abs() <= 0.3 * error)
    };
    coordinates.free.iter().enumerate().all(is_met).then_some(other)
}

/// Like [`maximize_from`] at [`Effort::Glance`], but it stops as soon as it heads for an end that is `known`.
pub(super) fn short_run(problem: &Problem, mut solution: Solution, known: &[End]) -> Result<End> {
    if known.is_empty() || problem.model.is_irregular(&solution.held) {
        return rated(problem, maximize_from(problem, solution, Effort::Glance)?);
    }
    let coordinates = Coordinates::new(problem.model, &solution.held);
    let (mut newton, mut found) = (Newton::new(coordinates.len()), Quadratic::new(coordinates.len()));
    let mut objective = problem.likelihood(problem.plan(&solution.held));
    objective.origin.clone_from(&solution.values);
    coordinates.begin(&solution.values, &mut newton.trial, &mut newton.bounds);
    newton.is_cautious = problem.is_cautious;
    newton.begin(problem.data.size, STEPS);
    let outcome = loop {
        objective.evaluate(&newton.trial, None, &mut found)?;
        let outcome = newton.tell(&found.all);
        if let Some(other) = destination(&coordinates, &solution.values, &mut newton, known) {
            return Ok(other.clone());
        }
        if outcome.is_some() || newton.decrement < 1e-3 {
            break outcome;
        }
    };
    match outcome {
        Some(Outcome::Invalid) => {}
        None => coordinates.advance(&mut solution.values, &newton.trial),
        Some(_) => coordinates.advance(&mut solution.values, &newton.x),
    }
    // A ridge, as where a component has vanished, is the same end anywhere along it.
    let is_same = |other: &&End| !other.is_regular() && (other.loglik + newton.at.value()).abs() < TIE;
    match known.iter().find(is_same).filter(|_| matches!(outcome, Some(Outcome::Stalled | Outcome::Flat))) {
        Some(other) => Ok(other.clone()),
        None => rated(problem, maximize_from(problem, solution, Effort::Glance)?),
    }
}
