//! The primitive that integrates and inverts a `Density`'s shape.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock, Weak};

use super::centres;
use super::quadrature::{Cumulative, DEPTH, FAR, Integral, Integrand, Sums};
use super::thresholds::Frame;
use crate::expr::{Call, Derivatives, Differentiator, Expr, Graph, Machine, Primitive, Tape, Tier};
use crate::family::Side;
use crate::math::elementary::log;
use crate::math::linalg::packed;
use crate::math::simd::*;
use crate::model::probability::expression::{evaluate, evaluate_with, step_values};
use crate::model::probability::invert::halfway;
use crate::model::probability::poles::AtPoles;
use crate::model::resolved::Step;
use crate::model::structure::kinks::kinks;
use crate::vectorized;

/// The operands before the density's arguments: an interval's limits, or a probability twice.
const LEADING: usize = 2;
/// Beyond this power a shape is mostly rounding, in which a fit would find false maxima.
const MAX_POWER: f64 = 1e9;

/// The log of a shape.
pub(crate) struct Curve {
    /// `Constant(k)` stands for argument `k`.
    pub steps: Vec<Step>,
    /// The same, where an argument that is a parameter or a column is still called that.
    pub written: Vec<Step>,
    /// Whether it may be 0 over a stretch of its support.
    pub may_vanish: bool,
    arity: usize,
    /// The arguments that are parameters.
    pub active: Vec<usize>,
    tapes: OnceLock<Tapes>,
    moments: OnceLock<Arc<Tape>>,
}

/// Those of an [`Integrand`].
struct Tapes {
    /// Its first uniform output is the `steepest` power.
    values: Arc<Tape>,
    kinks: usize,
    centres: Option<(Arc<Tape>, usize)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Task {
    /// The log of the whole integral.
    Whole,
    /// The log of the integral over an interval.
    Between,
    Quantile(Side),
}

pub(crate) struct Solver {
    curve: Arc<Curve>,
    task: Task,
    /// Whether it gives the integral's gradient and Hessian in the active arguments, over the integral.
    differentiates: bool,
    derived: OnceLock<Arc<Solver>>,
}

/// A shape's integral at one set of arguments.
struct Bound {
    curve: Arc<Curve>,
    args: Vec<f64>,
    integral: Integral,
}

/// What a solver keeps from block to block.
struct Workspace {
    integrand: Integrand,
    moments: Option<Machine>,
    /// For each lane.
    bound: [Option<(Arc<Bound>, Option<Cumulative>)>; LANES],
    args: Vec<f64>,
    leading: [Vec<Lanes>; LEADING],
    sums: Sums,
}

pub(crate) fn inputs<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> impl Fn(Step) -> Expr<'g> {
    move |step| match step {
        Step::Constant(k) | Step::Param(k) | Step::Column(k) => args[k as usize],
        _ => x,
    }
}

impl Curve {
    pub fn new(written: Vec<Step>, arity: usize, may_vanish: bool) -> Self {
        let plain =
            |&step: &Step| if let Step::Param(k) | Step::Column(k) = step { Step::Constant(k) } else { step };
        let active = written
            .iter()
            .filter_map(|step| if let Step::Param(k) = step { Some(*k as usize) } else { None });
        let (steps, active) = (written.iter().map(plain).collect(), active.collect());
        Self { steps, written, may_vanish, arity, active, tapes: OnceLock::new(), moments: OnceLock::new() }
    }

    pub fn at<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        evaluate_with(&self.written, inputs(x, args), AtPoles::Derivatives)
    }

    pub fn kinks<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Vec<Expr<'g>> {
        kinks(&self.steps, inputs(x, args))
    }

    /// The greatest uniform power, or factor on a logarithm. It multiplies the rounding of its base.
    fn steepest<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let is_log = |at: usize| self.steps[at].calls(&["log"]);
        let factors = self.steps.iter().filter_map(|step| match step.operands()[..] {
            [base, power] if step.calls(&["power"]) || step.calls(&["multiply"]) && is_log(base) => {
                Some(power)
            }
            [power, base] if step.calls(&["multiply"]) && is_log(base) => Some(power),
            _ => None,
        });
        let sizes = factors.take(32).map(|at| evaluate(&self.steps[..=at], inputs(x, args)).abs());
        sizes.filter(|size| !size.varies()).fold(x.number(0.0), Expr::max)
    }

    fn tapes(&self) -> &Tapes {
        self.tapes.get_or_init(|| {
            let graph = Graph::default();
            let (x, args) = (graph.column(0, 0), graph.inputs(Tier::Constant, self.arity));
            let (kinks, values) = (self.kinks(x, &args), step_values(&self.steps, inputs(x, &args)));
            let uniform = [vec![self.steepest(x, &args)], centres::solved(&self.steps, &values)].concat();
            let implicit = centres::implicit(&self.steps, &values, x);
            Tapes {
                values: Arc::new(Tape::new(&graph, &uniform, &[&[self.at(x, &args)], &kinks[..]].concat())),
                kinks: kinks.len(),
                centres: (!implicit.is_empty())
                    .then(|| (Arc::new(Tape::new(&graph, &[], &implicit)), implicit.len())),
            }
        })
    }

    /// The tape of the [`Moments`](super::quadrature::Moments).
    fn moments(&self) -> &Arc<Tape> {
        self.moments.get_or_init(|| {
            let graph = Graph::default();
            let args = graph.inputs(Tier::Constant, self.arity);
            let (x, frame) = (graph.column(0, 0), Frame::new(self, &args));
            let log =
                frame.map_or_else(|| self.at(x, &args), |frame| frame.log_shape(x)) - graph.column(0, 1);
            let (value, active) = (log.max(-DEPTH).exp(), self.active.iter().map(|&k| args[k]));
            let (gradient, hessian) =
                Differentiator::new(&graph, &active.collect::<Vec<_>>()).second_order(log);
            let pairs = (0..gradient.len()).flat_map(|a| (0..=a).map(move |b| (a, b)));
            let second = pairs.zip(hessian).map(|((a, b), entry)| gradient[a] * gradient[b] + entry);
            let factors = [graph.number(1.0)].into_iter().chain(gradient.iter().copied()).chain(second);
            // Where the shape is zero its derivatives may be NaN.
            let is_alive = log.number(-DEPTH).lt(log);
            let outputs: Vec<Expr> = factors.map(|factor| is_alive.select(factor * value, 0.0)).collect();
            Arc::new(Tape::new(&graph, &[], &outputs))
        })
    }
}

fn is_same(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| a.to_bits() == b.to_bits())
}

impl Bound {
    /// The solvers of one tape want the same integrals, and share them for as long as any holds them.
    fn shared(curve: &Arc<Curve>, args: &[f64], f: &mut Integrand) -> Arc<Self> {
        thread_local!(static HELD: RefCell<Vec<Weak<Bound>>> = const { RefCell::new(Vec::new()) });
        HELD.with_borrow_mut(|held| {
            held.retain(|bound| bound.strong_count() > 0);
            let is_wanted =
                |bound: &Arc<Self>| Arc::ptr_eq(&bound.curve, curve) && is_same(&bound.args, args);
            held.iter().rev().take(4 * LANES).filter_map(Weak::upgrade).find(is_wanted).unwrap_or_else(|| {
                // A term of height 0 leaves no trace in the shape, but the panels must resolve its derivative.
                let like = curve.active.iter().any(|&k| args[k] == 0.0).then(|| {
                    let mut raised = args.to_vec();
                    curve.active.iter().filter(|&&k| args[k] == 0.0).for_each(|&k| raised[k] = 0.01);
                    f.bind(&raised);
                    let like = Integral::new(f, [args[0], args[1]], None);
                    f.bind(args);
                    like
                });
                let integral = Integral::new(f, [args[0], args[1]], like);
                let bound = Arc::new(Self { curve: curve.clone(), args: args.into(), integral });
                held.push(Arc::downgrade(&bound));
                bound
            })
        })
    }

    fn quantile(&self, f: &mut Integrand, p: f64, side: Side) -> f64 {
        let (total, [low, high]) = (self.integral.log_total(), [self.args[0], self.args[1]]);
        if !(p > 0.0 && p < 1.0 && total.is_finite()) {
            return f64::NAN;
        }
        let guess = self.integral.quantile(if side == Side::Lower { p } else { 1.0 - p });
        if let Some(x) = guess.filter(|_| p.min(1.0 - p) >= FAR) {
            return x;
        }
        let (is_lower, target) = ((side == Side::Lower) == (p < 0.5), total + pxfm::f_log(p.min(1.0 - p)));
        let (mut bracket, mut x) = ([low.max(-1e190), high.min(1e190)], guess.unwrap_or(f64::NAN));
        for round in 0..100 {
            if !(bracket[0] < x && x < bracket[1]) || round > 30 {
                x = halfway(bracket[0], bracket[1]);
            }
            let log = self.integral.log_between(f, if is_lower { [low, x] } else { [x, high] });
            if (log - target).abs() < 1e-12 || bracket.contains(&x) {
                break;
            }
            bracket[usize::from((log > target) == is_lower)] = x;
            x -= (log - target) * pxfm::f_exp(log - f.at(0, [x])[0]) * if is_lower { 1.0 } else { -1.0 };
        }
        x
    }
}

impl Solver {
    pub fn new(curve: &Arc<Curve>, task: Task, differentiates: bool) -> Arc<Self> {
        Arc::new(Self { curve: curve.clone(), task, differentiates, derived: OnceLock::new() })
    }

    fn workspace(&self) -> Workspace {
        let Tapes { values, kinks, centres } = self.curve.tapes();
        let centres = centres.as_ref().map(|(tape, count)| (Machine::new(tape, &[]), *count));
        Workspace {
            integrand: Integrand {
                machine: Machine::new(values, &[]),
                kinks: *kinks,
                centres,
                hints: Vec::new(),
            },
            moments: self.differentiates.then(|| Machine::new(self.curve.moments(), &[])),
            bound: <_>::default(),
            args: Vec::new(),
            leading: <_>::default(),
            sums: Sums::default(),
        }
    }

    /// Solves for the workspace's `leading` operands at its `args`. Leaves the results in its `sums`, after
    /// the integral itself if they are derivatives.
    fn solve(&self, room: &mut Workspace, lane: usize) {
        let Workspace { integrand: f, moments, bound, args, leading: [lows, highs], sums } = room;
        f.bind(args);
        moments.iter_mut().for_each(|machine| machine.bind(args));
        if f.machine.output(0)[0] > MAX_POWER {
            sums.values.clear();
            return sums.values.resize(lows.len() * (1 + self.outputs()), [f64::NAN; LANES]);
        }
        bound[lane].take_if(|(bound, _)| !is_same(&bound.args, args));
        let (bound, cumulative) =
            bound[lane].get_or_insert_with(|| (Bound::shared(&self.curve, args, f), None));
        let (integral, width) = (&bound.integral, 1 + self.outputs());
        let moments = moments.as_mut().map(|machine| (machine, width));
        match self.task {
            Task::Whole => integral.whole(moments, sums),
            Task::Between => {
                let moments = moments.map(|(machine, width)| {
                    let of = cumulative.get_or_insert_with(|| integral.cumulative((&mut *machine, width)));
                    ((machine, width), &*of)
                });
                integral.between(f, moments, [lows, highs], sums);
            }
            Task::Quantile(side) => {
                let mut last = [f64::NAN; 2];
                sums.values.clone_from(lows);
                for p in sums.values.as_flattened_mut() {
                    last = if last[0] == *p { last } else { [*p, bound.quantile(f, *p, side)] };
                    *p = last[1];
                }
                return;
            }
        }
        let width = sums.values.len() / sums.shifts.len();
        vectorized!(simd => for (values, shifts) in sums.values.chunks_mut(width).zip(&sums.shifts) {
            let (mass, zero) = (load(simd, &values[0]), splat(simd, 0.0));
            let scale = mass.simd_eq(0.0).select(zero, splat(simd, 1.0) / mass);
            (log(mass) + load(simd, shifts)).store_array(&mut values[0]);
            for moment in &mut values[1..] {
                (load(simd, moment) * scale).store_array(moment);
            }
        });
    }

    /// Solves `count` rows of a block that have the same arguments: every `step`th from `first`.
    fn run_rows(&self, call: &mut Call, room: &mut Workspace, [first, step, count]: [usize; 3]) {
        room.args.clear();
        room.args.extend((LEADING..call.arity()).map(|k| call.read(k, first / LANES)[first % LANES]));
        let solved = if matches!(self.task, Task::Whole) { 1 } else { count };
        for (k, leading) in room.leading.iter_mut().enumerate() {
            leading.clear();
            leading.extend((0..solved.div_ceil(LANES)).map(|i| match step {
                1 => call.read(k, i),
                _ => std::array::from_fn(|l| {
                    call.read(k, first / LANES + (LANES * i + l).min(count - 1))[first % LANES]
                }),
            }));
        }
        self.solve(room, first % LANES);
        let (skipped, last) = (usize::from(self.differentiates), room.leading[0].len() - 1);
        for k in 0..self.outputs() {
            let found = |i: usize| &room.sums.values[i.min(last) * (skipped + self.outputs()) + skipped + k];
            let result = call.result(k);
            match step {
                1 => result.iter_mut().enumerate().for_each(|(i, lanes)| *lanes = *found(i)),
                _ => (0..count)
                    .for_each(|j| result.as_flattened_mut()[first + j * step] = found(j / LANES)[j % LANES]),
            }
        }
    }
}

impl Primitive for Solver {
    fn run(&self, call: &mut Call) {
        call.with_state(
            || self.workspace(),
            |call, room| {
                let (args, vectors) = (LEADING..call.arity(), call.vectors());
                let is_level = |k: usize| {
                    call.operand(k).iter().all(|lanes| is_same(lanes, &[call.read(k, 0)[0]; LANES]))
                };
                if args.clone().all(is_level) {
                    return self.run_rows(call, room, [0, 1, LANES * vectors]);
                }
                for lane in 0..LANES {
                    let mut first = 0;
                    while first < vectors {
                        let differs = |&i: &usize| {
                            args.clone().any(|k| {
                                call.read(k, i)[lane].to_bits() != call.read(k, first)[lane].to_bits()
                            })
                        };
                        let end = (first + 1..vectors).find(differs).unwrap_or(vectors);
                        self.run_rows(call, room, [LANES * first + lane, LANES, end - first]);
                        first = end;
                    }
                }
            },
        );
    }

    fn derivatives<'g>(&self, args: &[Expr<'g>], value: Expr<'g>) -> Derivatives<'g> {
        let active = &self.curve.active;
        if self.differentiates || active.is_empty() || matches!(self.task, Task::Quantile(_)) {
            return Derivatives::default();
        }
        let derived = self.derived.get_or_init(|| Self::new(&self.curve, self.task, true));
        let (all, zero) = (value.graph.call_shared(derived.clone(), args), value.number(0.0));
        let mut rule =
            Derivatives { first: vec![zero; args.len()], second: vec![zero; packed(args.len(), 0)] };
        for (a, row) in active.iter().map(|k| k + LEADING).enumerate() {
            rule.first[row] = all.output(a);
            for (b, column) in active[..=a].iter().map(|k| k + LEADING).enumerate() {
                let moment = all.output(active.len() + packed(a, b));
                rule.second[packed(row, column)] = moment - all.output(a) * all.output(b);
            }
        }
        rule
    }

    fn outputs(&self) -> usize {
        if self.differentiates { self.curve.active.len() * (self.curve.active.len() + 3) / 2 } else { 1 }
    }

    fn nanos(&self) -> f64 {
        match self.task {
            Task::Whole => 3000.0,
            Task::Between => 20.0,
            Task::Quantile(_) => 100.0,
        }
    }
}
