//! A user's shape as a family: normalised, integrated and inverted numerically.

pub(crate) mod centres;
pub(crate) mod quadrature;
pub(crate) mod solver;
pub(crate) mod thresholds;
pub(crate) mod units;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use smallvec::smallvec;

use self::solver::{Curve, Solver, Task, inputs};
use self::thresholds::Frame;
use self::units::{Unit, units};
use super::Arg;
use super::probability::dip::fall_to_vertex;
use super::probability::expression::{depends, evaluate};
use super::resolved::{Shape, Step};
use super::structure::kinks::kink_inputs;
use crate::error::Result;
use crate::expr::Expr;
use crate::family::{Argument, Family, Sample, Side};
use crate::refuse;

const MAX_PARAMS: usize = 100;

/// Where a shape may come down to 0.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spot {
    End(usize),
    /// Its lowest point between the two.
    Trough,
}

/// The least value of a smooth function between two ends, by a scan and then parabolas. Where that is at an end,
/// it is taken a little inside, so that the end alone is seen to reach 0.
fn trough<'g>(f: impl Fn(Expr<'g>) -> Expr<'g>, [low, high]: [Expr<'g>; 2]) -> Expr<'g> {
    const POINTS: usize = 32;
    const PARABOLAS: usize = 4;
    const STEP: f64 = 1e-4;
    let (width, frozen) = (high - low, |x: Expr<'g>| f(x).frozen());
    let (step, cell) = (width * STEP, width / POINTS as f64);
    let grid = (0..POINTS).map(|k| low + cell * (k as f64 + 0.5)).map(|x| (x, frozen(x)));
    let lower = |(x, least): (Expr<'g>, Expr<'g>), (other, value): (Expr<'g>, Expr<'g>)| {
        (value.lt(least).select(other, x), value.min(least))
    };
    let mut x = grid.reduce(lower).expect("the grid has points").0;
    for _ in 0..PARABOLAS {
        let [before, here, after] = [x - step, x, x + step].map(frozen);
        let bend = (after + before - here * 2.0).max(f64::MIN_POSITIVE);
        let onward = (step * (before - after) / (bend * 2.0)).max(-cell).min(cell);
        x = (x + onward).max(low + step).min(high - step).frozen();
    }
    let around = [x - step, x, x + step].map(&f);
    around[1] - fall_to_vertex(around)
}

/// Its arguments are the ends of the support, then the shape's constants, parameters and columns.
pub struct Density {
    curve: Arc<Curve>,
    is_finite: [bool; 2],
    /// Whether its logarithm is a curve in the parameters.
    pub(super) is_curved: bool,
    /// By `Task`, so that equal calls merge.
    solvers: [OnceLock<Arc<Solver>>; 4],
}

impl Hash for Density {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.curve.written, self.is_finite, self.curve.may_vanish).hash(state);
    }
}

impl Shape {
    /// The user's shape, if it is one.
    pub fn density(&self) -> Option<&Density> {
        if let Self::Density(density) = self { Some(density) } else { None }
    }
}

impl Density {
    /// The family, and its arguments after the two ends.
    pub(super) fn new(logpdf: Arg, is_finite: [bool; 2], may_vanish: bool) -> Result<(Self, Vec<Arg>)> {
        let is_curved = logpdf.degree() == 3;
        let (mut steps, mut inputs) = (logpdf.0.into_vec(), Vec::new());
        for step in &mut steps {
            let input = *step;
            if let Step::Constant(k) | Step::Param(k) | Step::Column(k) = step {
                *k = inputs.len() as u32 + 2;
                inputs.push(Arg(smallvec![input]));
            }
        }
        let curve = Arc::new(Curve::new(steps, inputs.len() + 2, may_vanish));
        if curve.active.len() > MAX_PARAMS {
            refuse!(Model, "a Density has {} parameters; the limit is {MAX_PARAMS}", curve.active.len());
        }
        Ok((Self { curve, is_finite, is_curved, solvers: <_>::default() }, inputs))
    }

    fn solve<'g>(&self, task: Task, leading: [Expr<'g>; 2], args: &[Expr<'g>]) -> Expr<'g> {
        let index = match task {
            Task::Quantile(side) => side as usize,
            Task::Whole => 2,
            Task::Between => 3,
        };
        let solver = self.solvers[index].get_or_init(|| Solver::new(&self.curve, task, false));
        args[0].graph.call_shared(solver.clone(), &[&leading, args].concat())
    }

    /// The arguments on which the place of a kink depends.
    pub(super) fn kink_args(&self) -> impl Iterator<Item = usize> {
        kink_inputs(&self.curve.steps)
            .filter_map(|step| if let Step::Constant(k) = step { Some(k as usize) } else { None })
    }

    /// Whether its kinks are only thresholds, which no row can lie on.
    pub fn has_only_thresholds(&self) -> bool {
        self.curve.may_vanish && !self.curve.steps.iter().any(|step| step.calls(&["absolute", "fabs"]))
    }

    pub(super) fn kinks<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Vec<Expr<'g>> {
        self.curve.kinks(x, args)
    }

    /// Each argument that is a parameter, with its unit.
    pub fn units(&self) -> Vec<(usize, Unit)> {
        let Curve { steps, active, .. } = &*self.curve;
        let place = |&k: &usize| steps.iter().position(|&step| step == Step::Constant(k as u32));
        active
            .iter()
            .copied()
            .zip(units(steps, &active.iter().filter_map(place).collect::<Vec<_>>()))
            .collect()
    }

    /// The logarithms in it of what is linear in its parameters, as a polynomial is, each with a place where the
    /// parameters may bring that down to 0.
    pub(super) fn zeros(&self) -> Vec<(usize, Spot)> {
        let steps = &self.curve.written;
        if self.curve.may_vanish || steps.iter().any(|step| step.calls(&["where"])) {
            return Vec::new();
        }
        let has_x = depends(steps, |step| step == Step::X);
        let is_linear = |at: usize| has_x[at] && Arg(steps[..=at].into()).degree() == 1;
        let logs = (0..steps.len())
            .filter(|&at| steps[at].calls(&["log", "log1p"]) && is_linear(steps[at].operands()[0]));
        let ends = (0..2).filter(|&end| self.is_finite[end]).map(Spot::End);
        let spots = ends.chain((self.is_finite == [true; 2]).then_some(Spot::Trough));
        logs.flat_map(|at| spots.clone().map(move |spot| (at, spot))).collect()
    }

    /// What one of the [`Density::zeros`] is the logarithm of.
    pub(super) fn at_zero<'g>(&self, (log, spot): (usize, Spot), args: &[Expr<'g>]) -> Expr<'g> {
        let steps = &self.curve.steps;
        let inside = |x: Expr<'g>| {
            let operand = evaluate(&steps[..=steps[log].operands()[0]], inputs(x, args));
            if steps[log].calls(&["log1p"]) { operand + 1.0 } else { operand }
        };
        match spot {
            Spot::End(end) => inside(args[end]),
            Spot::Trough => trough(inside, [args[0], args[1]]),
        }
    }

    pub(super) fn log_normaliser<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        self.solve(Task::Whole, [args[0], args[1]], args)
    }

    /// The log of the probability of an interval, whose limits may lie outside the support.
    pub(super) fn log_between<'g>(&self, limits: [Expr<'g>; 2], args: &[Expr<'g>]) -> Expr<'g> {
        let log = self.solve(Task::Between, limits, args);
        Frame::new(&self.curve, args)
            .map_or(log, |frame| frame.between_fixed(log, limits))
            .plus(-self.log_normaliser(args))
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
        self.curve.at(x, args).plus(-self.log_normaliser(args))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let log = self.log_between(if side == Side::Lower { [args[0], x] } else { [x, args[1]] }, args);
        log.min(0.0)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.solve(Task::Quantile(side), [p, p], args)
    }

    /// Its arguments mean nothing in particular, so the search for starts must find them.
    fn start<'g>(&self, _: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        Vec::new()
    }
}
