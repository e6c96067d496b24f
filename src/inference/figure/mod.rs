//! Figures that follow from a fit's parameters: an expression, a quantile, a probability or a capability.

mod held;

use std::sync::Arc;

pub(super) use self::held::HeldFigure;
use crate::error::{Result, show};
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::family::Side;
use crate::fit::Estimates;
use crate::inference::basis::root_of;
use crate::math::linalg::{Matrix, dot};
use crate::math::simd::{LANES, Lanes};
use crate::model::{Arg, Model, Parameter, Scope, Transform, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

/// The tail beyond a process's natural limit: three sigmas of a normal (ISO 22514).
const NATURAL_TAIL: f64 = 0.001_349_898_031_630_093_3;
/// The step of a figure's differences, in standard errors.
const STEP: f64 = 1e-4;
const WHOLE_LINE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// What may be asked of a distribution of one column.
#[derive(Clone, Copy)]
pub enum Summary {
    Quantile(f64),
    /// Of the values from one limit to another, both included.
    Probability([f64; 2]),
    /// The distance from the median to a limit, over that to the natural limit on the same side.
    Capability(Side, f64),
}

#[derive(Clone)]
pub struct Figure {
    /// From the parameters in its step tier, it gives the figure and 1 less the figure.
    tape: Arc<Tape>,
    constants: Vec<f64>,
    /// The parameters that it reads, in order, and how many its tape takes.
    pub params: Vec<usize>,
    width: usize,
    /// The values that it can have. For an expression they are found once the parameters' own are known.
    pub range: Option<[f64; 2]>,
    /// Whether it moves in whole steps.
    pub(super) is_stepped: bool,
}

/// A figure at eight points side by side.
pub struct Evaluator<'a> {
    figure: &'a Figure,
    machine: Machine,
}

impl Evaluator<'_> {
    pub fn set(&mut self, parameter: usize, values: Lanes) {
        *self.machine.input(Tier::Step, parameter) = values;
    }

    pub fn values(&mut self) -> Lanes {
        let is_run = self.machine.run(Tier::Step, &[], &Control::serial()).is_ok();
        if is_run { *self.machine.output(0) } else { [f64::NAN; LANES] }
    }

    /// The figure on the scale that spreads its range over the whole line.
    pub fn linked(&mut self) -> Lanes {
        let values = self.values();
        match self.figure.link() {
            Transform::Log => values.map(pxfm::f_log),
            Transform::Logit => std::array::from_fn(|l| pxfm::f_log(values[l] / self.machine.output(1)[l])),
            _ => values,
        }
    }

    fn place(&mut self, values: &[f64]) -> &mut Self {
        self.machine.set(Tier::Step, 0, &values[..self.figure.width]);
        self
    }

    pub fn value_at(&mut self, values: &[f64]) -> f64 {
        self.place(values).values()[0]
    }

    pub fn linked_at(&mut self, values: &[f64]) -> f64 {
        self.place(values).linked()[0]
    }
}

impl Summary {
    fn numbers(self, is_discrete: bool) -> [f64; 2] {
        match self {
            Self::Probability([low, high]) if is_discrete => [low.ceil() - 1.0, high.floor()],
            Self::Probability(limits) => limits,
            Self::Quantile(number) | Self::Capability(_, number) => [number, 0.0],
        }
    }

    /// All that its formula depends on, apart from its numbers.
    fn form(self) -> (u8, [bool; 2]) {
        match self {
            Self::Quantile(_) => (0, [false; 2]),
            Self::Probability(limits) => (1, limits.map(f64::is_finite)),
            Self::Capability(side, _) => (2, [side == Side::Lower, false]),
        }
    }

    /// The figure, and 1 less the figure.
    fn formula<'g>(self, scope: &Scope<'g>, model: &Model, numbers: &[Expr<'g>]) -> [Expr<'g>; 2] {
        let root = &model.root.factors()[0];
        let quantile = |p: f64, side| scope.quantile(root, scope.number(p), side);
        let value = match self {
            Self::Quantile(_) => scope.quantile(root, numbers[0], Side::Lower),
            Self::Capability(side, _) => {
                let median = quantile(0.5, Side::Lower);
                (numbers[0] - median) / (quantile(NATURAL_TAIL, side) - median)
            }
            Self::Probability(limits) => {
                let tails = |k: usize| match limits[k].is_finite() {
                    true => [Side::Lower, Side::Upper].map(|side| scope.tail(root, numbers[k], side, false)),
                    false => [k as f64, 1.0 - k as f64].map(|tail| scope.number(tail)),
                };
                let ([below, from], [to, above]) = (tails(0), tails(1));
                return [below.lt(above).select(to - below, from - above).max(0.0), below + above];
            }
        };
        [value, 1.0 - value]
    }
}

impl Figure {
    /// An expression of `width` parameters.
    pub fn expression(arg: &Arg, constants: Vec<f64>, width: usize) -> Self {
        let tape = compiled(&[], ("figure", arg, constants.len(), width), || {
            let graph = Graph::default();
            let inputs = graph.inputs(Tier::Constant, constants.len());
            let value = Scope::bare(&graph, inputs, graph.inputs(Tier::Step, width)).eval(arg);
            Tape::new(&graph, &[value, 1.0 - value], &[])
        });
        let params = arg.params().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        Self { tape, constants, params, width, range: None, is_stepped: false }
    }

    /// A summary of a model of one column at `values`, where its covariates are `given`.
    pub fn summary(model: &Model, values: &[f64], summary: Summary, given: &[f64]) -> Result<Self> {
        let (width, is_discrete) = (model.parameters.len(), model.is_discrete(0));
        if model.modelled != 1 || model.root.leaves().is_empty() || given.len() + 1 != model.columns.len() {
            refuse!(Model, "this figure belongs to a fit of one column, and the model has several");
        }
        if is_discrete && matches!(summary, Summary::Capability(..)) {
            refuse!(Model, "capability is for measurements, and the model is of counts; use probability");
        }
        let tape = compiled(&[model], ("summary", summary.form()), || {
            let graph = Graph::default();
            let constants = graph.inputs(Tier::Constant, model.constants.len());
            let mut scope = Scope::with(&graph, model, constants, graph.inputs(Tier::Step, width));
            scope.columns[0] = graph.number(0.0);
            scope.columns[1..].copy_from_slice(&graph.inputs(Tier::Constant, given.len()));
            let [value, rest] = summary.formula(&scope, model, &graph.inputs(Tier::Constant, 2));
            // An end of the support that moves with the parameters bounds nothing.
            let ends = scope.ends(&model.root.factors()[0]);
            let [low, high] = [0, 1]
                .map(|k| if ends[k].tier() == Tier::Step { graph.number(WHOLE_LINE[k]) } else { ends[k] });
            Tape::new(&graph, &[value, rest, low, high, scope.valid(&model.root)], &[])
        });
        let constants = [&model.constants, given, &summary.numbers(is_discrete)].concat();
        let is_stepped = is_discrete && matches!(summary, Summary::Quantile(_));
        let mut this = Self { tape, constants, params: (0..width).collect(), width, range: None, is_stepped };
        let mut evaluator = this.evaluator(&model.usable(values));
        let value = evaluator.values()[0];
        let [low, high, is_valid] = [2, 3, 4].map(|k| evaluator.machine.output(k)[0]);
        if is_valid != 1.0 || value.is_nan() {
            let given: Vec<_> = given.iter().map(|&value| show(value)).collect();
            refuse!(Model, "the fitted model is not valid where its covariates are [{}]", given.join(", "));
        }
        this.range = Some(match summary {
            Summary::Quantile(_) => [low, high],
            Summary::Probability(_) => [0.0, 1.0],
            Summary::Capability(..) => WHOLE_LINE,
        });
        Ok(this)
    }

    /// With every parameter at `values` until it is set.
    pub fn evaluator(&self, values: &[f64]) -> Evaluator<'_> {
        let mut evaluator = Evaluator { figure: self, machine: Machine::new(&self.tape, &self.constants) };
        evaluator.place(values);
        evaluator
    }

    /// A rough time for one value.
    pub(super) fn nanos(&self) -> f64 {
        self.tape.lane_nanos(Tier::Step, 0)
    }

    /// Its value, as the limit where a parameter is at one.
    pub fn value(&self, parameters: &[Parameter], values: &[f64]) -> f64 {
        const NEAR: [f64; 2] = [1e-100, 1e-200];
        let near = |tiny: f64| {
            let inside = |(own, &value): (&Parameter, &f64)| match own.transform {
                Transform::Log => value.abs().clamp(tiny, 1.0 / tiny).copysign(value),
                _ => value,
            };
            self.evaluator(&Vec::from_iter(parameters.iter().zip(values).map(inside))).values()[0]
        };
        match (self.evaluator(values).values()[0], NEAR.map(near)) {
            (exact, _) if !exact.is_nan() => exact,
            (_, [first, second]) if second.abs() > 1.5 * first.abs() => second * f64::INFINITY,
            (_, [first, second]) if second.abs() < 0.5 * first.abs() => 0.0,
            (_, [_, second]) => second,
        }
    }

    /// Its standard error by the delta method; NaN if a parameter is on a bound, or if it has no slope.
    pub fn error(&self, estimates: &Estimates) -> f64 {
        if self.is_stepped || self.params.iter().any(|&i| estimates.at_bound[i]) {
            return f64::NAN;
        }
        let (root, mut evaluator) = (root_of(estimates, &self.params), self.evaluator(&estimates.values));
        let slopes = self.slopes(&root, &estimates.values, |values| evaluator.value_at(values));
        dot(&slopes, &slopes).sqrt()
    }

    /// `values`, with those that it reads moved by so much of each column of their covariance's `root`.
    pub(super) fn moved(&self, root: &Matrix, values: &[f64], by: &[f64]) -> Vec<f64> {
        let mut values = values.to_vec();
        self.params.iter().enumerate().for_each(|(k, &i)| values[i] += dot(&root[k], by));
        values
    }

    /// The slopes of `f` at `values`, along those columns.
    pub(super) fn slopes(&self, root: &Matrix, values: &[f64], mut f: impl FnMut(&[f64]) -> f64) -> Vec<f64> {
        let slope = |j: usize| {
            let step = |by: f64| Vec::from_iter((0..root.size).map(|k| if k == j { by } else { 0.0 }));
            let [up, down] = [STEP, -STEP].map(|by| f(&self.moved(root, values, &step(by))));
            (up - down) / (2.0 * STEP)
        };
        (0..root.size).map(slope).collect()
    }

    /// The same figure with its range known. An expression keeps a sign, or stays under 1, if it does so
    /// wherever its parameters are thrown.
    pub(super) fn with_range(&self, parameters: &[Parameter], values: &[f64]) -> Self {
        let probe = || {
            let (mut evaluator, mut stream) = (self.evaluator(values), Seed(0).stream(0));
            let [mut least, mut most] = [evaluator.values()[0]; 2];
            for reach in [0.3, 1.0, 3.0, 10.0].repeat(4) {
                for &i in &self.params {
                    let (own, mut draws) = (&parameters[i], [0.0; LANES]);
                    stream.normals(&mut draws);
                    let thrown = |z: f64| match own.transform {
                        Transform::Linear | Transform::Share => {
                            values[i] + (1.0 + values[i].abs()) * pxfm::f_expm1(z.abs()).copysign(z)
                        }
                        Transform::Logit => own.transform.value(0.5, z),
                        _ => values[i].abs().clamp(1e-100, 1e100).copysign(values[i]) * pxfm::f_exp(z),
                    };
                    evaluator.set(i, draws.map(|z| thrown(reach * z).clamp(own.lower, own.upper)));
                }
                evaluator.values().into_iter().for_each(|x| (least, most) = (least.min(x), most.max(x)));
            }
            match least >= 0.0 {
                true if (0.99..=1.0).contains(&most) => [0.0, 1.0],
                true => [0.0, f64::INFINITY],
                false => [f64::NEG_INFINITY, if most <= 0.0 { 0.0 } else { f64::INFINITY }],
            }
        };
        Self { range: Some(self.range.unwrap_or_else(probe)), ..self.clone() }
    }

    pub(super) fn ends(&self) -> [f64; 2] {
        self.range.unwrap_or(WHOLE_LINE)
    }

    fn link(&self) -> Transform {
        match self.ends() {
            [0.0, 1.0] => Transform::Logit,
            [0.0, _] => Transform::Log,
            _ => Transform::Linear,
        }
    }

    /// The value of which [`Evaluator::linked`] gave this.
    pub(super) fn unlinked(&self, linked: f64) -> f64 {
        let (link, [low, high]) = (self.link(), self.ends());
        link.value(if link == Transform::Logit { 0.5 } else { 1.0 }, linked).clamp(low, high)
    }
}
