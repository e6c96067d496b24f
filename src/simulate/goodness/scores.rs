//! The statistics of goodness of fit.
//!
//! Under a true model, each value's conditional tail probability is uniform, and independent of the
//! others in its row (Rosenblatt 1952). A discrete or censored value covers a stretch of probability.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::checks::{Check, checks};
use super::dependence::{Features, dependence, total};
use super::stretches;
use super::uniformity::Sorter;
use crate::data::{Censoring, Dataset, Layout};
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::family::{Side, normal_quantile};
use crate::function;
use crate::math::linalg::dot;
use crate::math::simd::*;
use crate::model::{Model, Part, Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::Results;
use crate::simulate::interleaved::{Aligned, Bundle};
use crate::simulate::sets::Sets;

function!(CLAMP, 0.07, uniform = 0b110, |x, low, high| x
    .simd_lt(low)
    .select(low, x.simd_gt(high).select(high, x)));

/// What is done with a value's stretch of probability.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Scoring {
    /// It gets a random point of it, which is quickest.
    Random,
    /// It is spread evenly over it, which suits counted rows and heavy censoring.
    Even,
    /// The data are histograms.
    Binned,
}

/// Column `c`'s lower tail at `x`, given the columns before it.
fn conditional_tail<'g>(scope: &Scope<'g>, part: &Part, c: usize, x: Expr<'g>) -> Expr<'g> {
    let columns = part.columns();
    if columns.len() == 1 {
        return scope.tail(part, x, Side::Lower, false);
    }
    let (mut scope, at) = (scope.clone(), columns.iter().position(|&own| own == c).unwrap_or(0));
    columns[at..].iter().for_each(|&later| scope.kinds[later] = Censoring::Absent);
    let earlier = scope.log_probability(part);
    (scope.columns[c], scope.kinds[c]) = (x, Censoring::Below);
    (scope.log_probability(part) - earlier).exp()
}

fn stretch<'g>(scope: &Scope<'g>, model: &Model, c: usize) -> [Expr<'g>; 2] {
    let part =
        model.root.factors().iter().find(|part| part.columns().contains(&c)).expect("each column has a law");
    let (x, tail) = (scope.columns[c], |x| conditional_tail(scope, part, c, x));
    match scope.kinds[c] {
        Censoring::Exact if model.is_discrete(c) => [tail(x - 1.0), tail(x)],
        Censoring::Exact => [tail(x); 2],
        Censoring::Above => [tail(x), x.number(1.0)],
        Censoring::Below => [x.number(0.0), tail(x)],
        Censoring::Between => [tail(x), tail(scope.uppers[c])],
        Censoring::Absent => [0.0, 1.0].map(|end| x.number(end)),
    }
}

/// Gives the ends of each modelled column's stretch. For random scores, it gives instead the uniform score of
/// each, the normal ones if there are several columns, and the squared scores of those whose spread is tested.
fn tape(model: &Model, kinds: &[Censoring], scoring: Scoring, spreads: &[usize]) -> Arc<Tape> {
    compiled(&[model], ("scores", kinds, scoring, spreads), || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model).on(0, kinds);
        // A fitted end of the support gives exactly 0 or 1, which must not swamp the rest.
        let least = if model.edge_params().is_empty() { 1e-16 } else { 1e-4 };
        let clamped = |u| graph.call(&CLAMP, &[u, graph.number(least), graph.number(1.0 - least)]);
        let stretches: Vec<[Expr; 2]> = (0..model.modelled).map(|c| stretch(&scope, model, c)).collect();
        if scoring == Scoring::Even {
            return Tape::new(&graph, &[], &stretches.into_iter().flatten().map(clamped).collect::<Vec<_>>());
        }
        let point = |c: usize, is_random: bool| match stretches[c] {
            [low, high] if low == high => clamped(low),
            [low, high] => {
                clamped(if is_random { graph.uniform() } else { graph.number(0.5) } * (high - low) + low)
            }
        };
        let uniform: Vec<Expr> = (0..model.modelled).map(|c| point(c, true)).collect();
        let normal = uniform.iter().map(|&u| normal_quantile(u)).filter(|_| model.columns.len() > 1);
        let squares = spreads.iter().map(|&c| normal_quantile(point(c, false)).square());
        Tape::new(&graph, &[], &uniform.iter().copied().chain(normal).chain(squares).collect::<Vec<_>>())
    })
}

/// Twice the log-likelihood ratio of a number of rows to the one that the model expects.
fn total_deviance(model: &Model, values: &[f64], rows: f64) -> f64 {
    let expected = model.expected_in_range(values);
    2.0 * (expected - rows + if rows > 0.0 { rows * pxfm::f_log(rows / expected) } else { 0.0 })
}

/// Twice the log-likelihood ratio of a histogram's own shares to the model's.
fn deviance(model: &Model, values: &[f64], data: &Dataset, c: usize, control: &Control) -> Result<f64> {
    let (mut sum, mut total) = (0.0, 0.0);
    for (table, group) in
        data.groups.iter().enumerate().filter(|(table, _)| data.layout.groups[*table][c] != Censoring::Absent)
    {
        for (log, &count) in
            model.log_probabilities(values, data, table, control)?.into_iter().zip(&*group.weights)
        {
            sum += count * (if count > 0.0 { pxfm::f_log(count) } else { 0.0 } - log);
            total += count.max(0.0);
        }
    }
    if total == 0.0 {
        return Ok(0.0);
    }
    // The data have no row to condition an extended mixture on their range.
    let share =
        model.range_of(c).and(model.expected_rows(values)).map(|all| model.expected_in_range(values) / all);
    Ok(2.0 * (sum - total * pxfm::f_log(total / share.unwrap_or(1.0))))
}

/// Computes the statistics of data sets, and keeps its machines between them.
pub(crate) struct Examiner {
    /// What each statistic is, in order.
    pub checks: Vec<Check>,
    scoring: Scoring,
    /// The columns whose spread is tested.
    spreads: Vec<usize>,
    machines: Option<(Layout, Vec<Machine>)>,
    /// Each output of the machines, for one table after another.
    scores: Vec<Aligned>,
    sorter: Sorter,
    statistics: Vec<Lanes>,
}

/// A column's values in all the tables.
fn joined(data: &Dataset, c: usize) -> Vec<f64> {
    data.groups.iter().flat_map(|group| group.columns[c].iter().copied()).collect()
}

impl Examiner {
    pub fn new(model: &Model, scoring: Scoring) -> Self {
        let checks = checks(model, scoring);
        let spreads =
            checks.iter().filter_map(|&check| if let Check::Spread(c) = check { Some(c) } else { None });
        let (spreads, (machines, scores, sorter, statistics)) = (spreads.collect(), Default::default());
        Self { checks, scoring, spreads, machines, scores, sorter, statistics }
    }

    /// Readies a machine for each table, and room for `len` scores of each kind.
    fn prepare(&mut self, model: &Model, layout: &Layout, len: usize) {
        self.machines.take_if(|(known, _)| known != layout);
        self.machines.get_or_insert_with(|| {
            let machine =
                |kinds: &[Censoring]| Machine::new(&tape(model, kinds, self.scoring, &self.spreads), &[]);
            (layout.clone(), layout.groups.iter().map(|kinds| machine(kinds)).collect())
        });
        let outputs = match self.scoring {
            Scoring::Even => 2 * model.modelled,
            _ => model.modelled * model.columns.len().min(2) + self.spreads.len(),
        };
        self.scores.resize_with(outputs, Aligned::default);
        self.scores.iter_mut().for_each(|scores| scores.resize(len));
    }

    /// The last statistics of a data set, which need none of its rows.
    pub fn of_totals(
        &self,
        model: &Model,
        values: &[f64],
        size: f64,
        moves: &[f64],
    ) -> impl Iterator<Item = f64> {
        self.checks.iter().filter_map(move |check| match check {
            Check::Total => Some(total_deviance(model, values, size)),
            Check::Constraints => Some(model.deviance_of_readings(values, moves)),
            _ => None,
        })
    }

    /// The other statistics of one data set.
    pub fn alone(
        &mut self,
        model: &Model,
        values: &[f64],
        data: &Dataset,
        seed: Seed,
        control: &Control,
    ) -> Result<Vec<f64>> {
        Ok(match self.scoring {
            _ if data.is_empty() => self
                .checks
                .iter()
                .filter(|own| !matches!(own, Check::Total | Check::Constraints))
                .map(|_| 0.0)
                .collect(),
            Scoring::Binned => (0..model.modelled)
                .map(|c| deviance(model, values, data, c, control))
                .collect::<Result<_>>()?,
            Scoring::Random | Scoring::Even => {
                self.score(model, values, data, seed, control)?;
                if self.scoring == Scoring::Even {
                    self.of_stretches(model, data)
                } else {
                    self.of_points(model, data)
                }
            }
        })
    }

    fn score(
        &mut self,
        model: &Model,
        values: &[f64],
        data: &Dataset,
        seed: Seed,
        control: &Control,
    ) -> Result<()> {
        self.prepare(model, &data.layout, data.len());
        let mut first = 0;
        for (machine, group) in self.machines.iter_mut().flat_map(|(_, all)| all).zip(&data.groups) {
            machine.bind(&model.inputs(values));
            let mut out: SmallVec<[_; 4]> =
                self.scores.iter_mut().map(|scores| &mut scores[first..first + group.len]).collect();
            machine.fill(&group.rows(), seed.nth(first as u64), &mut out, control)?;
            first += group.len;
        }
        Ok(())
    }

    fn of_points(&mut self, model: &Model, data: &Dataset) -> Vec<f64> {
        let (uniform, rest) = self.scores.split_at(model.modelled);
        let (normal, squares) = rest.split_at(rest.len() - self.spreads.len());
        let mut statistics: Vec<f64> =
            uniform.iter().map(|scores| self.sorter.anderson_darling(scores)).collect();
        statistics.extend(squares.iter().map(|squares| total(squares) / data.size));
        if !normal.is_empty() {
            let covariates = (model.modelled..model.columns.len()).map(|c| joined(data, c));
            let columns = normal.iter().map(|z| z.to_vec()).chain(covariates);
            let features: Vec<_> = columns.map(|column| Features::of(column, None)).collect();
            statistics.push(dependence(&features, model.modelled, data.size));
        }
        statistics
    }

    fn of_stretches(&self, model: &Model, data: &Dataset) -> Vec<f64> {
        let counts = if data.layout.weighted { data.weights().collect() } else { vec![1.0; data.len()] };
        let ends = |c: usize| [&self.scores[2 * c][..], &self.scores[2 * c + 1]];
        let mut statistics: Vec<f64> =
            (0..model.modelled).map(|c| stretches::anderson_darling(ends(c), &counts)).collect();
        let has_dependence = self.checks.contains(&Check::Dependence);
        if self.spreads.is_empty() && !has_dependence {
            return statistics;
        }
        let moments = |c: usize| {
            let [low, high] = ends(c);
            let rows: Vec<_> =
                low.iter().zip(high).map(|(&low, &high)| stretches::normal_moments(low, high)).collect();
            [0, 1, 2].map(|k| rows.iter().map(|row| row[k]).collect::<Vec<f64>>())
        };
        let moments: Vec<_> = (0..model.modelled).map(moments).collect();
        statistics.extend(self.spreads.iter().map(|&c| dot(&moments[c][2], &counts) / data.size));
        if has_dependence {
            let scores =
                moments.into_iter().map(|[means, sizes, _]| Features::new([means, sizes], Some(&counts)));
            let covariates =
                (model.modelled..model.columns.len()).map(|c| Features::of(joined(data, c), Some(&counts)));
            statistics.push(dependence(
                &scores.chain(covariates).collect::<Vec<_>>(),
                model.modelled,
                data.size,
            ));
        }
        statistics
    }

    /// Sets the statistics of the data sets in a bundle, each at the values that `of` its lane gives.
    fn lockstep<'a>(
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
        let (uniform, rest) = self.scores.split_at_mut(model.modelled);
        let (normal, squares) = rest.split_at(rest.len() - self.spreads.len());
        self.statistics.clear();
        self.statistics
            .extend(uniform.iter_mut().map(|u| self.sorter.anderson_darling_in_lockstep(u, &bundle.sizes)));
        let in_lane = |mut all: &[f64], lane: usize| {
            let mut own = Vec::with_capacity(all.len() / LANES);
            for table in &bundle.tables {
                own.extend(table.lane(all, lane));
                all = &all[table.len()..];
            }
            own
        };
        for squares in squares {
            self.statistics
                .push(std::array::from_fn(|lane| total(&in_lane(squares, lane)) / bundle.sizes[lane]));
        }
        if !normal.is_empty() {
            self.statistics.push(std::array::from_fn(|lane| {
                let covariates = (model.modelled..model.columns.len()).map(|c| {
                    bundle.tables.iter().flat_map(|table| table.lane(&table.columns[c], lane)).collect()
                });
                let columns = normal.iter().map(|all| in_lane(all, lane)).chain(covariates);
                let features: Vec<_> = columns.map(|column| Features::of(column, None)).collect();
                dependence(&features, model.modelled, bundle.sizes[lane])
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
        let is_fitted = |lane: &usize| fits.is_fitted(*lane);
        let Some(some) = (0..sets.len).find(is_fitted) else { return Ok(()) };
        let interleaved = if self.scoring == Scoring::Random { bundle.hold(sets) } else { 0 };
        if interleaved != 0 {
            let of = |lane: usize| values(Some(lane).filter(is_fitted).unwrap_or(some));
            self.lockstep(model, bundle, of, seed, control)?;
        }
        for lane in (0..sets.len).filter(is_fitted) {
            if interleaved >> lane & 1 == 1 {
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
            let size =
                if interleaved >> lane & 1 == 1 { bundle.sizes[lane] } else { sets.sorted(lane)?.size };
            out.extend(self.of_totals(model, values(lane), size, sets.moves[lane]));
        }
        Ok(())
    }
}
