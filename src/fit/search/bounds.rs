//! The search for a maximum on a parameter's bound, or away from the bound that a local search ended on.

use super::{Outset, Search};
use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::tolerances::{CLOSE, MANY_ROWS, TIE};
use crate::fit::{Goal, Problem, Solution};
use crate::model::{Reason, Structure};
use crate::optimize::Effort;

/// The most bounds that are tried.
const MOST_BOUNDS: usize = 12;
/// A walk away from a bound multiplies its distance by this, at most so many times.
const STRIDE: f64 = 3.0;
const MOST_STRIDES: usize = 40;

/// Tries the bounds of a curve, and the whole range of a variance component.
pub(super) struct OnBounds;

impl Search for OnBounds {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::UnstartedCurve) || structure.has(Reason::VarianceComponent)
    }

    fn improve(
        &self,
        problem: &Problem,
        Outset { blank, known, .. }: Outset,
        mut best: Solution,
    ) -> Result<Solution> {
        let model = problem.model;
        if !known.contains(&false) || problem.request.goal != Goal::Likelihood || !best.is_regular() {
            return Ok(best);
        }
        let components = model.variance_components(known);
        let is_curve =
            problem.data.len() < MANY_ROWS && model.is_nonlinear() && model.root.mixtures().is_empty();
        let suspects = (0..known.len()).filter(|i| !known[*i] && (is_curve || components.contains(i)));
        let bounds = suspects.flat_map(|i| model.bounds_of(i).into_iter().map(move |bound| (i, bound)));
        for (i, (bound, inward)) in bounds.take(MOST_BOUNDS) {
            let places = match components.contains(&i) && inward > 0.0 {
                true => ladder(problem, &best, i, bound)?,
                false if best.values[i] == bound => continue,
                false => vec![bound],
            };
            for values in profile_peaks(problem, blank, &best, i, &places)? {
                let start = Solution { values, ..blank.clone() };
                problem.work.add_starts(1);
                let look = maximize_from(problem, start.clone(), Effort::Glance)?;
                let is_higher = look.loglik > best.loglik + TIE;
                best.keep_higher(if is_higher { maximize_from(problem, start, Effort::Full)? } else { look });
            }
        }
        Ok(best)
    }
}

/// A lower bound, and then values ever further from it, from the first that the likelihood tells from it.
fn ladder(problem: &Problem, best: &Solution, i: usize, bound: f64) -> Result<Vec<f64>> {
    let mut values = best.values.clone();
    let mut at = |distance: f64| {
        values[i] = bound + distance;
        problem.value(&values)
    };
    let on_bound = at(0.0)?;
    // The nearest is sought in its power of two.
    let (mut same, mut told) = (-1000, 1000);
    while told - same > 1 {
        let middle = (same + told) / 2;
        *(if (at(2f64.powi(middle))? - on_bound).abs() < 0.01 { &mut same } else { &mut told }) = middle;
    }
    let first = if on_bound.is_finite() { 2f64.powi(told) } else { 1e-3 * (best.values[i] - bound) };
    let places = (0..MOST_STRIDES as i32).map(|k| bound + first * STRIDE.powi(k));
    Ok([bound].into_iter().chain(places.take_while(|&x| x < problem.model.parameters[i].upper)).collect())
}

/// The peaks of the profile of parameter `i` along rising `places`, as far as it stays near the `best`.
fn profile_peaks(
    problem: &Problem,
    blank: &Solution,
    best: &Solution,
    i: usize,
    places: &[f64],
) -> Result<Vec<Vec<f64>>> {
    let mut profile = Vec::<Solution>::new();
    for &place in places {
        let last = profile.last().filter(|last| last.is_regular()).unwrap_or(best);
        let mut start = Solution { values: last.values.clone(), ..blank.clone() };
        (start.values[i], start.held[i]) = (place, true);
        let found = maximize_from(problem, start, Effort::Glance)?;
        let is_past = place > best.values[i] && !(found.loglik > best.loglik - 2.0 * CLOSE);
        profile.push(found);
        if is_past {
            break;
        }
    }
    let is_summit = |&k: &usize| {
        profile[k].loglik > best.loglik - 2.0 * CLOSE
            && !profile
                .iter()
                .take(k + 2)
                .skip(k.saturating_sub(1))
                .any(|other| other.loglik > profile[k].loglik)
    };
    Ok((0..profile.len()).filter(is_summit).map(|k| profile[k].values.clone()).collect())
}
