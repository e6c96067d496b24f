//! The likelihoods of eight toys side by side, for a caller that maximises them in its own way.

use std::sync::Arc;

use super::draw::Drawer;
use super::spec::Origin;
use crate::data::Layout;
use crate::error::Result;
use crate::expr::{Machine, Tier};
use crate::fit::{Goal, Plan};
use crate::math::simd::{LANES, Lanes};
use crate::model::{Model, Parameter};
use crate::optimize::{Bounds, LaneSet};
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::ToySpec;
use crate::simulate::interleaved::Bundle;

/// The width to which a density's corner is rounded, in units of its scale.
const SMOOTHING: f64 = 0.03;

pub trait ToyLikelihood {
    /// Draws the eight toys of a batch, and gives the lanes whose toys it can evaluate.
    fn draw(&mut self, seed: Seed, batch: usize, control: &Control) -> Result<LaneSet>;

    /// Writes -log L and its derivatives in the coordinates `x`, laid out as in a `Quadratic`.
    fn evaluate(&mut self, x: &[Lanes], out: &mut [Lanes], control: &Control) -> Result<()>;
}

/// Gives each thread a [`ToyLikelihood`] of its own.
pub trait ToySource: Sync {
    fn open(&self) -> Box<dyn ToyLikelihood + '_>;
}

/// A parameter that the toys' fits move. Its coordinate has its origin at the truth.
pub struct Moved {
    /// Its place among the fit's parameters.
    pub index: usize,
    pub parameter: Parameter,
    pub truth: f64,
}

impl Moved {
    pub fn start(&self) -> f64 {
        self.bounds().clamp(self.parameter.transform.coordinate(self.truth, self.truth))
    }

    pub fn bounds(&self) -> Bounds {
        self.parameter.bounds(self.truth)
    }
}

/// Toys of one truth, under a model that contains it.
pub struct Simulation<'a> {
    pub source: Box<dyn ToySource + 'a>,
    pub moved: Vec<Moved>,
    /// A rough time for one evaluation of one toy.
    pub nanos: f64,
    /// Whether a fit may end at a parameter's limit, as a rate does at 0 when nothing is counted.
    pub has_limits: bool,
}

struct ModelToys {
    design: ToySpec,
    model: Arc<Model>,
    origins: Vec<Origin>,
    truth: Vec<f64>,
    held: Vec<bool>,
}

impl Simulation<'_> {
    /// `truth` holds the values at which `model` is the one that `design` draws from.
    pub fn of_model(
        design: ToySpec,
        model: Arc<Model>,
        truth: &[f64],
        layout: &Layout,
        rows: usize,
    ) -> Result<Self> {
        // A parameter at a limit has no slope that could move it.
        let is_at_limit = |(parameter, &value): (&Parameter, &f64)| {
            parameter.transform.is_relative() && !parameter.transform.can_start(value)
        };
        let held: Vec<bool> = model.parameters.iter().zip(truth).map(is_at_limit).collect();
        let truth = model.usable(truth);
        let moved: Vec<_> = (0..held.len())
            .filter(|&i| !held[i])
            .map(|index| Moved { index, parameter: model.parameters[index].clone(), truth: truth[index] })
            .collect();
        let has_limits = moved.len() == 1 || (0..model.modelled).all(|c| model.is_discrete(c));
        let toys = ModelToys { origins: design.origins(&model)?, design, model, truth, held };
        let nanos = toys.plan(layout).tape(&toys.model).lane_nanos(Tier::Step, rows);
        Ok(Self { source: Box::new(toys), moved, nanos, has_limits })
    }
}

impl ModelToys {
    fn plan(&self, layout: &Layout) -> Plan {
        let rounded = !self.model.corner_params().is_empty();
        Plan { rounded, ..Plan::new(layout, &self.held, Goal::Likelihood) }
    }
}

impl ToySource for ModelToys {
    fn open(&self) -> Box<dyn ToyLikelihood + '_> {
        let bundle = Bundle::new(self.model.columns.len());
        Box::new(Drawn { of: self, drawer: self.design.drawer(), bundle, objective: None })
    }
}

struct Drawn<'a> {
    of: &'a ModelToys,
    drawer: Drawer,
    bundle: Bundle,
    objective: Option<(Layout, Machine)>,
}

impl ToyLikelihood for Drawn<'_> {
    fn draw(&mut self, seed: Seed, batch: usize, control: &Control) -> Result<LaneSet> {
        let ModelToys { design, model, origins, truth, held } = self.of;
        design.draw(&mut self.drawer, seed, batch * LANES, control)?;
        let sets = design.sets(&self.drawer.toys, model, origins);
        self.bundle.release();
        let lanes = self.bundle.hold(&sets);
        if lanes == 0 {
            return Ok(0);
        }
        let layout = &self.bundle.layout;
        self.objective.take_if(|(known, _)| known != layout);
        let (_, machine) = self.objective.get_or_insert_with(|| {
            let mut machine = Machine::new(&self.of.plan(layout).tape(model), &model.constants);
            machine.set(Tier::Step, 0, truth);
            machine.set(Tier::Step, held.len() + held.iter().filter(|&&is| !is).count(), &[SMOOTHING, 0.0]);
            (layout.clone(), machine)
        });
        for k in 0..sets.moves[0].len() {
            *machine.input(Tier::Data, 1 + k) = self.bundle.sources.map(|source| sets.moves[source][k]);
        }
        machine.run(Tier::Data, &self.bundle.rows(), control)?;
        Ok(lanes)
    }

    fn evaluate(&mut self, x: &[Lanes], out: &mut [Lanes], control: &Control) -> Result<()> {
        let (_, machine) = self.objective.as_mut().expect("toys were drawn");
        x.iter().enumerate().for_each(|(k, x)| *machine.input(Tier::Step, self.of.truth.len() + k) = *x);
        machine.run(Tier::Step, &self.bundle.rows(), control)?;
        out.iter_mut().enumerate().for_each(|(k, out)| *out = *machine.output(k));
        Ok(())
    }
}
