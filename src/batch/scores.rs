//! The statistics of goodness of fit.
//!
//! Under a true model, each value's conditional tail probability is uniform, and independent of the
//! others in its row (Rosenblatt 1952). A discrete or censored value gets a random point of the stretch
//! of probability that it covers. The Anderson-Darling statistic tests each column's uniformity, and
//! the largest correlation among normal scores, their sizes and the covariates tests independence.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Results;
use super::sets::Sets;
use super::uniformity::Sorter;
use super::woven::{Aligned, Bundle};
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::family::{Side, normal_quantile};
use crate::function;
use crate::math::linalg::dot;
use crate::math::simd::*;
use crate::model::{Dataset, Kind, Layout, Model, Part, Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;

function!(CLAMP, 0.07, uniform = 0b110, |x, low, high| x
    .simd_lt(low)
    .select(low, x.simd_gt(high).select(high, x)));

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
    scope.graph.call(&CLAMP, &[score, x.number(least), x.number(1.0 - least)])
}

/// Gives the uniform score of each modelled column, and then the normal ones if there are several columns.
fn tape(model: &Model, kinds: &[Kind]) -> Arc<Tape> {
    compiled(&[model], ("scores", kinds), || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model).on(0, kinds);
        let uniform: Vec<Expr> = (0..model.modelled).map(|c| uniform_score(&scope, model, c)).collect();
        let normal = uniform.iter().map(|&u| normal_quantile(u)).filter(|_| model.columns.len() > 1);
        Tape::new(&graph, &[], &uniform.iter().copied().chain(normal).collect::<Vec<_>>())
    })
}

/// Root n times the largest correlation between features of two `columns`, one of them among the first
/// `modelled`.
fn dependence(columns: impl Iterator<Item = Vec<f64>>, modelled: usize) -> f64 {
    let unit = |mut x: Vec<f64>| {
        let mean = x.iter().sum::<f64>() / x.len() as f64;
        x.iter_mut().for_each(|x| *x -= mean);
        let length = dot(&x, &x).sqrt().max(f64::MIN_POSITIVE);
        x.into_iter().map(|x| x / length).collect::<Vec<_>>()
    };
    let features = |x: Vec<f64>| {
        let x = unit(x);
        [unit(x.iter().map(|x| x.abs()).collect()), x]
    };
    let all: Vec<[Vec<f64>; 2]> = columns.map(features).collect();
    let pairs = (0..modelled).flat_map(|i| (i + 1..all.len()).map(move |j| (i, j)));
    let correlations = pairs
        .flat_map(|(i, j)| [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(a, b)| dot(&all[i][a], &all[j][b]).abs()));
    correlations.fold(0.0, f64::max) * (all[0][0].len() as f64).sqrt()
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

/// Computes the statistics of data sets, and keeps its machines between them.
#[derive(Default)]
pub(super) struct Examiner {
    machines: Option<(Layout, Vec<Machine>)>,
    /// Each output of the machines, for one table after another.
    scores: Vec<Aligned>,
    sorter: Sorter,
    statistics: Vec<Lanes>,
}

impl Examiner {
    /// Readies a machine for each table, and room for `len` scores of each kind.
    fn prepare(&mut self, model: &Model, layout: &Layout, len: usize) {
        self.machines.take_if(|(known, _)| known != layout);
        self.machines.get_or_insert_with(|| {
            (
                layout.clone(),
                layout.groups.iter().map(|kinds| Machine::new(&tape(model, kinds), &[])).collect(),
            )
        });
        self.scores.resize_with(model.modelled * model.columns.len().min(2), Aligned::default);
        self.scores.iter_mut().for_each(|scores| scores.resize(len));
    }

    /// The statistics of one data set. Weighted rows must be the bins of histograms.
    pub fn alone(
        &mut self,
        model: &Model,
        values: &[f64],
        data: &Dataset,
        seed: Seed,
        control: &Control,
    ) -> Result<Vec<f64>> {
        if data.layout.weighted {
            return (0..model.modelled).map(|c| deviance(model, values, data, c, control)).collect();
        }
        self.prepare(model, &data.layout, data.len());
        let mut first = 0;
        for (machine, group) in self.machines.iter_mut().flat_map(|(_, all)| all).zip(&data.groups) {
            machine.bind(&model.inputs(values));
            let mut out: SmallVec<[_; 4]> =
                self.scores.iter_mut().map(|scores| &mut scores[first..first + group.len]).collect();
            machine.fill(&group.rows(), seed.nth(first as u64), &mut out, control)?;
            first += group.len;
        }
        let (uniform, normal) = self.scores.split_at(model.modelled);
        let mut statistics: Vec<f64> =
            uniform.iter().map(|scores| self.sorter.anderson_darling(scores)).collect();
        if !normal.is_empty() {
            let covariates = (model.modelled..model.columns.len())
                .map(|c| data.groups.iter().flat_map(|group| group.columns[c].iter().copied()).collect());
            statistics.push(dependence(normal.iter().map(|z| z.to_vec()).chain(covariates), model.modelled));
        }
        Ok(statistics)
    }

    /// Sets the statistics of the data sets in a bundle, each at the values that `of` its lane gives.
    fn abreast<'a>(
        &mut self,
        model: &Model,
        bundle: &Bundle,
        of: impl Fn(usize) -> &'a [f64],
        seed: Seed,
        control: &Control,
    ) -> Result<()> {
        self.prepare(model, &bundle.layout, bundle.tables.iter().map(|table| table.len()).sum());
        let mut first = 0;
        for (machine, table) in self.machines.iter_mut().flat_map(|(_, all)| all).zip(&bundle.tables) {
            for i in 0..model.parameters.len() {
                *machine.input(Tier::Constant, model.constants.len() + i) = std::array::from_fn(|l| of(l)[i]);
            }
            machine.bind(&model.constants);
            let mut out: SmallVec<[_; 4]> =
                self.scores.iter_mut().map(|scores| &mut scores[first..first + table.len()]).collect();
            machine.fill(&table.rows(), seed.nth(first as u64), &mut out, control)?;
            // What follows a lane's rows must sort last.
            out[..model.modelled].iter_mut().for_each(|scores| table.pad(scores, 1.0));
            first += table.len();
        }
        let (uniform, normal) = self.scores.split_at_mut(model.modelled);
        self.statistics.clear();
        self.statistics
            .extend(uniform.iter_mut().map(|u| self.sorter.anderson_darling_abreast(u, &bundle.sizes)));
        if !normal.is_empty() {
            self.statistics.push(std::array::from_fn(|lane| {
                let scores = normal.iter().map(|all| {
                    let (mut rest, mut own) = (&all[..], Vec::with_capacity(all.len() / LANES));
                    for table in &bundle.tables {
                        own.extend(table.lane(rest, lane));
                        rest = &rest[table.len()..];
                    }
                    own
                });
                let covariates = (model.modelled..model.columns.len()).map(|c| {
                    bundle.tables.iter().flat_map(|table| table.lane(&table.columns[c], lane)).collect()
                });
                dependence(scores.chain(covariates), model.modelled)
            }));
        }
        Ok(())
    }

    /// Adds to `out` the statistics of each of the `sets` that has a fit.
    pub fn examine(
        &mut self,
        sets: &Sets,
        bundle: &mut Bundle,
        fits: &Results,
        seed: Seed,
        out: &mut Vec<f64>,
        control: &Control,
    ) -> Result<()> {
        let (model, width) = (sets.model, fits.figures.len() / sets.len);
        let values = |lane: usize| &fits.figures[lane * width + 1..][..model.parameters.len()];
        let is_fitted = |lane: &usize| fits.status.get(*lane) == Some(&0);
        let Some(some) = (0..sets.len).find(is_fitted) else { return Ok(()) };
        let woven = if sets.is_weighted() { 0 } else { bundle.hold(sets) };
        if woven != 0 {
            let of = |lane: usize| values(Some(lane).filter(is_fitted).unwrap_or(some));
            self.abreast(model, bundle, of, seed, control)?;
        }
        for lane in (0..sets.len).filter(is_fitted) {
            if woven >> lane & 1 == 1 {
                out.extend(self.statistics.iter().map(|statistic| statistic[lane]));
            } else {
                out.extend(self.alone(
                    model,
                    values(lane),
                    sets.sorted(lane)?,
                    seed.child("alone").nth(lane as u64),
                    control,
                )?);
            }
        }
        Ok(())
    }
}
