//! Further starts for one column, whose family says that its likelihood may have several maxima.

use super::single::maximize_once;
use super::{Outset, Search};
use crate::error::{Cause, Result};
use crate::family::Glimpse;
use crate::fit::diagnose::find_spike;
use crate::fit::local::maximize_from;
use crate::fit::tolerances::{CLOSE, MANY_ROWS, TIE};
use crate::fit::{Goal, Problem, Solution};
use crate::model::{Part, Reason, Structure};
use crate::optimize::Effort;

/// On fewer rows than this, any start is worth a local search, and a spike cannot be told from a runaway.
const FEW: usize = 25;

/// Whether a start is near enough in height to a maximum, judged on a few rows, to be worth a local search.
fn is_contender(problem: &Problem, start: &[f64], best: &Solution) -> Result<bool> {
    if problem.data.len() < FEW || !best.is_regular() {
        return Ok(true);
    }
    let thinned = problem.thinned(300);
    let few = thinned.as_ref().map_or(problem.clone(), |(data, setting)| Problem {
        data,
        setting: setting.clone(),
        ..problem.clone()
    });
    Ok(few.value(start)? < few.value(&best.values)? + 2.0 + 0.3 * problem.data.size)
}

/// Tries the starts that a family offers once it has seen the first maximum.
pub(super) struct OtherStarts;

impl Search for OtherStarts {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::FreeShape)
    }

    fn improve(
        &self,
        problem: &Problem,
        Outset { blank, known, .. }: Outset,
        mut best: Solution,
    ) -> Result<Solution> {
        if problem.request.goal != Goal::Likelihood {
            return Ok(best);
        }
        let (model, first) = (problem.model, best.values.clone());
        for (leaf, searched) in model.searched_params(known) {
            let found = model.arguments(leaf, &first);
            let column =
                Glimpse { rows: problem.data.len(), every: &|step| problem.every(leaf.column, step) };
            let starting = |start: Vec<f64>| {
                let mut values = first.clone();
                for (arg, value) in leaf.args.iter().zip(start) {
                    let Some(i) = arg.as_param().filter(|&i| !known[i]) else { continue };
                    values[i] = value.clamp(model.parameters[i].lower, model.parameters[i].upper);
                }
                Solution { values, ..blank.clone() }
            };
            for start in leaf.family.other_starts(column, &found).into_iter().map(starting) {
                if is_contender(problem, &start.values, &best)? {
                    challenge(problem, &mut best, start)?;
                }
            }
            if problem.cuts(leaf) == 2
                && problem.data.len() < MANY_ROWS
                && let Some(mut start) = leaf.family.start_between_limits(column, &found).map(starting)
            {
                start.held[searched] = true;
                let values = maximize_from(problem, start, Effort::Glance)?.values;
                challenge(problem, &mut best, Solution { values, ..blank.clone() })?;
            }
        }
        Ok(best)
    }
}

/// Tries other places for the location of heavy tails, or of a corner.
pub(super) struct Locations;

impl Search for Locations {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::HeavyTails) || structure.has(Reason::RuggedLocation)
    }

    fn improve(
        &self,
        problem: &Problem,
        Outset { blank, known, .. }: Outset,
        mut best: Solution,
    ) -> Result<Solution> {
        let model = problem.model;
        if problem.request.goal != Goal::Likelihood || problem.data.len() >= MANY_ROWS && best.is_regular() {
            return Ok(best);
        }
        let rugged = model.rugged_locations(known);
        for &(i, column) in &rugged {
            match problem.data.layout.has_exact(column) && model.corner_params().contains(&i) {
                true => search_corners(problem, blank, known, [i, column], &mut best)?,
                false => search_places(problem, blank, [i, column], &mut best)?,
            }
        }
        // Truncation may show nothing but one heavy tail. A local search that sets out toward the wrong side of it
        // ends on a lesser maximum or, if the scale is free, slides away to a level density.
        let has_slid = !best.is_regular() || !best.limits.is_empty();
        for part in model.root.factors() {
            let Part::Leaf(leaf) = part else { continue };
            let Some(tails) = leaf.family.heavy_tails() else { continue };
            let is_cut = leaf.truncation != [None, None] || !problem.data.layout.has_exact(leaf.column);
            let is_doubtful = |&i: &usize| !known[i] && (has_slid || rugged.contains(&(i, leaf.column)));
            if let Some(i) = leaf.args[tails.location].as_param().filter(is_doubtful).filter(|_| is_cut) {
                search_sides(problem, blank, known, [i, leaf.column], &mut best)?;
            }
        }
        Ok(best)
    }
}

/// Searches with a column's location, parameter `i`, starting beyond either end of its values.
fn search_sides(
    problem: &Problem,
    blank: &Solution,
    known: &[bool],
    [i, column]: [usize; 2],
    best: &mut Solution,
) -> Result<()> {
    let ([low, high], parameter) = (problem.extremes(column)?, &problem.model.parameters[i]);
    for place in [low - 0.3 * (high - low), high + 0.3 * (high - low)] {
        let (mut start, mut known) = (blank.clone(), known.to_vec());
        (start.values[i], known[i]) = (place.clamp(parameter.lower, parameter.upper), true);
        let found = maximize_once(problem, start, &known)?;
        keep_better(problem, best, found);
    }
    Ok(())
}

/// Searches from the few values of a column that serve best as its location, parameter `i`.
fn search_places(
    problem: &Problem,
    blank: &Solution,
    [i, column]: [usize; 2],
    best: &mut Solution,
) -> Result<()> {
    let mut objective = problem.likelihood(problem.plan(&vec![true; best.values.len()]));
    let (parameter, mut values, mut places) = (&problem.model.parameters[i], best.values.clone(), Vec::new());
    let rows = problem.sorted(column, problem.data.len().div_ceil(100));
    // The middle of a gap shows the valley between two clusters.
    let middles = rows.windows(2).flat_map(|pair| [pair[0], pair[0].midpoint(pair[1])]);
    let mut tried: Vec<f64> = middles.chain(rows.last().copied()).collect();
    tried.dedup();
    for x in tried {
        values[i] = x.clamp(parameter.lower, parameter.upper);
        places.push((objective.at(&values)?, values[i]));
    }
    let is_peak = |k: usize| places[k.saturating_sub(1)..].iter().take(3).all(|other| other.0 >= places[k].0);
    let mut order = Vec::from_iter(0..places.len());
    order.sort_by(|&a, &b| places[a].0.total_cmp(&places[b].0));
    // A lesser peak may still lie within the fit's intervals.
    let is_close = |k: usize| is_peak(k) && places[k].0 < places[order[0]].0 + CLOSE;
    let chosen = order.iter().enumerate().filter(|&(rank, &k)| rank < 3 || is_close(k));
    for x in chosen.map(|(_, &k)| places[k].1) {
        values[i] = x;
        challenge(problem, best, Solution { values: values.clone(), ..blank.clone() })?;
    }
    Ok(())
}

/// Under truncation, the likelihood sags between the rows, so that a corner has a maximum on many of them.
/// It is held on rows all through the column, and then on each of the best one's neighbours.
fn search_corners(
    problem: &Problem,
    blank: &Solution,
    known: &[bool],
    [i, column]: [usize; 2],
    best: &mut Solution,
) -> Result<()> {
    let (parameter, mut x, mut known) =
        (&problem.model.parameters[i], problem.sorted(column, 1), known.to_vec());
    x.retain(|x| (parameter.lower..=parameter.upper).contains(x));
    x.dedup();
    known[i] = true;
    let (n, mut is_tried, mut top) = (x.len(), vec![false; x.len()], None::<(usize, Solution)>);
    let near_ends = (0..n.max(1).ilog2()).map(|k| (1 << k) - 1).flat_map(|rank| [rank, n - 1 - rank]);
    let first = x.partition_point(|&x| x < best.values[i]).min(n.saturating_sub(1));
    let mut ranks: Vec<usize> = near_ends.chain((0..n).step_by(n / 8 + 1)).chain([first]).collect();
    while {
        ranks.retain(|&rank| rank < n && !std::mem::replace(&mut is_tried[rank], true));
        !ranks.is_empty()
    } {
        for rank in ranks.drain(..) {
            let mut start = blank.clone();
            (start.values[i], start.held[i]) = (x[rank], true);
            let found = maximize_once(problem, start, &known)?;
            if found.is_regular() && top.as_ref().is_none_or(|(_, top)| found.loglik > top.loglik) {
                top = Some((rank, found));
            }
        }
        ranks.extend(top.iter().flat_map(|(rank, _)| rank.saturating_sub(8)..=rank + 8));
    }
    top.map_or(Ok(()), |(_, top)| {
        challenge(problem, best, Solution { values: top.values, smoothing: 1e-8, ..blank.clone() })
    })
}

/// Replaces `best` if a short run from `start` finds a higher maximum, or the only one.
fn challenge(problem: &Problem, best: &mut Solution, start: Solution) -> Result<()> {
    problem.work.add_starts(1);
    let look = maximize_from(problem, start.clone(), Effort::Glance)?;
    if is_better(problem, &look, best) || look.loglik > best.loglik + TIE && !is_spike(problem, &look) {
        let values = if look.is_regular() { look.values } else { start.values.clone() };
        let found = maximize_from(problem, Solution { values, ..start }, Effort::Full)?;
        keep_better(problem, best, found);
    } else {
        best.note(&look);
    }
    Ok(())
}

fn keep_better(problem: &Problem, best: &mut Solution, found: Solution) {
    if is_better(problem, &found, best) { best.replace(found) } else { best.note(&found) }
}

/// A likelihood that rises for ever toward a limiting law beats a lesser maximum. On a few rows, that
/// is too hard to tell from a spike.
fn is_better(problem: &Problem, found: &Solution, best: &Solution) -> bool {
    let is_higher = found.loglik > best.loglik + TIE;
    match (found.is_regular(), best.is_regular()) {
        (true, true) => is_higher,
        (true, false) => found.loglik > best.loglik - TIE || is_spike(problem, best),
        (false, _) => {
            is_higher
                && problem.data.size >= FEW as f64
                && found.cause() == Some(Cause::Unbounded)
                && !is_spike(problem, found)
        }
    }
}

/// Whether a local search failed by shrinking onto single values, as any heavy enough tail can.
fn is_spike(problem: &Problem, failed: &Solution) -> bool {
    failed.loglik.is_nan()
        || find_spike(problem, &failed.values, &failed.held, true).is_ok_and(|s| s.is_some())
}
