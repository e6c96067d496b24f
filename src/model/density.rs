//! A user's shape as a family: normalised, integrated and inverted numerically.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use smallvec::smallvec;

use super::Arg;
use super::invert::halfway;
use super::quadrature::Integral;
use super::scope::evaluate;
use super::structure::Step;
use crate::error::Result;
use crate::expr::{Call, Derivatives, Differentiator, Expr, Graph, Machine, Primitive, Rows, Tape, Tier};
use crate::family::{Argument, Family, Sample, Side};
use crate::math::simd::LANES;
use crate::parallel::Control;
use crate::refuse;

/// Below this share, a tail is integrated afresh to keep its relative accuracy.
const FAR: f64 = 1e-5;
const MAX_PARAMS: usize = 100;

/// Its arguments are the ends of the support, then the shape's constants, parameters and columns.
pub struct Density {
    shape: Arc<Shape>,
    is_finite: [bool; 2],
    /// Whether its logarithm is a curve in the parameters.
    pub(super) is_curved: bool,
    /// By `Task`, so that equal calls merge.
    solvers: [OnceLock<Arc<Solver>>; 5],
}

struct Shape {
    /// `Constant(k)` stands for argument `k`.
    steps: Vec<Step>,
    arity: usize,
    /// The arguments that are parameters.
    active: Vec<usize>,
    values: OnceLock<Arc<Tape>>,
    derivatives: OnceLock<Arc<Tape>>,
}

#[derive(Clone, Copy)]
enum Task {
    /// The log of the integral: all of it, or one side of a point.
    LogMass(Option<Side>),
    Quantile(Side),
}

/// Its operands are a point or a probability, and then the density's arguments.
struct Solver {
    shape: Arc<Shape>,
    task: Task,
    /// Whether it gives the gradient and the Hessian in the active arguments, and not the value.
    differentiates: bool,
    derived: OnceLock<Arc<Solver>>,
}

impl Hash for Density {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.shape.steps, self.is_finite).hash(state);
    }
}

impl Density {
    /// The family, and its arguments after the two ends.
    pub(super) fn new(logpdf: Arg, is_finite: [bool; 2]) -> Result<(Self, Vec<Arg>)> {
        let is_curved = logpdf.degree() == 3;
        let (mut steps, mut inputs, mut active) = (logpdf.0.into_vec(), Vec::new(), Vec::new());
        for step in steps
            .iter_mut()
            .filter(|step| matches!(step, Step::Constant(_) | Step::Param(_) | Step::Column(_)))
        {
            active.extend(matches!(step, Step::Param(_)).then_some(inputs.len() + 2));
            inputs.push(Arg(smallvec![*step]));
            *step = Step::Constant(inputs.len() as u32 + 1);
        }
        if active.len() > MAX_PARAMS {
            refuse!(Model, "a Density has {} parameters; the limit is {MAX_PARAMS}", active.len());
        }
        let shape = Shape {
            steps,
            arity: inputs.len() + 2,
            active,
            values: OnceLock::new(),
            derivatives: OnceLock::new(),
        };
        Ok((Self { shape: Arc::new(shape), is_finite, is_curved, solvers: <_>::default() }, inputs))
    }

    fn solve<'g>(&self, task: Task, at: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let index = match task {
            Task::LogMass(side) => side.map_or(4, |side| side as usize),
            Task::Quantile(side) => 2 + side as usize,
        };
        let make = || {
            Arc::new(Solver {
                shape: self.shape.clone(),
                task,
                differentiates: false,
                derived: OnceLock::new(),
            })
        };
        at.graph.call_shared(self.solvers[index].get_or_init(make).clone(), &[&[at], args].concat())
    }

    /// The arguments on which the place of a kink depends.
    pub(super) fn kink_args(&self) -> impl Iterator<Item = usize> {
        let steps = &self.shape.steps;
        let mut places = vec![false; steps.len()];
        for (at, step) in steps.iter().enumerate().rev() {
            let reached = if places[at] { step.operands() } else { step.hinges() };
            reached.into_iter().for_each(|operand| places[operand] = true);
        }
        steps.iter().zip(places).filter_map(|found| match found {
            (Step::Constant(k), true) => Some(*k as usize),
            _ => None,
        })
    }

    pub(super) fn log_normaliser<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        self.solve(Task::LogMass(None), args[0].number(0.0), args)
    }
}

impl Shape {
    fn at<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        evaluate(&self.steps, |step| if let Step::Constant(k) = step { args[k as usize] } else { x })
    }

    /// The shape at each row of column 0.
    fn values(&self) -> &Arc<Tape> {
        self.values.get_or_init(|| {
            let graph = Graph::default();
            let args = graph.inputs(Tier::Constant, self.arity);
            Arc::new(Tape::new(&graph, &[], &[self.at(graph.column(0, 0), &args)]))
        })
    }

    /// The derivatives of the log of a quadrature sum, from the arguments and then a shift.
    fn derivatives(&self) -> &Arc<Tape> {
        self.derivatives.get_or_init(|| {
            let graph = Graph::default();
            let args = graph.inputs(Tier::Constant, self.arity + 1);
            let log = (self.at(graph.column(0, 0), &args) - args[self.arity])
                .exp()
                .sum(0, Some(graph.column(0, 1)))
                .ln();
            let active: Vec<Expr> = self.active.iter().map(|&k| args[k]).collect();
            let (gradient, hessian) = Differentiator::new(&graph, &active).second_order(log);
            Arc::new(Tape::new(&graph, &[gradient, hessian].concat(), &[]))
        })
    }
}

/// A shape at one set of arguments.
struct Bound {
    args: Vec<f64>,
    machine: Machine,
    whole: Integral,
}

impl Bound {
    fn new(shape: &Shape, args: Vec<f64>) -> Self {
        let mut machine = Machine::new(shape.values(), &args);
        let whole = Integral::new(&mut |points| machine.apply(points), [args[0], args[1]], &args[2..]);
        Self { args, machine, whole }
    }

    fn limits(&self, x: f64, side: Option<Side>) -> [f64; 2] {
        let [low, high] = [self.args[0], self.args[1]];
        side.map_or([low, high], |side| if side == Side::Lower { [low, x] } else { [x, high] })
    }

    /// The log of the mass on one side of `x`, and the integral that gave it if that is not the whole.
    fn log_mass(&mut self, x: f64, side: Option<Side>) -> (f64, Option<Integral>) {
        let (total, limits) = (self.whole.log_total(), self.limits(x, side));
        let Some(side) = side.filter(|_| total.is_finite() && self.args[0] < x && x < self.args[1]) else {
            return (total, None);
        };
        if let Some(shares) = self.whole.shares(x).filter(|shares| shares[side as usize] >= FAR) {
            return (total + pxfm::f_log(shares[side as usize].min(1.0)), None);
        }
        let other = side.opposite();
        if self.whole.is_beyond(x, other == Side::Upper) {
            let rest = pxfm::f_exp(self.log_mass(x, Some(other)).0 - total);
            return (total + pxfm::f_log1p(-rest.max(0.0)), None);
        }
        let part = Integral::new(&mut |points| self.machine.apply(points), limits, &self.args[2..]);
        (if part.shift == f64::NEG_INFINITY { part.shift } else { part.log_total() }, Some(part))
    }

    fn quantile(&mut self, p: f64, side: Side) -> f64 {
        let total = self.whole.log_total();
        if !(p > 0.0 && p < 1.0 && total.is_finite()) {
            return f64::NAN;
        }
        let guess = self.whole.quantile(if side == Side::Lower { p } else { 1.0 - p });
        if let Some(x) = guess.filter(|_| p.min(1.0 - p) >= FAR) {
            return x;
        }
        let is_lower = (side == Side::Lower) == (p < 0.5);
        let (near, target) =
            (if is_lower { Side::Lower } else { Side::Upper }, total + pxfm::f_log(p.min(1.0 - p)));
        let mut bracket = [self.args[0].max(-1e90), self.args[1].min(1e90)];
        let mut x = guess.unwrap_or(f64::NAN);
        for round in 0..100 {
            if !(bracket[0] < x && x < bracket[1]) || round > 30 {
                x = halfway(bracket[0], bracket[1]);
            }
            let log = self.log_mass(x, Some(near)).0;
            if (log - target).abs() < 1e-12 || bracket.contains(&x) {
                break;
            }
            bracket[usize::from((log > target) == is_lower)] = x;
            x -= (log - target)
                * pxfm::f_exp(log - self.machine.apply(&[x])[0])
                * if is_lower { 1.0 } else { -1.0 };
        }
        x
    }

    fn differentiate(&mut self, shape: &Shape, x: f64, side: Option<Side>) -> Vec<f64> {
        let part = self.log_mass(x, side).1;
        let integral = part.as_ref().unwrap_or(&self.whole);
        let (points, weights): (Vec<f64>, Vec<f64>) =
            integral.rule(self.limits(x, side)).map(|[x, w]| (x, w)).unzip();
        // Where the shape is zero its derivatives may be NaN.
        let alive = self.machine.apply(&points).into_iter().map(|log| log > integral.shift - 700.0);
        let (points, weights): (Vec<f64>, Vec<f64>) = points
            .into_iter()
            .zip(weights)
            .zip(alive)
            .filter_map(|(node, alive)| alive.then_some(node))
            .unzip();
        let mut machine = Machine::new(shape.derivatives(), &[&self.args[..], &[integral.shift]].concat());
        let ran =
            machine.run(Tier::Data, &[Rows::new([&points[..], &weights], points.len())], &Control::serial());
        ran.expect("nobody can stop a serial control");
        machine.outputs().map(|value| if points.is_empty() { 0.0 } else { value }).collect()
    }
}

impl Primitive for Solver {
    fn run(&self, call: &mut Call) {
        call.with_state(<[Option<Bound>; LANES]>::default, |call, bound| {
            let (mut last, mut results) = (f64::NAN, Vec::new());
            let same_args = (1..call.arity()).all(|k| call.is_uniform(k));
            // Lane by lane, so that uniform arguments are integrated once however the lanes differ.
            let mut slot = 0;
            for (lane, i) in
                (0..LANES).flat_map(|lane| (0..call.vectors()).map(move |i| (lane, i))).collect::<Vec<_>>()
            {
                let args = || (1..call.arity()).map(|k| call.read(k, i)[lane]);
                let is_for_these = |bound: &Option<Bound>| {
                    bound
                        .as_ref()
                        .is_some_and(|b| b.args.iter().map(|x| x.to_bits()).eq(args().map(f64::to_bits)))
                };
                if !(same_args && i > 0 || is_for_these(&bound[slot])) {
                    (slot, last) = (lane, f64::NAN);
                    if !is_for_these(&bound[slot]) {
                        bound[slot] = Some(Bound::new(&self.shape, args().collect()));
                    }
                }
                let (at, bound) = (call.read(0, i)[lane], bound[slot].as_mut().expect("it was just set"));
                if std::mem::replace(&mut last, at) != at {
                    results.clear();
                    match self.task {
                        Task::LogMass(side) if self.differentiates => {
                            results = bound.differentiate(&self.shape, at, side)
                        }
                        Task::LogMass(side) => results.push(bound.log_mass(at, side).0),
                        Task::Quantile(side) => results.push(bound.quantile(at, side)),
                    }
                }
                results.iter().enumerate().for_each(|(k, &value)| call.result(k)[i][lane] = value);
            }
        });
    }

    fn derivatives<'g>(&self, args: &[Expr<'g>], value: Expr<'g>) -> Derivatives<'g> {
        let active = &self.shape.active;
        if self.differentiates || active.is_empty() || matches!(self.task, Task::Quantile(_)) {
            return Derivatives::default();
        }
        let make = || {
            Arc::new(Self {
                shape: self.shape.clone(),
                task: self.task,
                differentiates: true,
                derived: OnceLock::new(),
            })
        };
        let (all, zero) =
            (value.graph.call_shared(self.derived.get_or_init(make).clone(), args), value.number(0.0));
        let mut rule = Derivatives {
            first: vec![zero; args.len()],
            second: vec![zero; args.len() * (args.len() + 1) / 2],
        };
        for (a, row) in active.iter().map(|k| k + 1).enumerate() {
            rule.first[row] = all.output(a);
            for (b, column) in active[..=a].iter().map(|k| k + 1).enumerate() {
                rule.second[row * (row + 1) / 2 + column] = all.output(active.len() + a * (a + 1) / 2 + b);
            }
        }
        rule
    }

    fn outputs(&self) -> usize {
        if self.differentiates { self.shape.active.len() * (self.shape.active.len() + 3) / 2 } else { 1 }
    }

    fn nanos(&self) -> f64 {
        if self.differentiates || matches!(self.task, Task::LogMass(None)) { 5000.0 } else { 100.0 }
    }
}

impl Family for Density {
    fn name(&self) -> &'static str {
        "Density"
    }

    fn arguments(&self) -> &'static [Argument] {
        &[]
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [0, 1].map(|k| {
            if self.is_finite[k] { args[k] } else { args[k].number([f64::NEG_INFINITY, f64::INFINITY][k]) }
        })
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        self.shape.at(x, args).plus(-self.log_normaliser(args))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        (self.solve(Task::LogMass(Some(side)), x, args) - self.log_normaliser(args)).min(0.0)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.solve(Task::Quantile(side), p, args)
    }

    /// Its arguments mean nothing in particular, so the search for starts must find them.
    fn start<'g>(&self, _: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        Vec::new()
    }
}
