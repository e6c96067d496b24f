//! Searches for the highest of a likelihood's local maxima. Each is a [`Search`], and they run in turn.
//! They note the lesser maxima that they meet, which [`report`] verifies and tells apart.

mod bounds;
mod curve;
mod heavy_tails;
mod kinks;
mod maxima;
mod mixture;
mod multistart;
mod recover;
mod short_run;
mod single;

pub use curve::{leave_inflection, searched_rows};
pub use maxima::{LocalMaximum, report};
pub use mixture::renamed;

use self::bounds::OnBounds;
use self::curve::{Curves, Features};
use self::heavy_tails::HeavyTails;
use self::kinks::Kinks;
use self::mixture::{Dips, Mixtures};
use self::recover::recover;
use self::single::SingleStart;
use super::problem::Problem;
use super::solution::Solution;
use crate::error::Result;

/// What every search sets out from.
#[derive(Clone, Copy)]
pub struct Outset<'a> {
    /// The given starts and the closed forms, with NaN for the rest.
    pub blank: &'a Solution,
    /// The parameters that are held, or have a start.
    pub known: &'a [bool],
}

/// One way to look for a higher maximum.
trait Search {
    /// The `best` end so far, or a better one. The first search is given the blank start.
    fn improve(&self, problem: &Problem, outset: Outset, best: Solution) -> Result<Solution>;
}

/// The best end of all the searches that suit the problem.
pub fn search_maxima(problem: &Problem, outset: Outset) -> Result<Solution> {
    let best = run_searches(&[&Features, &Dips, &OnBounds, &Kinks], problem, outset)?;
    if best.loglik.is_nan() && best.failure.is_none() {
        recover(problem, best, outset.known)
    } else {
        Ok(best)
    }
}

/// The best end from the starts that suit the model, with no regard to a curve's peaks and waves.
fn search_starts(problem: &Problem, outset: Outset) -> Result<Solution> {
    match problem.model.component_params().into_iter().all(|i| outset.known[i]) {
        true => run_searches(&[&SingleStart, &HeavyTails, &Curves], problem, outset),
        false => run_searches(&[&Mixtures], problem, outset),
    }
}

fn run_searches(searches: &[&dyn Search], problem: &Problem, outset: Outset) -> Result<Solution> {
    searches.iter().try_fold(outset.blank.clone(), |best, search| search.improve(problem, outset, best))
}
