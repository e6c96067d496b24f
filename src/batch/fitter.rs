//! Fits small data sets eight at a time, one in each lane.
//!
//! A lane takes the steps that a single fit would. One that meets anything unusual is handed to the
//! single fit, which knows what to do about it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::expr::{Machine, Rows, Tier};
use crate::fit::{Coordinates, FAR, Goal, Plan, Problem, Request, Starter, representative};
use crate::math::linalg::Matrix;
use crate::math::simd::LANES;
use crate::model::{Chart, Dataset, Group, Layout, Model, Part};
use crate::optimize::{Newton, Outcome, Quadratic, WELL_CONDITIONED};
use crate::parallel::Control;

/// Beyond this many rows, a data set fills the lanes well enough on its own.
const MAX_ROWS: usize = 2048;

/// A fit's status is an index into these: `Cause`'s names follow "ok" in order.
pub const STATUSES: [&str; 8] = [
    "ok",
    "unbounded",
    "collapsed",
    "separation",
    "not identified",
    "no convergence",
    "bad data",
    "invalid model",
];

/// How each data set of a batch is fitted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub model: Arc<Model>,
    pub start: Vec<Option<f64>>,
    pub held: Vec<bool>,
    pub sandwich: bool,
}

/// For each fit: its log-likelihood, values and errors, in `figures`, and its status. A failed fit has
/// NaN for all but the highest log-likelihood reached.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub figures: Vec<f64>,
    pub status: Vec<u8>,
}

/// A data set, with the moves of its constraints.
pub(super) type Set<'a> = (Result<Dataset<'a>>, &'a [f64]);

impl Recipe {
    pub fn new(model: Arc<Model>, start: &[(String, f64)], sandwich: bool) -> Result<Self> {
        let Request { start, held, .. } = Request::new(&model, start)?;
        Ok(Self { model, start, held, sandwich })
    }

    fn known(&self) -> Vec<bool> {
        self.start
            .iter()
            .zip(&self.model.parameters)
            .zip(&self.held)
            .map(|((start, p), &held)| held || start.is_some_and(|x| p.chart.can_start(x)))
            .collect()
    }

    /// Whether starts would have to be searched for.
    pub fn needs_search(&self) -> bool {
        let known = self.known();
        self.model.component_params().into_iter().any(|i| !known[i])
            || !Starter::new(&self.model, &known, false).loose.is_empty()
            || !self.model.rugged_locations(&known).is_empty()
            || self.model.is_nonlinear() && known.contains(&false)
    }

    /// The figures of one fit.
    pub fn width(&self) -> usize {
        1 + 2 * self.start.len()
    }

    /// A rough time for one fit.
    pub(super) fn nanos(&self, rows: usize) -> f64 {
        (500.0 + 10.0 * (rows * self.start.len()) as f64) * if self.needs_search() { 200.0 } else { 1.0 }
    }
}

/// Eight tables, interleaved.
#[derive(Default)]
struct Woven {
    columns: Vec<Vec<f64>>,
    counts: [usize; LANES],
}

impl Woven {
    fn weave(&mut self, groups: [Option<&Group>; LANES]) {
        self.counts = groups.map(|group| group.map_or(0, |group| group.len));
        let depth = self.counts.into_iter().max().unwrap_or(0);
        self.columns
            .resize(groups.iter().flatten().map(|group| group.columns.len()).max().unwrap_or(0), Vec::new());
        for (c, woven) in self.columns.iter_mut().enumerate() {
            let lanes = groups
                .map(|group| group.and_then(|group| group.columns.get(c)).map_or(&[][..], |column| column));
            // Rows past a lane's end are ignored, but an ordinary value there keeps kernels on their fast paths.
            let Some(&filler) = lanes.iter().find_map(|lane| lane.first()) else { continue };
            woven.resize(LANES * depth, 0.0);
            let (woven, shallowest) =
                (woven.as_chunks_mut::<LANES>().0, lanes.iter().map(|lane| lane.len()).min().unwrap_or(0));
            let whole = lanes.map(|lane| &lane[..shallowest]);
            for (row, vector) in woven[..shallowest].iter_mut().enumerate() {
                *vector = std::array::from_fn(|l| whole[l][row]);
            }
            for (row, vector) in woven.iter_mut().enumerate().skip(shallowest) {
                *vector = lanes.map(|lane| lane.get(row).copied().unwrap_or(filler));
            }
        }
    }

    fn rows(&self) -> Rows<'_> {
        Rows::side_by_side(self.columns.iter().map(|column| &column[..]), self.counts)
    }
}

pub struct Fitter {
    request: Request,
    known: Vec<bool>,
    /// Whether the model is one that lanes can fit.
    is_simple: bool,
    is_mixture: bool,
    starter: Option<(bool, Arc<Starter>, Machine)>,
    objective: Option<(Layout, Machine)>,
    newtons: Vec<Newton>,
    /// Each lane's parameters: first its start, and at the end its estimates.
    values: Vec<Vec<f64>>,
    tables: Vec<Woven>,
    found: Quadratic,
    covariance: Vec<f64>,
}

impl Fitter {
    pub(super) fn new(recipe: &Recipe) -> Self {
        let (model, known) = (&recipe.model, recipe.known());
        let request = Request {
            start: recipe.start.clone(),
            held: recipe.held.clone(),
            method: None,
            goal: Goal::Likelihood,
            needs_scores: recipe.sandwich,
        };
        let (m, is_mixture) =
            (recipe.held.iter().filter(|&&held| !held).count(), !model.root.mixtures().is_empty());
        let mut has_gaussian = false;
        model.root.walk(&mut |part| {
            has_gaussian |= matches!(part, Part::Gaussian(_))
                && part.args().iter().flat_map(|arg| arg.params()).any(|i| !recipe.held[i])
        });
        let is_simple = !(recipe.sandwich
            || has_gaussian
            || model.is_irregular(&recipe.held)
            || recipe.needs_search()
            || m > 40);
        let (m, values) = (if is_simple { m } else { 0 }, vec![vec![0.0; known.len()]; LANES]);
        let mut newton = Newton::new(m);
        newton.is_cautious = model.is_nonlinear();
        let (newtons, found, covariance) = (vec![newton; LANES], Quadratic::new(m), vec![0.0; m * m]);
        Self {
            request,
            known,
            is_simple,
            is_mixture,
            starter: None,
            objective: None,
            newtons,
            values,
            tables: Vec::new(),
            found,
            covariance,
        }
    }

    /// Fits up to eight data sets, and adds their results to `out`.
    pub(super) fn fit(
        &mut self,
        model: &Model,
        sets: &[Set],
        out: &mut Results,
        control: &Control,
    ) -> Result<()> {
        let (first, width) = (out.figures.len(), 1 + 2 * self.known.len());
        out.figures.resize(first + width * sets.len(), f64::NAN);
        let figures = &mut out.figures[first..];
        let is_small = |set: &Set| set.0.as_ref().is_ok_and(|data| (1..=MAX_ROWS).contains(&data.len()));
        let mut is_done = [false; LANES];
        if let Some(some) = sets.iter().find(|set| is_small(set)).filter(|_| self.is_simple) {
            // A lane with no data set of its own repeats another.
            let lanes: [&Set; LANES] =
                std::array::from_fn(|l| sets.get(l).filter(|set| is_small(set)).unwrap_or(some));
            let data = lanes.map(|set| set.0.as_ref().expect("it is small"));
            let coordinates = Coordinates::new(model, &self.request.held);
            let converged = self.climb(model, &coordinates, data, lanes.map(|set| set.1), control)?;
            for (l, figures) in
                figures.chunks_mut(width).enumerate().filter(|(l, _)| converged[*l] && is_small(&sets[*l]))
            {
                is_done[l] = self.finish(model, &coordinates, l, data[l], figures);
            }
        }
        for ((set, figures), is_done) in sets.iter().zip(figures.chunks_mut(width)).zip(is_done) {
            out.status.push(if is_done { 0 } else { self.fit_alone(model, set, figures, control)? });
        }
        Ok(())
    }

    fn fit_alone(
        &self,
        model: &Model,
        (data, moves): &Set,
        figures: &mut [f64],
        control: &Control,
    ) -> Result<u8> {
        figures.fill(f64::NAN);
        let found = data.as_ref().map_err(Clone::clone).and_then(|data| {
            let problem = Problem {
                setting: [&[0.0], *moves].concat(),
                ..Problem::new(model, data, &self.request, control)
            };
            let solution = problem.maximize()?;
            figures[0] = solution.loglik;
            problem.estimates(&solution)
        });
        control.check()?;
        match found {
            Ok(estimates) => {
                let (values, errors) = figures[1..].split_at_mut(self.known.len());
                values.copy_from_slice(&estimates.values);
                errors.iter_mut().enumerate().for_each(|(i, error)| *error = estimates.error(i));
                Ok(0)
            }
            Err(Error::Fit(cause, _)) => Ok(1 + cause as u8),
            Err(Error::Data(_)) => Ok(6),
            Err(Error::Model(_)) => Ok(7),
            Err(error) => Err(error),
        }
    }

    /// Sets each lane's start. Leaves the first table woven if the data stand for themselves.
    fn start(&mut self, model: &Model, data: [&Dataset; LANES], control: &Control) -> Result<bool> {
        for values in &mut self.values {
            values
                .iter_mut()
                .zip(&self.request.start)
                .for_each(|(value, start)| *value = start.unwrap_or(f64::NAN));
        }
        if !self.known.contains(&false) {
            return Ok(false);
        }
        let is_weighted = self.is_mixture || !data.iter().all(|data| data.layout.is_plain());
        let tables = data.map(|data| representative(model, data, is_weighted));
        let tables = if self.is_mixture {
            tables.map(|table| std::borrow::Cow::Owned(crate::fit::evenly_shared(model, &table)))
        } else {
            tables
        };
        self.starter.take_if(|(known, ..)| *known != is_weighted);
        let (_, starter, machine) = self.starter.get_or_insert_with(|| {
            let starter = Starter::new(model, &self.known, is_weighted);
            (is_weighted, starter.clone(), Machine::new(&starter.tape, &model.constants))
        });
        for (l, table) in tables.iter().enumerate() {
            starter
                .inputs(&self.values[l], &table.columns, |i, value| machine.input(Tier::Data, i)[l] = value);
        }
        self.tables[0].weave(tables.each_ref().map(|table| Some(&**table)));
        machine.run(Tier::Data, &[self.tables[0].rows()], control)?;
        (0..LANES).for_each(|l| starter.read(model, machine, l, &mut self.values[l]));
        Ok(!is_weighted)
    }

    /// Runs Newton's method in each lane, and tells which converged.
    fn climb(
        &mut self,
        model: &Model,
        coordinates: &Coordinates,
        data: [&Dataset; LANES],
        moves: [&[f64]; LANES],
        control: &Control,
    ) -> Result<[bool; LANES]> {
        let mut layout = data[0].layout.clone();
        for kinds in data[1..]
            .iter()
            .filter(|other| other.layout != data[0].layout)
            .flat_map(|other| &other.layout.groups)
        {
            if let Err(at) = layout.groups.binary_search(kinds) {
                layout.groups.insert(at, kinds.clone());
            }
        }
        self.tables.resize_with(layout.groups.len(), Woven::default);
        if !self.start(model, data, control)? {
            for (table, kinds) in self.tables.iter_mut().zip(&layout.groups) {
                table.weave(
                    data.map(|data| data.layout.groups.binary_search(kinds).ok().map(|at| &data.groups[at])),
                );
            }
        }
        self.objective.take_if(|(known, _)| *known != layout);
        let (_, machine) = self.objective.get_or_insert_with(|| {
            (
                layout.clone(),
                Machine::new(
                    &Plan::new(&layout, &self.request.held, Goal::Likelihood).tape(model),
                    &model.constants,
                ),
            )
        });
        let (count, mut outcomes) = (self.known.len(), [None; LANES]);
        for (l, (newton, values)) in self.newtons.iter_mut().zip(&self.values).enumerate() {
            moves[l].iter().enumerate().for_each(|(k, &by)| machine.input(Tier::Data, 1 + k)[l] = by);
            values.iter().enumerate().for_each(|(i, &value)| machine.input(Tier::Step, i)[l] = value);
            coordinates.begin(values, &mut newton.trial, &mut newton.bounds);
            newton.begin(data[l].size, 40);
            if coordinates.free.iter().any(|&i| !model.parameters[i].chart.can_start(values[i])) {
                outcomes[l] = Some(Outcome::Invalid);
            }
        }
        let tables: smallvec::SmallVec<[Rows; 2]> = self.tables.iter().map(Woven::rows).collect();
        machine.run(Tier::Data, &tables, control)?;
        while outcomes.contains(&None) {
            for k in 0..coordinates.len() {
                *machine.input(Tier::Step, count + k) = std::array::from_fn(|l| self.newtons[l].trial[k]);
            }
            machine.run(Tier::Step, &tables, control)?;
            for (l, outcome) in outcomes.iter_mut().enumerate().filter(|(_, outcome)| outcome.is_none()) {
                self.found.all.iter_mut().enumerate().for_each(|(k, value)| *value = machine.output(k)[l]);
                *outcome = self.newtons[l].tell(&self.found.all);
            }
        }
        Ok(outcomes.map(|outcome| outcome == Some(Outcome::Converged)))
    }

    /// Writes a converged lane's figures, unless the single fit should take a closer look.
    fn finish(
        &mut self,
        model: &Model,
        coordinates: &Coordinates,
        l: usize,
        data: &Dataset,
        figures: &mut [f64],
    ) -> bool {
        let (newton, values, m) = (&mut self.newtons[l], &mut self.values[l], coordinates.len());
        // A component that has moved far from where it began may have shrunk onto a few rows.
        let far = if self.is_mixture { 2.0 } else { FAR };
        let has_strayed =
            (0..m).any(|k| coordinates.parameter(k).chart.is_relative() && newton.x[k].abs() >= far);
        if has_strayed || newton.covariance(&mut self.covariance) <= WELL_CONDITIONED {
            return false;
        }
        coordinates.advance(values, &newton.x);
        // Data that the model fits exactly give a density as high as the spacing of floats allows.
        let spacing = |c: usize| data.groups[0].columns[c].first().map_or(0.0, |x| 1e-11 * x.abs());
        let is_tiny = |&i: &usize| {
            model.parameters[i].chart == Chart::Log
                && (0..model.modelled).any(|c| values[i] < spacing(c) || values[i] > 1e13)
        };
        if coordinates.free.iter().any(is_tiny) {
            return false;
        }
        let (estimates, errors) = figures[1..].split_at_mut(values.len());
        estimates.copy_from_slice(values);
        let coupled = coordinates.is_coupled().then(|| {
            coordinates.jacobian(values).around(&Matrix::from_fn(m, |i, j| self.covariance[i * m + j]))
        });
        for (k, &i) in coordinates.free.iter().enumerate() {
            let parameter = &model.parameters[i];
            let error = coupled.as_ref().map_or_else(
                || self.covariance[k * m + k].sqrt() * parameter.chart.slope(values[i]).abs(),
                |all| all[(k, k)].sqrt(),
            );
            errors[i] = if parameter.is_on_bound(values[i], error) { f64::NAN } else { error };
        }
        figures[0] = -newton.at.value();
        true
    }
}
