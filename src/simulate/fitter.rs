//! Fits small data sets eight at a time, one in each lane.
//!
//! A lane that meets anything unusual is handed to the single fit, which knows what to do about it.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::interleaved::{Bundle, Interleaved};
use super::sets::Sets;
use super::tally::Tallies;
use super::toys::hints::named;
use super::{FitSpec, Results, Status};
use crate::data::{Censoring, Layout};
use crate::error::Result;
use crate::expr::{Machine, Tier};
use crate::family::Glimpse;
use crate::fit::{Coordinates, FAR, Goal, Plan, Request, Starter, evenly_shared, representative};
use crate::math::linalg::Matrix;
use crate::math::simd::LANES;
use crate::model::{Constraint, Independent, Leaf, Model, Part, Reason, Transform};
use crate::optimize::{LaneSet, Lockstep};
use crate::parallel::Control;

/// With more parameters, a fit costs enough to be made alone.
const MAX_LANE_PARAMETERS: usize = 40;
/// A component whose scale has moved further, in its logarithm, may have shrunk onto a few rows.
const FAR_IN_MIXTURE: f64 = 2.0;

pub struct Fitter {
    request: Request,
    /// The same from the truth, whose names a searched fit takes.
    hinted: Option<Request>,
    known: Vec<bool>,
    /// Whether the model is one that lanes can fit.
    is_simple: bool,
    is_mixture: bool,
    has_free_shapes: bool,
    starter: Option<(bool, Arc<Starter>, Machine)>,
    objective: Option<(Layout, Machine)>,
    lockstep: Lockstep,
    /// Each lane's parameters at its start.
    starts: Vec<Vec<f64>>,
    /// The sets last fitted.
    pub(super) bundle: Bundle,
    /// The tables that give starts, where the data cannot stand for themselves.
    stand_ins: Interleaved,
    /// For a model of counts whose every step reads the rows.
    tallies: Option<Tallies>,
    /// The independent parts of a wide model, each of which has the lanes to itself.
    parts: Vec<(Independent, FitSpec, Fitter)>,
}

impl Fitter {
    pub(super) fn new(fit_spec: &FitSpec) -> Self {
        let quick = fit_spec.guessing();
        let (model, known, structure) = (&fit_spec.model, quick.known(), quick.structure());
        let (m, is_mixture) =
            (fit_spec.held.iter().filter(|&&held| !held).count(), structure.has(Reason::Mixture));
        let mut has_gaussian = false;
        model.root.walk(&mut |part| {
            has_gaussian |= matches!(part, Part::Gaussian(_))
                && part.args().iter().flat_map(|arg| arg.params()).any(|i| !fit_spec.held[i])
        });
        let (is_curve, is_started) = (structure.has(Reason::Curve), model.has_started_shapes(&quick.start));
        let is_simple = !(fit_spec.sandwich
            || is_started && known.contains(&false)
            || has_gaussian
            || model.constraints.iter().any(Constraint::has_ends)
            || !structure.nonsmooth.is_empty()
            || quick.needs_search()
            || m > MAX_LANE_PARAMETERS);

        let reads_rows = || {
            let layout = Layout { groups: smallvec![smallvec![Censoring::Exact]], width: 1, weighted: false };
            Plan::new(&layout, &fit_spec.held, Goal::Likelihood).tape(model).reads_rows(Tier::Step)
        };
        // A sandwich ties the parts together.
        let parts =
            if fit_spec.sandwich { Vec::new() } else { model.independent_parts().unwrap_or_default() };
        let with_fitter = |part: Independent| {
            let own = fit_spec.of_part(&part);
            let fitter = Self::new(&own);
            (part, own, fitter)
        };
        Self {
            parts: parts.into_iter().map(with_fitter).collect(),
            tallies: (model.columns.len() == 1
                && model.is_discrete(0)
                && m <= MAX_LANE_PARAMETERS
                && reads_rows())
            .then(Tallies::default),
            starts: vec![quick.start.iter().map(|start| start.unwrap_or(f64::NAN)).collect(); LANES],
            has_free_shapes: structure.has(Reason::FreeShape),
            request: fit_spec.request(),
            hinted: fit_spec.hinted_request(),
            known,
            is_simple,
            is_mixture,
            starter: None,
            objective: None,
            lockstep: Lockstep::new(if is_simple { m } else { 0 }, is_curve || is_started, is_curve),
            bundle: Bundle::new(model.columns.len()),
            stand_ins: Interleaved::default(),
        }
    }

    /// Adds the results of `sets` to `out`.
    pub(super) fn fit(
        &mut self,
        coordinates: &Coordinates,
        sets: &Sets,
        out: &mut Results,
        control: &Control,
    ) -> Result<()> {
        if !self.parts.is_empty() && !sets.drop_missing {
            return self.fit_apart(sets, out, control);
        }
        let Some(mut tallies) = self.tallies.take_if(|_| sets.is_plain()) else {
            return self.fit_as_given(coordinates, sets, out, control);
        };
        self.fit_as_given(coordinates, &tallies.of(sets), out, control)?;
        self.tallies = Some(tallies);
        self.bundle.release();
        Ok(())
    }

    fn fit_apart(&mut self, sets: &Sets, out: &mut Results, control: &Control) -> Result<()> {
        let (count, mut own) = (self.known.len(), Results::default());
        let (mut figures, mut status) = (vec![0.0; sets.len * (1 + 2 * count)], vec![Status::Ok; sets.len]);
        for (part, fit_spec, fitter) in &mut self.parts {
            own.clear();
            fitter.fit(&fit_spec.coordinates(), &sets.of_part(part), &mut own, control)?;
            for (whole, own) in figures.chunks_mut(1 + 2 * count).zip(own.figures.chunks(fit_spec.width())) {
                whole[0] += own[0];
                for (k, &i) in part.params.iter().enumerate() {
                    (whole[1 + i], whole[1 + count + i]) = (own[1 + k], own[1 + part.params.len() + k]);
                }
            }
            status
                .iter_mut()
                .zip(&own.status)
                .filter(|(first, _)| **first == Status::Ok)
                .for_each(|(first, own)| *first = *own);
        }
        self.bundle.release();
        out.figures.extend(figures);
        out.status.extend(status);
        Ok(())
    }

    fn fit_as_given(
        &mut self,
        coordinates: &Coordinates,
        sets: &Sets,
        out: &mut Results,
        control: &Control,
    ) -> Result<()> {
        let (first, width) = (out.figures.len(), 1 + 2 * self.known.len());
        out.figures.resize(first + width * sets.len, f64::NAN);
        self.bundle.release();
        let mut lanes = if self.is_simple { self.bundle.hold(sets) } else { 0 };
        if lanes != 0 {
            self.start(sets, control)?;
            lanes = self.maximize_from(coordinates, sets, lanes, control)?;
        }
        for (lane, figures) in out.figures[first..].chunks_mut(width).enumerate() {
            let is_done = lanes >> lane & 1 == 1 && self.finish(sets.model, coordinates, lane, figures);
            out.status.push(if is_done { Status::Ok } else { self.fit_alone(sets, lane, figures, control)? });
        }
        Ok(())
    }

    fn fit_alone(&self, sets: &Sets, lane: usize, figures: &mut [f64], control: &Control) -> Result<Status> {
        figures.fill(f64::NAN);
        let found = sets.problem(lane, &self.request, control).and_then(|problem| {
            let mut solution = problem.solve()?;
            if let Some(hinted) = &self.hinted {
                solution = named(solution, &sets.problem(lane, hinted, control)?)?;
            }
            figures[0] = solution.loglik;
            problem.estimates(&solution)
        });
        control.check()?;
        match found {
            Ok(estimates) => {
                let (values, errors) = figures[1..].split_at_mut(self.known.len());
                values.copy_from_slice(&estimates.values);
                errors.iter_mut().enumerate().for_each(|(i, error)| *error = estimates.error(i));
                Ok(Status::Ok)
            }
            Err(error) => Status::of(error),
        }
    }

    /// Sets the unknown parameters of each lane.
    fn start(&mut self, sets: &Sets, control: &Control) -> Result<()> {
        if !self.known.contains(&false) {
            return Ok(());
        }
        let (model, is_weighted) = (sets.model, self.is_mixture || !self.bundle.is_plain);
        self.starter.take_if(|(known, ..)| *known != is_weighted);
        let (_, starter, machine) = self.starter.get_or_insert_with(|| {
            let starter = Starter::new(model, &self.known, is_weighted);
            let mut machine = Machine::new(&starter.tape, &model.constants);
            machine.set(Tier::Data, 0, &self.starts[0]);
            (is_weighted, starter, machine)
        });
        if is_weighted {
            let tables = self.bundle.sorted(sets).map(|data| match representative(model, data, true) {
                table if self.is_mixture => Cow::Owned(evenly_shared(model, &table)),
                table => table,
            });
            for (lane, table) in tables.iter().enumerate().filter(|_| starter.needs_quartiles()) {
                starter.inputs(&self.starts[lane], &table.columns, |i, x| {
                    machine.input(Tier::Data, i)[lane] = x
                });
            }
            self.stand_ins.interleave_tables(tables.each_ref().map(|table| Some(&**table)));
        } else if starter.needs_quartiles() {
            for (lane, &source) in self.bundle.sources.iter().enumerate() {
                let columns: SmallVec<[_; 4]> =
                    (0..model.columns.len()).map(|c| sets.values(c, source)).collect();
                starter.inputs(&self.starts[lane], &columns, |i, x| machine.input(Tier::Data, i)[lane] = x);
            }
        }
        let table = if is_weighted { &self.stand_ins } else { &self.bundle.tables[0] };
        machine.run(Tier::Data, &[table.rows()], control)?;
        self.starts
            .iter_mut()
            .enumerate()
            .for_each(|(lane, start)| starter.read(model, machine, lane, start));
        Ok(())
    }

    /// Runs Newton's method in `lanes`, and gives those that converged.
    fn maximize_from(
        &mut self,
        coordinates: &Coordinates,
        sets: &Sets,
        mut lanes: LaneSet,
        control: &Control,
    ) -> Result<LaneSet> {
        let (model, layout, count) = (sets.model, &self.bundle.layout, self.known.len());
        self.objective.take_if(|(known, _)| known != layout);
        let (_, machine) = self.objective.get_or_insert_with(|| {
            let tape = Plan::new(layout, &self.request.held, Goal::Likelihood).tape(model);
            (layout.clone(), Machine::new(&tape, &model.constants))
        });
        for i in 0..count {
            *machine.input(Tier::Step, i) = std::array::from_fn(|lane| self.starts[lane][i]);
        }
        for k in 0..sets.moves[0].len() {
            *machine.input(Tier::Data, 1 + k) = self.bundle.sources.map(|source| sets.moves[source][k]);
        }
        for (lane, start) in self.starts.iter().enumerate() {
            self.lockstep.place(lane, |x, bounds| coordinates.begin(start, x, bounds));
            let can_start =
                coordinates.free.iter().all(|&i| model.parameters[i].transform.can_start(start[i]));
            lanes &= !(LaneSet::from(!can_start) << lane);
        }
        self.lockstep.begin(lanes, self.bundle.sizes);
        let tables = self.bundle.rows();
        machine.run(Tier::Data, &tables, control)?;
        while let Some(trial) = self.lockstep.trial() {
            trial.iter().enumerate().for_each(|(k, x)| *machine.input(Tier::Step, count + k) = *x);
            machine.run(Tier::Step, &tables, control)?;
            self.lockstep.tell(|k| machine.output(k));
        }
        Ok(self.lockstep.finish())
    }

    /// Writes a converged lane's figures, unless the single fit should take a closer look.
    fn finish(&self, model: &Model, coordinates: &Coordinates, lane: usize, figures: &mut [f64]) -> bool {
        let (found, m) = (&self.lockstep, coordinates.len());
        let (loglik, rest) = figures.split_at_mut(1);
        let (values, errors) = rest.split_at_mut(self.known.len());
        // The errors' places hold the coordinates meanwhile.
        let x = &mut errors[..m];

        let far = if self.is_mixture { FAR_IN_MIXTURE } else { FAR };
        for (k, x) in x.iter_mut().enumerate() {
            *x = found.x[k][lane];
            if x.abs() >= far && coordinates.parameter(k).transform.is_relative() {
                return false;
            }
        }
        values.iter_mut().zip(&self.starts[lane]).for_each(|(value, start)| *value = *start);
        coordinates.advance(values, x);
        x.fill(f64::NAN);
        // Data that the model fits exactly give a density as high as the spacing of floats allows.
        let spacing = self.bundle.magnitude(model.modelled, lane) * 1e-11;
        let covariance = |i: usize, j: usize| found.covariance[i * m + j][lane];
        let coupled = coordinates
            .is_coupled()
            .then(|| coordinates.jacobian(values).around(&Matrix::from_fn(m, covariance)));
        for (k, &i) in coordinates.free.iter().enumerate() {
            let parameter = &model.parameters[i];
            if parameter.transform == Transform::Log && (values[i] < spacing || values[i] > 1e13) {
                return false;
            }
            let error = match &coupled {
                Some(all) => all[(k, k)].sqrt(),
                None => covariance(k, k).sqrt() * parameter.transform.slope(values[i]).abs(),
            };
            errors[i] = if parameter.is_on_bound(values[i], error) { f64::NAN } else { error };
        }
        loglik[0] = -found.value[lane];
        let has_other_starts = |(leaf, _): (&Leaf, usize)| {
            let column = Glimpse {
                rows: self.bundle.len(lane),
                every: &|step| self.bundle.every(lane, leaf.column, step),
            };
            !leaf.family.other_starts(column, &model.arguments(leaf, values)).is_empty()
        };
        !(self.has_free_shapes && model.searched_params(&self.known).any(has_other_starts))
    }
}
