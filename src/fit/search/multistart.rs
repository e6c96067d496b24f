//! Local searches from many starts, a batch at a time, until more are unlikely to find a higher maximum.

use super::mixture::{LackOfFit, Move, Partitioner, measure_lack_of_fit, splits, unlike_pairs};
use super::short_run::short_run;
use crate::data::Table;
use crate::error::{Cause, Result};
use crate::fit::diagnose::spurious_penalty;
use crate::fit::estimates::estimates_at;
use crate::fit::start::{Shares, fallback, memberships, start_values};
use crate::fit::tolerances::DECISIVE;
use crate::fit::{Problem, Solution, Starter, representative};
use crate::random::{Seed, Stream};

/// Short runs that end within this of each other, in log-likelihood, have reached the same maximum.
const REPEAT: f64 = 1e-4;
const BATCH: usize = 8;
pub(super) const MOST_BATCHES: usize = 20;

/// Where a local search ended.
#[derive(Clone)]
pub(super) struct End {
    pub solution: Solution,
    /// Its log-likelihood, less what that may owe to chance.
    pub penalised_loglik: f64,
    /// The most that another component could gain, on five rows or more; 0 if that is not known.
    pub unexplained: f64,
    /// Whether it counts toward the search's verdicts. A lesser neighbour of the best does not: only the
    /// partitions are fair votes on whether the mixture collapses, and on having seen enough.
    pub is_vote: bool,
}

impl End {
    /// Regular maxima, then other ends, then collapses, each from the best down. Maxima that differ only
    /// by rounding are level.
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        let class =
            |end: &Self| (end.loglik.is_nan(), end.cause() == Some(Cause::Collapsed), !end.is_regular());
        let depth = |end: &Self| -(end.penalised_loglik * 1e5).round();
        class(self).cmp(&class(other)).then(depth(self).total_cmp(&depth(other)))
    }
}

impl std::ops::Deref for End {
    type Target = Solution;

    fn deref(&self) -> &Solution {
        &self.solution
    }
}

struct Multistart<'a> {
    problem: &'a Problem<'a>,
    blank: &'a Solution,
    known: &'a [bool],
    table: &'a Table<'a>,
    partitioners: Vec<Partitioner<'a>>,
    /// For each mixture, the pairs of components that are not interchangeable.
    unlike: Vec<Vec<(usize, usize)>>,
    found: Vec<End>,
    /// The maxima that are no votes.
    neighbours: Vec<End>,
}

pub(super) fn rated(problem: &Problem, solution: Solution) -> Result<End> {
    let is_judged =
        !solution.loglik.is_nan() && !problem.data.is_empty() && !problem.model.root.mixtures().is_empty();
    let penalty = if is_judged { spurious_penalty(problem, &solution.values)? } else { 0.0 };
    Ok(End { penalised_loglik: solution.loglik - penalty, unexplained: 0.0, is_vote: true, solution })
}

/// The ends of all the local searches, from at most so many batches of starts, in their [`End::order`].
pub(super) fn multistart(
    problem: &Problem,
    blank: &Solution,
    known: &[bool],
    most_batches: usize,
) -> Result<Vec<End>> {
    let (model, is_weighted) = (problem.model, !problem.data.layout.is_plain());
    let (table, mixtures) = (representative(model, problem.data, is_weighted), model.root.mixtures());
    let mut multistart = Multistart {
        problem,
        blank,
        known,
        table: &table,
        partitioners: mixtures.iter().map(|m| Partitioner::new(model, m, &table, is_weighted)).collect(),
        unlike: mixtures.iter().map(|mixture| unlike_pairs(problem, mixture, &blank.held)).collect(),
        found: Vec::new(),
        neighbours: Vec::new(),
    };
    multistart.run(most_batches)?;
    let neighbours = std::mem::take(&mut multistart.neighbours);
    multistart.record(neighbours);
    Ok(multistart.found)
}

impl Multistart<'_> {
    fn run(&mut self, most_batches: usize) -> Result<()> {
        let loose = Starter::new(self.problem.model, self.known, false).loose.len();
        let spare: usize = self.partitioners.iter().map(|each| each.components - 1).sum();
        // Censored and binned rows say less of where a component should begin.
        let spare =
            spare + 2 * usize::from(spare > 0 && self.problem.data.groups.len() > 1) + 2 * loose.min(2);
        let is_symmetric = spare > 0 && loose == 0 && self.unlike.iter().all(Vec::is_empty);
        let (mut tried, mut wanted, mut polished) = (0, BATCH, f64::NEG_INFINITY);
        while tried < wanted {
            self.partition(tried..wanted, is_symmetric)?;
            tried = wanted;
            while self.found[0].is_regular()
                && self.found[0].penalised_loglik > polished + REPEAT
                && spare > 0
                && !self.partitioners.is_empty()
            {
                polished = self.found[0].penalised_loglik;
                if self.polish()? && loose == 0 {
                    return Ok(());
                }
            }
            let regular = self.found.iter().filter(|other| other.is_regular()).count();
            let is_alone = 4 * self.repeats() >= 3 * regular;
            let batches = (spare + usize::from(!is_alone) * 2).min(8);
            let more = if self.repeats() >= 3 { 0 } else { tried / BATCH + 1 };
            wanted = BATCH * batches.max(more).min(2 + 3 * spare).min(most_batches);
        }
        Ok(())
    }

    /// How often the best maximum has been reached.
    fn repeats(&self) -> usize {
        let is_best = |other: &&End| {
            other.is_regular() && self.found[0].penalised_loglik - other.penalised_loglik < REPEAT
        };
        self.found.iter().filter(is_best).count()
    }

    /// Searches from these partitions. Among alike components, a mirrored one ends as its twin does.
    fn partition(&mut self, indices: std::ops::Range<usize>, is_symmetric: bool) -> Result<()> {
        let partitioners = &self.partitioners;
        let is_twin = |index: usize| is_symmetric && partitioners.iter().all(|each| each.is_mirror(index));
        let indices: Vec<usize> = indices.filter(|&index| !is_twin(index)).collect();
        let ends = self.run_from(indices.len(), |k| {
            let (index, mut stream) = (indices[k], Seed(0).stream(indices[k] as u64));
            let shares = partitioners.iter().flat_map(|each| each.shares(index, &mut stream)).collect();
            (shares, (index >= BATCH || partitioners.is_empty()).then_some(stream))
        })?;
        let copies = |(&index, end)| std::iter::repeat_n(end, 1 + usize::from(is_twin(index + 1)));
        let ends: Vec<_> = indices.iter().zip(ends).flat_map(copies).collect();
        self.record(ends);
        Ok(())
    }

    /// Searches from the best maximum's neighbours, and tells whether it is beyond doubt.
    fn polish(&mut self) -> Result<bool> {
        let (problem, best, first) = (self.problem, &self.found[0], &self.partitioners[0]);
        let is_lone = problem.model.columns.len() == 1;
        let estimates = is_lone.then(|| estimates_at(problem, best)).transpose()?;
        let lack_of_fit = estimates.map(|estimates| measure_lack_of_fit(problem, &estimates, &first.cuts()));
        let is_clear = lack_of_fit.as_ref().is_some_and(|lack_of_fit| self.is_clear(lack_of_fit));
        let (shares, height) = (memberships(problem, &best.values, self.table)?, best.penalised_loglik);
        let own = &shares[..first.components];
        let worth = |k: usize| {
            lack_of_fit.as_ref().map_or_else(|| own[k].iter().sum(), |lack_of_fit| lack_of_fit.worth[k])
        };
        let spare = (0..own.len()).min_by(|&a, &b| worth(a).total_cmp(&worth(b))).filter(|_| !is_clear);
        let (mut moves, mut offset) = (Vec::from_iter(splits(own, spare)), 0);
        for (pairs, partitioner) in self.unlike.iter().zip(&self.partitioners) {
            moves.extend(pairs.iter().map(|&(a, b)| Move::Trade(offset + a, offset + b)));
            offset += partitioner.components;
        }
        moves.truncate(3 * BATCH);
        moves.extend(lack_of_fit.iter().flat_map(LackOfFit::covers).take(if is_clear { 1 } else { BATCH }));
        let mut ends = self.run_from(moves.len(), |k| (moves[k].applied(&shares, first), None))?;
        ends.retain(|end| end.is_regular());
        let lesser = ends.extract_if(.., |end| end.penalised_loglik <= height + REPEAT);
        let is_other = |end: &End| end.penalised_loglik < height;
        self.neighbours.extend(lesser.filter(is_other).map(|end| End { is_vote: false, ..end }));
        let is_beyond_doubt = is_clear && ends.is_empty();
        self.found[0].unexplained = lack_of_fit
            .iter()
            .flat_map(|lack_of_fit| lack_of_fit.excesses.first())
            .map(|most| most.gain)
            .sum();
        self.record(ends);
        Ok(is_beyond_doubt)
    }

    /// Another end that fits the data as well is nearly the same density. So it can be another maximum only
    /// if some component is ill determined, and it can gain only what the best leaves unexplained.
    fn is_clear(&self, lack_of_fit: &LackOfFit) -> bool {
        let best = self.found[0].penalised_loglik;
        let is_close = |other: &End| {
            other.cause() != Some(Cause::Collapsed)
                && (REPEAT..).contains(&(best - other.penalised_loglik).abs())
                && other.penalised_loglik > best - DECISIVE
        };
        self.partitioners.len() == 1
            && self.repeats() >= 2 + usize::from(self.unlike[0].is_empty())
            && lack_of_fit.greatest < 12.0
            && lack_of_fit.worth.iter().all(|&worth| worth > 3.0 * lack_of_fit.greatest.max(5.0))
            && !self.found.iter().any(is_close)
    }

    /// The ends from `count` starts, each of which is shares of the rows and perhaps a stream for random guesses.
    fn run_from(
        &self,
        count: usize,
        start: impl Fn(usize) -> (Shares, Option<Stream>) + Sync,
    ) -> Result<Vec<End>> {
        self.problem.work.add_starts(count);
        let Self { problem, blank, known, table, found, .. } = self;
        let (model, shared) = (problem.model, problem.shared());
        let nanos = 15.0 * problem.plan(&blank.held).cost(model, problem.data.len(), problem.control)?.nanos;
        problem.control.map(
            count,
            nanos * count as f64,
            || (),
            |(), k, control| {
                let (problem, (shares, mut random), mut solution) =
                    (&shared.on(control), start(k), (*blank).clone());
                start_values(problem, table, &shares, known, random.as_mut(), &mut solution.values)?;
                for i in (0..known.len()).filter(|&i| !known[i]) {
                    if !model.parameters[i].transform.can_start(solution.values[i]) {
                        solution.values[i] = fallback(problem, i);
                    }
                }
                short_run(problem, solution, found)
            },
        )
    }

    fn record(&mut self, ends: Vec<End>) {
        self.found.extend(ends);
        self.found.sort_by(End::order);
    }
}
