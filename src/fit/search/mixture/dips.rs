//! Starts for a component that may be negative. The other searches give each component rows of its own, and
//! so find only peaks.

use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::search::{Outset, Search};
use crate::fit::start::{even_shares, start_evenly, start_values};
use crate::fit::{Goal, Problem, Solution, representative};
use crate::model::{Mixture, Reason, Structure, Weight};
use crate::optimize::Effort;

/// A dip takes its shape from each of so many runs of neighbouring rows, and from the runs between those.
const RUNS: [usize; 2] = [4, 12];
/// The best of those, which are fitted with the shape set free.
const FINALISTS: usize = 3;

/// Looks for a higher maximum at which some yield is negative.
pub struct Dips;

impl Search for Dips {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::Dip)
    }

    fn improve(
        &self,
        problem: &Problem,
        Outset { blank, known, .. }: Outset,
        mut best: Solution,
    ) -> Result<Solution> {
        let mut first = 0;
        for mixture in problem.model.root.mixtures() {
            for &k in mixture.dips.iter().filter(|_| problem.request.goal == Goal::Likelihood) {
                for start in dips_of(problem, blank, known, (mixture, k), first + k)? {
                    best.keep_higher(maximize_from(
                        problem,
                        Solution { values: start.values, ..blank.clone() },
                        Effort::Full,
                    )?);
                }
            }
            first += mixture.parts.len();
        }
        Ok(best)
    }
}

/// The best fits in which component `k` has a shape that is held and a negative yield. It is at `place`
/// among the components of all mixtures.
fn dips_of(
    problem: &Problem,
    blank: &Solution,
    known: &[bool],
    (mixture, k): (&Mixture, usize),
    place: usize,
) -> Result<Vec<Solution>> {
    let (model, Weight::Given(amount)) = (problem.model, &mixture.weights[k]) else { return Ok(Vec::new()) };
    let args = mixture.parts[k].args();
    let shapes: Vec<usize> = args.iter().flat_map(|arg| arg.params()).filter(|&i| !blank.held[i]).collect();
    let signed = amount.params().find(|&i| !blank.held[i] && model.parameters[i].lower < 0.0);
    let Some(signed) =
        signed.filter(|&i| !shapes.is_empty() && !shapes.iter().chain([&i]).all(|&i| known[i]))
    else {
        return Ok(Vec::new());
    };
    // The other components are first fitted without it.
    let table = representative(model, problem.data, !problem.data.layout.is_plain());
    let mut without = blank.clone();
    start_evenly(problem, &table, known, &mut without.values)?;
    shapes.iter().chain([&signed]).for_each(|&i| without.held[i] = true);
    without.values[signed] = 0.0;
    let Solution { values: level, mut held, .. } = maximize_from(problem, without, Effort::Once)?;
    held[signed] = false;

    let x = &table.columns[mixture.parts[k].columns()[0]];
    let mut order: Vec<usize> = (0..table.len).collect();
    order.sort_unstable_by(|&a, &b| x[a].total_cmp(&x[b]).then(a.cmp(&b)));
    let halves = RUNS.into_iter().flat_map(|runs| (0..2 * runs - 1).map(move |half| (half, 2 * runs)));
    let is_set: Vec<bool> = (0..known.len()).map(|i| known[i] || !shapes.contains(&i)).collect();
    let mut ends = Vec::new();
    for (half, all) in halves.take(if is_set.contains(&false) { usize::MAX } else { 1 }) {
        let (mut shares, mut values) = (even_shares(model, table.len), level.clone());
        shares[place].fill(0.0);
        order[half * table.len / all..(half + 2) * table.len / all]
            .iter()
            .for_each(|&row| shares[place][row] = 1.0);
        start_values(problem, &table, &shares, &is_set, None, &mut values)?;
        problem.work.add_starts(1);
        let end =
            maximize_from(problem, Solution { values, held: held.clone(), ..blank.clone() }, Effort::Glance)?;
        ends.extend((end.values[signed] < 0.0 && end.loglik.is_finite()).then_some(end));
    }
    ends.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
    ends.truncate(FINALISTS);
    Ok(ends)
}
