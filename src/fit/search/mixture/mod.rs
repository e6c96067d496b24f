//! The search among the many maxima of a mixture for the best regular one.

mod dips;
mod labels;
mod lack_of_fit;
mod neighbours;
mod normal;
mod partition;

pub use dips::Dips;
pub use labels::{ordered, renamed, unlike_pairs};
pub use lack_of_fit::{LackOfFit, measure_lack_of_fit};
pub use neighbours::{Move, splits};
pub use normal::solve_normal_mixtures;
pub use partition::Partitioner;

use self::labels::in_order;
use super::maxima::separation;
use super::multistart::{End, MOST_BATCHES, multistart, rated};
use super::{Outset, Search};
use crate::error::{Cause, Result};
use crate::fit::local::maximize_from;
use crate::fit::tolerances::{DECISIVE, DISTINCT, TIE};
use crate::fit::{Problem, Solution};
use crate::model::{Reason, Structure};
use crate::optimize::Effort;

/// The search runs on this many rows, and on more only if they leave the choice open.
const FIRST_ROWS: usize = 6_000;

/// A multistart from partitions of the rows, for components that have no start.
pub struct Mixtures;

impl Search for Mixtures {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::UnstartedComponent)
    }

    fn improve(
        &self,
        problem: &Problem,
        Outset { blank, known, .. }: Outset,
        _: Solution,
    ) -> Result<Solution> {
        let found = search_mixtures(problem, blank, known)?;
        if !(found.is_regular() && problem.model.is_irregular(&blank.held)) {
            return Ok(found);
        }
        let Solution { values, seen, .. } = found;
        maximize_from(problem, Solution { values, seen, smoothing: 2e-3, ..blank.clone() }, Effort::Full)
    }
}

fn search_mixtures(problem: &Problem, blank: &Solution, known: &[bool]) -> Result<Solution> {
    let mut rows = FIRST_ROWS;
    let found = loop {
        let Some((data, setting)) = problem.thinned(rows) else {
            break multistart(problem, blank, known, MOST_BATCHES)?;
        };
        let lead = DECISIVE * problem.data.len() as f64 / data.len() as f64;
        let few = Problem { data: &data, setting, ..problem.clone() };
        let found = multistart(&few, blank, known, MOST_BATCHES)?;
        let close = found.iter().filter(|other| {
            other.is_vote
                && other.is_regular()
                && (DISTINCT..lead).contains(&(found[0].loglik - other.loglik).abs())
        });
        let is_vague = |best: &Solution| {
            found.iter().any(|other| {
                other.cause() == Some(Cause::NoConvergence)
                    && (other.loglik - best.loglik).abs() < lead
                    && other.loglik < best.loglik - DISTINCT
            })
        };
        if found[0].is_regular() && close.count() == 0 && !is_vague(&found[0]) {
            let on_all_rows = |end: &End| {
                maximize_from(problem, Solution { values: end.values.clone(), ..blank.clone() }, Effort::Full)
            };
            let mut best = on_all_rows(&found[0])?;
            if best.is_regular() {
                for end in undecided(&few, &found)? {
                    best.keep_higher(on_all_rows(end)?);
                }
                return Ok(in_order(problem, best));
            }
        }
        rows *= 10;
    };
    let best = choose(problem, found, blank)?;
    Ok(if best.is_regular() { in_order(problem, best) } else { best })
}

/// The lesser maxima of a subsample that may trail the best only through the choice of its rows.
fn undecided<'e>(problem: &Problem, found: &'e [End]) -> Result<Vec<&'e End>> {
    const SIGMAS: f64 = 3.0;
    let (best, mut undecided) = (&found[0], Vec::new());
    let mut maxima: Vec<&End> = found.iter().filter(|end| end.is_regular()).collect();
    maxima.dedup_by(|a, b| (a.loglik - b.loglik).abs() < DISTINCT);
    for &end in &maxima[1..] {
        let gap = (best.loglik - end.loglik) / problem.row_factor();
        if gap > 0.0 && gap < SIGMAS * separation(problem, &best.values, &end.values)? {
            undecided.push(end);
        }
    }
    Ok(undecided)
}

/// The best regular maximum among the ends, or the end that tells why there is none worth having.
fn choose(problem: &Problem, mut found: Vec<End>, blank: &Solution) -> Result<Solution> {
    let count = |test: fn(&End) -> bool| found.iter().filter(|end| end.is_vote && test(end)).count();
    let is_collapsed = |end: &End| end.cause() == Some(Cause::Collapsed);
    let is_binned = problem.data.layout.has_no_exact();
    let votes = found.iter().filter(|end| end.is_vote).count();
    // Any mixture can collapse onto one exact value. It is the answer only if most starts lead there.
    if 2 * count(is_collapsed) > count(|end| !end.loglik.is_nan())
        && 4 * count(|end| end.is_regular()) < if is_binned { 1 } else { votes }
    {
        return Ok(found.into_iter().find(is_collapsed).expect("some collapsed").solution);
    }
    // The short runs did not tell why they failed, and one may yet lead higher.
    let bar = if found[0].is_regular() { found[0].penalised_loglik + TIE } else { f64::NEG_INFINITY };
    let is_unfinished = |end: &&mut End| matches!(end.cause(), Some(Cause::NoConvergence | Cause::Unbounded));
    for end in found.iter_mut().filter(is_unfinished).filter(|end| end.penalised_loglik > bar).take(3) {
        *end = rated(
            problem,
            maximize_from(problem, Solution { values: end.values.clone(), ..blank.clone() }, Effort::Long)?,
        )?;
    }
    found.sort_by(End::order);
    // A maximum that misses a feature is no answer where a limit of the model describes it.
    let best = &found[0];
    let is_better = |end: &&End| {
        let is_limit = if is_collapsed(end) { is_binned } else { end.cause() != Some(Cause::NoConvergence) };
        is_limit && best.unexplained > DECISIVE && end.penalised_loglik > best.penalised_loglik + DECISIVE
    };
    let mut chosen = found.iter().find(is_better).unwrap_or(best).solution.clone();
    found.iter().for_each(|end| chosen.note(end));
    Ok(chosen)
}
