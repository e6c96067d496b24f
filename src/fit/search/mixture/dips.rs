//! Starts for a component that may be negative. The other searches give each component rows of its own, and
//! so find only peaks.

use super::partition::even_shares;
use crate::error::Result;
use crate::fit::{Goal, Problem, Solution, representative};
use crate::model::{Mixture, Weight};

/// A dip takes its shape from each of so many runs of neighbouring rows, and from the runs between those.
const RUNS: [usize; 2] = [4, 12];
/// The best of those, which are climbed with the shape set free.
const FINALISTS: usize = 3;

impl Problem<'_> {
    /// The `best` end so far, or a higher one at which some yield is negative.
    pub(crate) fn search_dips(
        &self,
        blank: &Solution,
        known: &[bool],
        mut best: Solution,
    ) -> Result<Solution> {
        let mut first = 0;
        for mixture in self.model.root.mixtures() {
            for &k in mixture.dips.iter().filter(|_| self.request.goal == Goal::Likelihood) {
                for start in self.dips_of(blank, known, (mixture, k), first + k)? {
                    best.keep_higher(
                        self.maximize_from(Solution { values: start.values, ..blank.clone() }, 12)?,
                    );
                }
            }
            first += mixture.parts.len();
        }
        Ok(best)
    }

    /// The best fits in which component `k` has a shape that is held and a negative yield. It is at `place`
    /// among the components of all mixtures.
    fn dips_of(
        &self,
        blank: &Solution,
        known: &[bool],
        (mixture, k): (&Mixture, usize),
        place: usize,
    ) -> Result<Vec<Solution>> {
        let (model, Weight::Given(amount)) = (self.model, &mixture.weights[k]) else { return Ok(Vec::new()) };
        let args = mixture.parts[k].args();
        let shapes: Vec<usize> =
            args.iter().flat_map(|arg| arg.params()).filter(|&i| !blank.held[i]).collect();
        let signed = amount.params().find(|&i| !blank.held[i] && model.parameters[i].lower < 0.0);
        let Some(signed) =
            signed.filter(|&i| !shapes.is_empty() && !shapes.iter().chain([&i]).all(|&i| known[i]))
        else {
            return Ok(Vec::new());
        };
        // The other components are first fitted without it.
        let table = representative(model, self.data, !self.data.layout.is_plain());
        let mut without = blank.clone();
        self.start_evenly(&table, known, &mut without.values)?;
        shapes.iter().chain([&signed]).for_each(|&i| without.held[i] = true);
        without.values[signed] = 0.0;
        let Solution { values: level, mut held, .. } = self.maximize_from(without, 1)?;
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
            self.start(&table, &shares, &is_set, None, &mut values)?;
            let end = self.maximize_from(Solution { values, held: held.clone(), ..blank.clone() }, 0)?;
            ends.extend((end.values[signed] < 0.0 && end.loglik.is_finite()).then_some(end));
        }
        ends.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
        ends.truncate(FINALISTS);
        Ok(ends)
    }
}
