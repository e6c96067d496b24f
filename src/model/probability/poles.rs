//! Expressions that divide by a covariate, or take its logarithm, on rows where it is 0. A dose-response
//! curve has a finite limit there, though some of its steps are infinite.

use super::expression::depends;
use crate::expr::{Differentiator, Expr};
use crate::model::resolved::Step;

/// What is made right on such rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AtPoles {
    /// Nothing: a result that is not finite will get a second look.
    Unchecked,
    Values,
    Derivatives,
}

const LOGARITHMS: &[&str] = &["log", "log2", "log10"];
/// Functions that are 0 at 0.
const THROUGH_ZERO: &[&str] = &[
    "negative", "square", "sqrt", "cbrt", "absolute", "fabs", "expm1", "log1p", "sin", "tan", "sinh", "tanh",
    "arctan",
];
/// Functions whose derivatives are finite at an infinite operand, and which may hand on the other.
const CHOICES: &[&str] =
    &["add", "subtract", "negative", "where", "minimum", "maximum", "fmin", "fmax", "logaddexp"];
/// Functions that have a power series wherever they are finite, so that l'Hôpital's rule holds for them.
const ANALYTIC: &[&str] = &[
    "", "add", "subtract", "multiply", "divide", "negative", "square", "exp", "exp2", "expm1", "log",
    "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan", "erf",
];

/// An infinite value as a multiple of an earlier step's, whatever finite terms were added since.
#[derive(Clone, Copy)]
struct Infinity<'g> {
    source: usize,
    factor: Expr<'g>,
}

/// Follows an expression's steps in order.
pub(crate) struct Poles<'s, 'g> {
    steps: &'s [Step],
    care: AtPoles,
    /// For each step, whether it may be 0 because a covariate is.
    vanishes: Vec<bool>,
    /// For each step that is a pole, or lies over one.
    infinities: Vec<Option<Infinity<'g>>>,
}

fn is_infinite(x: Expr) -> Expr {
    x.abs().equals(f64::INFINITY)
}

fn is_column(step: Step) -> bool {
    matches!(step, Step::Column(_))
}

impl<'s, 'g> Poles<'s, 'g> {
    pub fn new(steps: &'s [Step], care: AtPoles) -> Option<Self> {
        if care == AtPoles::Unchecked || !steps.iter().copied().any(is_column) {
            return None;
        }
        let (has_column, has_param) =
            (depends(steps, is_column), depends(steps, |step| matches!(step, Step::Param(_) | Step::X)));
        let mut vanishes = Vec::<bool>::with_capacity(steps.len());
        for (at, &step) in steps.iter().enumerate() {
            let operands = step.operands();
            let is_near_one = |&at: &usize| steps[at].calls(&["exp"]) && vanishes[steps[at].operands()[0]];
            vanishes.push(match step.name() {
                "exp" => false,
                _ if !has_param[at] => has_column[at],
                "multiply" => operands.iter().any(|&at| vanishes[at]),
                "add" => operands.iter().all(|&at| vanishes[at]),
                "subtract" => operands.iter().any(is_near_one),
                "divide" | "power" | "float_power" | "" => operands.first().is_some_and(|&at| vanishes[at]),
                _ => step.calls(THROUGH_ZERO) && vanishes[operands[0]],
            });
        }
        Some(Self { steps, care, vanishes, infinities: vec![None; steps.len()] })
    }

    fn is_pole(&self, step: Step) -> bool {
        let vanishes = |k: usize| self.vanishes[step.operands()[k]];
        match (step, step.name()) {
            (Step::Power(_, n), _) => n < 0 && vanishes(0),
            (_, "divide") => vanishes(1),
            (_, "reciprocal" | "power" | "float_power" | "logit") => vanishes(0),
            _ => step.calls(LOGARITHMS) && vanishes(0),
        }
    }

    /// The value of a step that is a pole or lies over one. `values` are those of the steps before it.
    pub fn limit(&mut self, at: usize, args: &[Expr<'g>], values: &[Expr<'g>]) -> Option<Expr<'g>> {
        let step = self.steps[at];
        let below: Vec<_> = step.operands().into_iter().map(|at| self.infinities[at]).collect();
        if !self.is_pole(step) && below.iter().all(Option::is_none) {
            return None;
        }
        self.infinities[at] = Some(self.infinity(at, args, &below));
        let value = match self.care == AtPoles::Derivatives && !step.calls(CHOICES) {
            true => level_at_infinity(step, args),
            false => step.apply(args),
        };
        let indeterminate = self.indeterminate(at, args, &below, values);
        Some(indeterminate.map_or(value, |(rows, limit)| rows.select(limit, value)))
    }

    fn infinity(&self, at: usize, args: &[Expr<'g>], below: &[Option<Infinity<'g>>]) -> Infinity<'g> {
        let (step, own) = (self.steps[at], Infinity { source: at, factor: args[0].number(1.0) });
        let (inner, factor) = match (step.name(), below) {
            _ if self.is_pole(step) => return own,
            ("add", &[Some(inner), None] | &[None, Some(inner)]) | ("subtract", &[Some(inner), None]) => {
                return inner;
            }
            ("subtract", &[None, Some(inner)]) | ("negative", &[Some(inner)]) => (inner, -inner.factor),
            ("multiply" | "divide", &[Some(inner), None]) => (inner, step.apply(&[inner.factor, args[1]])),
            ("multiply", &[None, Some(inner)]) => (inner, args[0] * inner.factor),
            _ => return own,
        };
        Infinity { factor, ..inner }
    }

    /// The rows on which a step is 0 × ∞, ∞ / ∞ or 0 / 0, and its limit there, if its form tells that.
    fn indeterminate(
        &self,
        at: usize,
        args: &[Expr<'g>],
        below: &[Option<Infinity<'g>>],
        values: &[Expr<'g>],
    ) -> Option<(Expr<'g>, Expr<'g>)> {
        let quotient = |rows: Expr<'g>, a, b| Some((rows, rows.select(a, 0.0) / rows.select(b, 1.0)));
        let step = self.steps[at];
        match (step.name(), below) {
            // Any power of a covariate vanishes faster than its logarithm grows.
            ("multiply", _) => {
                let is_log =
                    |k: usize| below[k].is_some_and(|inner| self.steps[inner.source].calls(LOGARITHMS));
                let log =
                    (0..2).find(|&k| is_log(k) && self.vanishes[step.operands()[1 - k]] && !is_log(1 - k))?;
                Some((is_infinite(args[log]).and(args[1 - log].equals(0.0)), args[0].number(0.0)))
            }
            ("divide", &[Some(a), Some(b)]) if a.source == b.source => {
                let is_finite = |x: Expr<'g>| x.within(f64::MIN, f64::MAX);
                let rows = is_infinite(values[a.source]).and(is_finite(a.factor)).and(is_finite(b.factor));
                quotient(rows, a.factor, b.factor)
            }
            ("divide", [None, None]) => {
                let column = values[self.analytic_column(at)?];
                let mut differentiator = Differentiator::new(column.graph, &[column]);
                let [a, b] = [0, 1].map(|k| differentiator.gradient(args[k])[0]);
                quotient(args[0].equals(0.0).and(args[1].equals(0.0)), a, b)
            }
            _ => None,
        }
    }

    /// The one column under a quotient, if both its sides are analytic in that.
    fn analytic_column(&self, at: usize) -> Option<usize> {
        let (mut is_under, mut columns) = (vec![false; at + 1], Vec::new());
        is_under[at] = true;
        for (k, &step) in self.steps[..=at].iter().enumerate().rev() {
            if is_under[k] {
                if !ANALYTIC.contains(&step.name()) {
                    return None;
                }
                columns.extend(is_column(step).then_some(k));
                step.operands().into_iter().for_each(|operand| is_under[operand] = true);
            }
        }
        if let [only] = columns[..] { Some(only) } else { None }
    }
}

/// A step's value, with no derivative on rows where it or an operand is infinite. What is infinite stays so
/// as the parameters move, and so does a limit that it leads to.
fn level_at_infinity<'g>(step: Step, args: &[Expr<'g>]) -> Expr<'g> {
    let value = step.apply(args).frozen();
    let all = args.iter().map(|arg| arg.within(f64::MIN, f64::MAX));
    let is_finite = all.fold(value.within(f64::MIN, f64::MAX), Expr::and).frozen();
    let guard = |&arg: &Expr<'g>| is_finite.select(arg, step.harmless_operand());
    is_finite.select(step.apply(&args.iter().map(guard).collect::<Vec<_>>()), value)
}
