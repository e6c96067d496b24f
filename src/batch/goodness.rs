//! Goodness of fit, calibrated by refitted toys.
//!
//! Under a true model, each value's conditional tail probability is uniform, and independent of the
//! others in its row (Rosenblatt 1952). A discrete or censored value gets a random point of the stretch
//! of probability that it covers. The Anderson-Darling statistic tests each column's uniformity, and
//! the largest correlation among normal scores, their sizes and the covariates tests independence.

use super::toys::Report;
use super::{Design, Recipe, Toys};
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape};
use crate::family::{Side, normal_quantile};
use crate::math::elementary::log;
use crate::math::linalg::dot;
use crate::math::simd::*;
use crate::model::{Dataset, Kind, Layout, Model, Part, Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::{refuse, vectorized};

/// The most rows that are sorted by counting: a power of two.
const FEW: usize = 128;

pub struct Goodness {
    /// For each modelled column, and then for dependence if there is anything to depend on.
    pub statistics: Vec<f64>,
    pub pvalues: Vec<f64>,
    /// For the least of the p-values, allowing for their number.
    pub pvalue: f64,
    pub toys: usize,
}

/// Column `c`'s lower tail at `x`, given the columns before it.
fn conditional_tail<'g>(scope: &Scope<'g>, part: &Part, c: usize, x: Expr<'g>) -> Expr<'g> {
    let columns = part.columns();
    if columns.len() == 1 {
        return scope.tail(part, x, Side::Lower, false);
    }
    let (mut scope, at) = (scope.clone(), columns.iter().position(|&own| own == c).unwrap_or(0));
    columns[at..].iter().for_each(|&later| scope.kinds[later] = Kind::Absent);
    let earlier = scope.log_probability(part);
    (scope.columns[c], scope.kinds[c]) = (x, Kind::Below);
    (scope.log_probability(part) - earlier).exp()
}

fn uniform_score<'g>(scope: &Scope<'g>, model: &Model, c: usize) -> Expr<'g> {
    let part =
        model.root.factors().iter().find(|part| part.columns().contains(&c)).expect("each column has a law");
    let (x, tail) = (scope.columns[c], |x| conditional_tail(scope, part, c, x));
    let [low, high] = match scope.kinds[c] {
        Kind::Exact if model.is_discrete(c) => [tail(x - 1.0), tail(x)],
        Kind::Exact => [tail(x); 2],
        Kind::Above => [tail(x), x.number(1.0)],
        Kind::Below => [x.number(0.0), tail(x)],
        Kind::Between => [tail(x), tail(scope.uppers[c])],
        Kind::Absent => [0.0, 1.0].map(|end| x.number(end)),
    };
    let score = if low == high { low } else { scope.graph.uniform() * (high - low) + low };
    // A fitted end of the support gives exactly 0 or 1, which must not swamp the rest.
    let least = if model.edge_params().is_empty() { 1e-16 } else { 1e-4 };
    score.max(least).min(1.0 - least)
}

/// Computes the statistics of data sets, and keeps its machines between them.
#[derive(Default)]
pub(super) struct Examiner {
    machines: Option<(Layout, Vec<Machine>)>,
    /// Uniform scores of each column, and then normal ones if there are several columns.
    scores: Vec<Vec<f64>>,
    sorted: Vec<f64>,
    ends: Vec<u32>,
}

impl Examiner {
    /// Sorts by counting the values below each, which for a few beats any sort that branches. A value's
    /// place stands in for its last bits, so that no two are equal.
    fn sort_by_counting(&mut self, c: usize) {
        let (scores, mut keys) = (&self.scores[c], [0; FEW]);
        for (place, (key, u)) in keys.iter_mut().zip(scores).enumerate() {
            *key = u.to_bits() & !(FEW as u64 - 1) | place as u64;
        }
        self.sorted.resize(scores.len(), 0.0);
        vectorized!(simd => for (own, values) in keys.chunks(4 * LANES).zip(scores.chunks(4 * LANES)) {
            let (mut mine, mut below) = ([Bits::splat(simd, 0); 4], [Bits::splat(simd, 0); 4]);
            for k in 0..4 {
                mine[k] = Bits::from_slice(simd, &own[k * LANES..(k + 1) * LANES]);
            }
            for &key in &keys[..scores.len()] {
                for k in 0..4 {
                    below[k] = mine[k].simd_gt(key).select(below[k] + 1, below[k]);
                }
            }
            for (i, &u) in values.iter().enumerate() {
                self.sorted[below[i / LANES][i % LANES] as usize] = u;
            }
        });
    }

    /// Scores are nearly uniform, so buckets leave little for an insertion sort to do.
    fn sort_by_buckets(&mut self, c: usize) {
        let (scores, n) = (&self.scores[c], self.scores[c].len());
        let bucket = |u: f64| ((u * n as f64) as usize).min(n - 1);
        self.ends.clear();
        self.ends.resize(n + 1, 0);
        scores.iter().for_each(|&u| self.ends[bucket(u) + 1] += 1);
        let is_even = self.ends.iter().all(|&count| count < 32);
        (0..n).for_each(|k| self.ends[k + 1] += self.ends[k]);
        self.sorted.resize(n, 0.0);
        for &u in scores {
            self.sorted[self.ends[bucket(u)] as usize] = u;
            self.ends[bucket(u)] += 1;
        }
        if !is_even {
            self.sorted.sort_unstable_by(f64::total_cmp);
        }
        for i in 1..n {
            let (u, mut at) = (self.sorted[i], i);
            while at > 0 && self.sorted[at - 1] > u {
                self.sorted[at] = self.sorted[at - 1];
                at -= 1;
            }
            self.sorted[at] = u;
        }
    }

    fn anderson_darling(&mut self, c: usize) -> f64 {
        if self.scores[c].len() <= FEW {
            self.sort_by_counting(c)
        } else {
            self.sort_by_buckets(c)
        }
        self.sorted.resize(self.sorted.len().next_multiple_of(LANES), 0.5);
        let n = self.scores[c].len() as f64;
        vectorized!(simd => {
            let (mut odd, mut sum) = (load(simd, &[1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0]), splat(simd, 0.0));
            for lanes in self.sorted.as_chunks().0 {
                let u = load(simd, lanes);
                let term = odd * log(u) + (-odd + 2.0 * n) * log(-u + 1.0);
                (sum, odd) = (odd.simd_lt(2.0 * n).select(sum + term, sum), odd + 16.0);
            }
            -n - sum.reduce_sum() / n
        })
    }

    /// Root n times the largest correlation between features of two columns, one of them modelled.
    fn dependence(&self, model: &Model, data: &Dataset) -> f64 {
        let unit = |mut x: Vec<f64>| {
            let mean = x.iter().sum::<f64>() / x.len() as f64;
            x.iter_mut().for_each(|x| *x -= mean);
            let length = dot(&x, &x).sqrt().max(f64::MIN_POSITIVE);
            x.into_iter().map(|x| x / length).collect::<Vec<_>>()
        };
        let covariates = (model.modelled..model.columns.len())
            .map(|c| data.groups.iter().flat_map(|group| group.columns[c].iter().copied()).collect());
        let features = |x: Vec<f64>| {
            let x = unit(x);
            [unit(x.iter().map(|x| x.abs()).collect()), x]
        };
        let all: Vec<[Vec<f64>; 2]> =
            self.scores[model.modelled..].iter().cloned().chain(covariates).map(features).collect();
        let pairs = (0..model.modelled).flat_map(|i| (i + 1..all.len()).map(move |j| (i, j)));
        let correlations = pairs.flat_map(|(i, j)| {
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(a, b)| dot(&all[i][a], &all[j][b]).abs())
        });
        correlations.fold(0.0, f64::max) * (data.len() as f64).sqrt()
    }

    /// Twice the log-likelihood ratio of a histogram's own shares to the model's.
    fn deviance(model: &Model, values: &[f64], data: &Dataset, c: usize, control: &Control) -> Result<f64> {
        let (mut sum, mut total) = (0.0, 0.0);
        for (table, group) in
            data.groups.iter().enumerate().filter(|(table, _)| data.layout.groups[*table][c] != Kind::Absent)
        {
            for (log, &count) in model
                .log_probabilities(values, data, table, control)?
                .into_iter()
                .zip(&*group.columns[data.layout.weight_column()])
            {
                sum += count * (if count > 0.0 { pxfm::f_log(count) } else { 0.0 } - log);
                total += count.max(0.0);
            }
        }
        Ok(2.0 * (sum - total * pxfm::f_log(total)))
    }

    /// Weighted rows must be the bins of histograms.
    pub fn statistics(
        &mut self,
        model: &Model,
        values: &[f64],
        data: &Dataset,
        seed: Seed,
        control: &Control,
    ) -> Result<Vec<f64>> {
        if data.layout.weighted {
            return (0..model.modelled).map(|c| Self::deviance(model, values, data, c, control)).collect();
        }
        let (has_pairs, inputs) = (model.columns.len() > 1, model.inputs(values));
        self.machines.take_if(|(layout, _)| *layout != data.layout);
        let (_, machines) = self.machines.get_or_insert_with(|| {
            let tape = |kinds: &[Kind]| {
                compiled(&[model], ("scores", kinds), || {
                    let graph = Graph::default();
                    let scope = Scope::new(&graph, model).on(0, kinds);
                    let uniform: Vec<Expr> =
                        (0..model.modelled).map(|c| uniform_score(&scope, model, c)).collect();
                    let normal = uniform.iter().map(|&u| normal_quantile(u)).filter(|_| has_pairs);
                    Tape::new(&graph, &[], &uniform.iter().copied().chain(normal).collect::<Vec<_>>())
                })
            };
            (
                data.layout.clone(),
                data.layout.groups.iter().map(|kinds| Machine::new(&tape(kinds), &inputs)).collect(),
            )
        });
        self.scores.resize(model.modelled * (1 + usize::from(has_pairs)), Vec::new());
        self.scores.iter_mut().for_each(|scores| scores.resize(data.len(), 0.0));
        let mut first = 0;
        for (machine, group) in machines.iter_mut().zip(&data.groups) {
            machine.bind(&inputs);
            let mut out: smallvec::SmallVec<[_; 4]> =
                self.scores.iter_mut().map(|scores| &mut scores[first..first + group.len]).collect();
            machine.fill(&group.rows(), seed.nth(first as u64), &mut out, control)?;
            first += group.len;
        }
        let mut statistics: Vec<f64> = (0..model.modelled).map(|c| self.anderson_darling(c)).collect();
        statistics.extend(has_pairs.then(|| self.dependence(model, data)));
        Ok(statistics)
    }
}

/// `data` must have no counts: rows that are counted must be repeated.
pub fn goodness(
    design: Design,
    recipe: Recipe,
    data: &Dataset,
    count: usize,
    seed: Seed,
    control: &Control,
) -> Result<Goodness> {
    let model = &design.truth;
    if data.layout.weighted && data.layout.groups.iter().flatten().any(|&kind| kind == Kind::Exact) {
        refuse!(Model, "goodness takes histograms or rows, not both at once; fit and test them apart");
    }
    let statistics =
        Examiner::default().statistics(model, &design.values, data, seed.child("data"), control)?;
    let mut all = statistics.clone();
    control.run_each(&Toys::new(design, vec![recipe], Report::Goodness, count, seed, control)?, |unit| {
        all.extend(unit.figures)
    })?;
    let (width, sets) = (statistics.len(), all.len() / statistics.len());
    if 2 * (sets - 1) < count {
        refuse!(Fit(NoConvergence), "no p-value: {} of {count} toys had no fit", count + 1 - sets);
    }
    // The data count as one more toy. Each set's least p-value is the statistic for the whole.
    let (mut pvalues, mut least) = (Vec::new(), vec![1.0f64; sets]);
    for k in 0..width {
        let mut order: Vec<(f64, usize)> = (0..sets).map(|set| (-all[set * width + k], set)).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut reached = 0;
        for &(own, set) in &order {
            reached += order[reached..].iter().take_while(|other| !(other.0 > own + 1e-9)).count();
            least[set] = least[set].min(reached as f64 / sets as f64);
            pvalues.extend((set == 0).then_some(reached as f64 / sets as f64));
        }
    }
    let pvalue = least.iter().filter(|&&other| other <= least[0]).count() as f64 / sets as f64;
    Ok(Goodness { statistics, pvalues, pvalue, toys: sets - 1 })
}
