//! The inputs of a fit, which every stage reads and none changes.

use std::sync::Arc;

use super::anchored::far_amplitudes;
use super::estimates::{Estimates, estimates_at};
use super::maximize::{maximize, solve};
use super::search::{renamed, report};
use super::{Likelihood, Plan, Request, Solution, Work};
use crate::data::{Censoring, Dataset, Table};
use crate::error::Result;
use crate::math::moments;
use crate::model::{Leaf, Model, Purpose};
use crate::parallel::Control;

#[derive(Clone)]
pub struct Problem<'a> {
    pub model: &'a Model,
    pub data: &'a Dataset<'a>,
    pub request: &'a Request,
    /// The data tier's inputs, as [`Plan`] lists them; missing ones are 0.
    pub setting: Vec<f64>,
    pub control: &'a Control<'a>,
    /// Undoes the scale of event weights, so that a change of 1/2 is one sigma as the tolerances assume.
    pub gain: f64,
    /// Whether steps keep to the valley that they start in.
    pub is_cautious: bool,
    /// Shared with the problems that are made from this one.
    pub work: Arc<Work>,
}

/// What other folders may ask.
impl<'a> Problem<'a> {
    pub fn new(
        model: &'a Model,
        data: &'a Dataset<'a>,
        request: &'a Request,
        control: &'a Control<'a>,
    ) -> Self {
        let gain = if data.layout.weighted && !data.is_empty() {
            let variances = data.groups.iter().flat_map(|table| table.variances.iter());
            data.weights().map(f64::abs).sum::<f64>() / variances.map(|variance| variance.abs()).sum::<f64>()
        } else {
            1.0
        };
        let is_cautious = model.is_nonlinear() || model.has_started_shapes(&request.start);
        Self { model, data, request, setting: Vec::new(), control, gain, is_cautious, work: Arc::default() }
    }

    /// The objective at `values`.
    pub fn value(&self, values: &[f64]) -> Result<f64> {
        let plan = self.plan(&vec![true; values.len()]).careful();
        self.likelihood(plan).at(values)
    }

    /// The highest maximum that the searches find. It gives an error for bad data or a bad model, and a
    /// `failure` where there is no maximum.
    pub fn maximize(&self) -> Result<Solution> {
        maximize(self)
    }

    /// The same for a whole fit, as against a refit: it also leaves inflections, and starts that lead nowhere.
    pub fn solve(&self) -> Result<Solution> {
        solve(self)
    }

    /// The values and their covariance, or the solution's failure.
    pub fn estimates(&self, solution: &Solution) -> Result<Estimates> {
        estimates_at(self, solution)
    }

    /// The same, with the other maxima that the search met.
    pub fn report(&self, solution: &Solution) -> Result<Estimates> {
        report(self, solution)
    }

    /// The same maximum, with alike components under the names whose starts lie nearest.
    pub fn renamed(&self, solution: Solution) -> Result<Solution> {
        renamed(self, solution)
    }

    /// The free parameters that are amplitudes at a far origin.
    pub fn far_amplitudes(&self) -> Result<Vec<usize>> {
        far_amplitudes(self)
    }
}

/// What the stages read.
impl<'a> Problem<'a> {
    pub(super) fn likelihood(&self, plan: Plan) -> Likelihood<'_> {
        let mut likelihood = Likelihood::new(self.model, plan, self.data, &self.setting, self.control);
        (likelihood.gain, likelihood.is_rugged, likelihood.work) =
            (self.gain, self.is_cautious, Some(&*self.work));
        likelihood
    }

    pub(super) fn plan(&self, held: &[bool]) -> Plan {
        Plan::new(&self.data.layout, held, self.request.goal)
    }

    /// The rows that each one stands for, if they are thinned.
    pub(super) fn row_factor(&self) -> f64 {
        1.0 + self.setting.first().unwrap_or(&0.0)
    }

    /// About `rows` evenly spaced rows, and the setting that makes them count for all; or `None` if
    /// that would save little.
    pub(super) fn thinned(&self, rows: usize) -> Option<(Dataset<'static>, Vec<f64>)> {
        self.thinned_by(rows, Table::thinned)
    }

    /// The same, where `thin` takes one row in so many from a table.
    pub(super) fn thinned_by(
        &self,
        rows: usize,
        thin: impl Fn(&Table<'a>, usize) -> Table<'static>,
    ) -> Option<(Dataset<'static>, Vec<f64>)> {
        // An odd step is less likely to fall in with a pattern in the rows.
        let step = (self.data.len() / rows) | 1;
        if step < 3 || self.data.groups.iter().any(|group| group.weights.last().is_some_and(|&w| w < 0.0)) {
            return None;
        }
        let groups = self.data.groups.iter().map(|group| thin(group, step)).collect();
        let data = Dataset { layout: self.data.layout.clone(), groups, size: self.data.size };
        let mut setting = self.setting.clone();
        setting.resize(setting.len().max(1), 0.0);
        setting[0] = (setting[0] + 1.0) * self.data.len() as f64 / data.len() as f64 - 1.0;
        Some((data, setting))
    }

    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = f64> {
        self.data.having(column).flat_map(move |group| group.columns[column].iter().copied())
    }

    pub(super) fn extremes(&self, column: usize) -> Result<[f64; 2]> {
        self.extremes_of(column, |_| true)
    }

    pub(super) fn extremes_of(&self, column: usize, counts: fn(Censoring) -> bool) -> Result<[f64; 2]> {
        let join = |[a, b]: [f64; 2], [c, d]: [f64; 2]| [a.min(c), b.max(d)];
        let tables = self.data.groups.iter().zip(&self.data.layout.groups);
        let mut tables = tables.filter(|(_, kinds)| counts(kinds[column]));
        tables.try_fold([f64::INFINITY, f64::NEG_INFINITY], |ends, (group, _)| {
            Ok(join(ends, self.control.summarise(&group.columns[column], moments::extremes, join)?))
        })
    }

    /// Every `step`th value of a column, table by table.
    pub(super) fn every(&self, column: usize, step: usize) -> Vec<f64> {
        self.data
            .having(column)
            .flat_map(|group| group.columns[column].iter().step_by(step))
            .copied()
            .collect()
    }

    /// The same, in order.
    pub(super) fn sorted(&self, column: usize, step: usize) -> Vec<f64> {
        let mut x = self.every(column, step);
        x.sort_by(f64::total_cmp);
        x
    }

    pub(super) fn is_constant(&self, column: usize) -> bool {
        let mut values = self.data.having(column).flat_map(|group| group.columns[column].iter());
        values.next().is_some_and(|first| values.all(|x| x == first))
    }

    /// How many of a column's tails a window or a histogram's edges cut off.
    pub(super) fn cuts(&self, leaf: &Leaf) -> usize {
        let edges = self.data.outer_edges(self.model, leaf.column);
        (0..2).filter(|&side| leaf.truncation[side].is_some() || edges[side].is_finite()).count()
    }

    pub(super) fn has_truncation(&self) -> bool {
        self.model.root.leaves().iter().any(|leaf| self.cuts(leaf) > 0)
            || self.model.root.mixtures().iter().any(|mixture| mixture.is_selected())
    }

    pub(super) fn shared(&self) -> Shared<'_> {
        Shared {
            model: self.model,
            data: self.data,
            request: self.request,
            setting: &self.setting,
            gain: self.gain,
            is_cautious: self.is_cautious,
            work: self.work.clone(),
        }
    }
}

/// A problem without its control, which lets threads share it.
pub(super) struct Shared<'a> {
    model: &'a Model,
    data: &'a Dataset<'a>,
    request: &'a Request,
    setting: &'a [f64],
    gain: f64,
    is_cautious: bool,
    work: Arc<Work>,
}

impl<'a> Shared<'a> {
    pub fn on(&self, control: &'a Control<'a>) -> Problem<'a> {
        Problem {
            model: self.model,
            data: self.data,
            request: self.request,
            setting: self.setting.into(),
            control,
            gain: self.gain,
            is_cautious: self.is_cautious,
            work: self.work.clone(),
        }
    }
}

impl Plan {
    pub(super) fn careful(self) -> Self {
        Self { purpose: Purpose::Careful, ..self }
    }
}
