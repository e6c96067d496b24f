//! Searches for the highest of a likelihood's local maxima. Each is a [`Search`], and they run in turn.
//! They note the lesser maxima that they meet, which [`report`] verifies and tells apart.

mod bounds;
mod channels;
mod column;
mod curve;
mod interior;
mod kinks;
mod maxima;
mod mixture;
mod multistart;
mod recover;
mod short_run;
mod single;

pub use curve::{leave_inflection, searched_rows};
pub use maxima::{LocalMaximum, report};
pub use mixture::{renamed, solve_normal_mixtures};

use self::bounds::OnBounds;
use self::channels::Channels;
use self::column::{Locations, OtherStarts};
use self::curve::{Curves, scan_features};
use self::interior::Interior;
use self::kinks::Kinks;
use self::mixture::{Dips, Mixtures};
use self::recover::recover;
use self::single::SingleStart;
use super::{Problem, Solution};
use crate::error::Result;
use crate::model::Structure;

/// What every search sets out from.
#[derive(Clone, Copy)]
pub struct Outset<'a> {
    /// The given starts and the closed forms, with NaN for the rest.
    pub blank: &'a Solution,
    /// The parameters that are held, or have a start.
    pub known: &'a [bool],
    pub structure: &'a Structure,
}

/// One way to look for a higher maximum.
trait Search {
    fn suits(&self, structure: &Structure) -> bool;

    /// The `best` end so far, or a better one. The first search is given the blank start.
    fn improve(&self, problem: &Problem, outset: Outset, best: Solution) -> Result<Solution>;
}

/// The best end of all the searches that suit the problem.
pub fn search_maxima(problem: &Problem, outset: Outset) -> Result<Solution> {
    let first = match scan_features(problem, outset)? {
        Some(scanned) => run_searches(&[&OtherStarts, &Locations], problem, outset, scanned)?,
        None => search_starts(problem, outset)?,
    };
    let best = run_searches(&[&Interior, &Channels, &Dips, &OnBounds, &Kinks], problem, outset, first)?;
    if best.loglik.is_nan() && best.failure.is_none() { recover(problem, best, outset) } else { Ok(best) }
}

/// The best end from the starts that suit the model, with no regard to a curve's peaks and waves.
fn search_starts(problem: &Problem, outset: Outset) -> Result<Solution> {
    let searches: &[&dyn Search] = match Mixtures.suits(outset.structure) {
        true => &[&Mixtures],
        false => &[&SingleStart, &OtherStarts, &Locations, &Curves],
    };
    run_searches(searches, problem, outset, outset.blank.clone())
}

fn run_searches(
    searches: &[&dyn Search],
    problem: &Problem,
    outset: Outset,
    best: Solution,
) -> Result<Solution> {
    let mut suited = searches.iter().filter(|search| search.suits(outset.structure));
    suited.try_fold(best, |best, search| search.improve(problem, outset, best))
}
