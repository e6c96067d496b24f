//! What a mixture of one column leaves unexplained, and how much it needs each component.

use std::ops::Range;
use std::sync::Arc;

use crate::expr::{Differentiator, Graph, Machine, Tape};
use crate::family::Side;
use crate::fit::{Estimates, Problem};
use crate::model::{Scope, compiled};

/// Excesses that are worth a component's move, and the least gain of one.
const MOST_EXCESSES: usize = 8;
const LEAST_GAIN: f64 = 1.0;

/// A place between two values of the column, and the share of the rows below it.
pub type Cut = (f64, f64);

/// A stretch of the column with more rows than the fit expects.
pub struct Excess {
    pub ranks: Range<f64>,
    /// The share of its rows that are not expected.
    pub share: f64,
    pub gain: f64,
}

pub struct LackOfFit {
    /// For each component, the log-likelihood that would go with it, as its weight's error tells.
    pub worth: Vec<f64>,
    /// The most to be gained by giving any one stretch of the column its observed share.
    pub greatest: f64,
    /// The greatest first; none overlap.
    pub excesses: Vec<Excess>,
}

impl LackOfFit {
    /// Looks at stretches of every length. `seen` and `expected` are the shares of `rows` below each cut.
    fn scan(&mut self, seen: &[f64], expected: &[f64], rows: f64) {
        let (cells, mut found) = (seen.len() - 1, Vec::new());
        let sizes = std::iter::successors(Some(1), |size: &usize| Some(size + size.div_ceil(2)));
        for size in sizes.take_while(|&size| size < cells) {
            for first in (0..cells).step_by(size.div_ceil(4)) {
                let last = cells.min(first + size);
                let [o, e] = [seen, expected].map(|below| (rows * (below[last] - below[first])).max(1e-300));
                // Pearson's statistic bounds the gain, and needs no logarithm.
                if (o - e) * (o - e) > e * if o > e.max(4.5) { 2.0 * LEAST_GAIN } else { self.greatest } {
                    let gain = o * pxfm::f_log(o / e) + e - o;
                    self.greatest = self.greatest.max(gain);
                    let excess = Excess { ranks: seen[first]..seen[last], share: 1.0 - e / o, gain };
                    found.extend((o > e.max(4.5) && gain > LEAST_GAIN).then_some(excess));
                }
            }
        }
        found.sort_unstable_by(|a, b| b.gain.total_cmp(&a.gain));
        for excess in found {
            let is_apart = |known: &Excess| {
                known.ranks.end <= excess.ranks.start || excess.ranks.end <= known.ranks.start
            };
            if self.excesses.len() < MOST_EXCESSES && self.excesses.iter().all(is_apart) {
                self.excesses.push(excess);
            }
        }
    }
}

/// For a model that is one mixture of one column. Gains are those of the rows at hand, even if they
/// stand for more.
pub fn measure_lack_of_fit(problem: &Problem, estimates: &Estimates, cuts: &[Cut]) -> LackOfFit {
    let model = problem.model;
    let tape: Arc<Tape> = compiled(&[model], "lack of fit", || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model);
        let mut differentiator = Differentiator::new(&graph, &scope.params);
        let shares = scope.shares(model.root.mixtures()[0]).into_iter();
        let slopes: Vec<_> = shares.flat_map(|share| differentiator.gradient(share.ln())).collect();
        let x = scope.columns[0];
        let below = scope.tail(&model.root.factors()[0], x, Side::Lower, false);
        Tape::new(&graph, &slopes, &[x.within(f64::MIN, f64::MAX).select(below, graph.number(0.0).lt(x))])
    });
    let mut machine = Machine::new(&tape, &model.inputs(&estimates.values));
    let (slopes, factor): (Vec<f64>, _) = (machine.outputs().collect(), problem.row_factor());
    let worth = slopes.chunks(estimates.values.len()).map(|slope| {
        let variance = factor * estimates.uncertainty.variance_of(slope);
        if variance > 0.0 { 0.5 / variance } else { 0.0 }
    });
    let mut lack_of_fit = LackOfFit { worth: worth.collect(), greatest: LEAST_GAIN, excesses: Vec::new() };
    let [low, high] = problem.data.outer_edges(problem.model, 0);
    let (places, seen): (Vec<f64>, Vec<f64>) =
        [&[(low, 0.0)], cuts, &[(high, 1.0)]].concat().into_iter().unzip();
    let mut expected = machine.apply(&places);
    let inside = expected[cuts.len() + 1] - expected[0];
    expected.iter_mut().for_each(|below| *below /= inside);
    lack_of_fit.scan(&seen, &expected, estimates.size / factor);
    lack_of_fit
}
