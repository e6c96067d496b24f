//! A user's expression as nodes of a graph.

use super::pick::pick;
use super::poles::{AtPoles, Poles};
use super::ufunc::UFUNCS;
use super::underflow::Logarithms;
use crate::expr::Expr;
use crate::model::resolved::Step;

impl Step {
    /// The function that it calls; empty for an input or a whole power.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Apply(ufunc, _) => UFUNCS[usize::from(ufunc)].name,
            Self::Pick { .. } => "pick",
            _ => "",
        }
    }

    /// Its value, from those of its operands. It must have some.
    pub(crate) fn apply<'g>(self, args: &[Expr<'g>]) -> Expr<'g> {
        match self {
            Self::Power(_, n) => args[0].powi(n),
            Self::Apply(ufunc, _) => (UFUNCS[usize::from(ufunc)].apply)(args),
            Self::Pick { .. } => pick(args),
            _ => unreachable!("an input has no operands"),
        }
    }

    /// An operand at which its function and that function's derivatives are finite.
    pub(crate) fn harmless_operand(self) -> f64 {
        if self.calls(&["arccosh"]) { 2.0 } else { 0.5 }
    }
}

/// For each step, whether it or any step under it passes the `test`.
pub(crate) fn depends(steps: &[Step], test: impl Fn(Step) -> bool) -> Vec<bool> {
    let mut found = Vec::<bool>::with_capacity(steps.len());
    for &step in steps {
        found.push(test(step) || step.operands().into_iter().any(|at| found[at]));
    }
    found
}

/// An expression's value, given those of its constants, parameters, columns and `x`.
pub(crate) fn evaluate<'g>(steps: &[Step], input: impl Fn(Step) -> Expr<'g>) -> Expr<'g> {
    evaluate_with(steps, input, AtPoles::Unchecked)
}

/// The same, with a choice of what holds where it divides by a covariate of 0.
pub(crate) fn evaluate_with<'g>(steps: &[Step], input: impl Fn(Step) -> Expr<'g>, care: AtPoles) -> Expr<'g> {
    if let [only] = steps {
        return input(*only);
    }
    let (plain, last) = (forward(steps, &input, care, &[]), steps.len() - 1);
    if !steps.iter().any(|&step| step.calls(&["where"])) {
        return plain[last];
    }
    forward(steps, &input, care, &needed_rows(steps, &plain, plain[0].number(1.0)))[last]
}

/// An expression's value where `rows` is true. Elsewhere it means nothing, but its derivatives are finite.
pub(crate) fn evaluate_on<'g>(steps: &[Step], input: impl Fn(Step) -> Expr<'g>, rows: Expr<'g>) -> Expr<'g> {
    let needed = needed_rows(steps, &step_values(steps, &input), rows);
    forward(steps, &input, AtPoles::Unchecked, &needed)[steps.len() - 1]
}

/// The value of every step, on all rows.
pub(crate) fn step_values<'g>(steps: &[Step], input: impl Fn(Step) -> Expr<'g>) -> Vec<Expr<'g>> {
    forward(steps, &input, AtPoles::Unchecked, &[])
}

/// The value of every step, on the rows where it is `needed`.
fn forward<'g>(
    steps: &[Step],
    input: &impl Fn(Step) -> Expr<'g>,
    care: AtPoles,
    needed: &[Option<Expr<'g>>],
) -> Vec<Expr<'g>> {
    let (mut logarithms, mut poles) = (Logarithms::new(steps), Poles::new(steps, care));
    let mut values: Vec<Expr<'g>> = Vec::with_capacity(steps.len());
    for (at, &step) in steps.iter().enumerate() {
        // A branch of `where` that is not taken may overflow or be NaN, and its derivative would
        // spoil the whole. So on such rows its functions get an operand that all of them accept.
        let rows = needed.get(at).copied().flatten().filter(|_| {
            !step.calls(&["add", "subtract", "negative", "where"]) && !matches!(step, Step::Pick { .. })
        });
        let guard = |x: Expr<'g>| {
            let rows = rows.filter(|rows| x.varies() || !rows.varies());
            rows.map_or(x, |rows| rows.select(x, step.harmless_operand()))
        };
        let args: Vec<Expr> = step.operands().into_iter().map(|at| guard(values[at])).collect();
        let value = match args.is_empty() {
            true => input(step),
            false => logarithms
                .follow(at, &args, guard)
                .or_else(|| poles.as_mut()?.limit(at, &args, &values))
                .unwrap_or_else(|| step.apply(&args)),
        };
        values.push(value);
    }
    values
}

/// For each step, those of the `rows` on which some `where` takes it.
fn needed_rows<'g>(steps: &[Step], values: &[Expr<'g>], rows: Expr<'g>) -> Vec<Option<Expr<'g>>> {
    let mut needed = vec![None; steps.len()];
    needed[steps.len() - 1] = Some(rows);
    for (at, &step) in steps.iter().enumerate().rev() {
        let Some(rows) = needed[at] else { continue };
        let operands = step.operands();
        for (k, &operand) in operands.iter().enumerate() {
            let test = values[operands[0]].frozen();
            let rows = match k {
                1 if step.calls(&["where"]) => test.select(rows, 0.0),
                2 => test.select(0.0, rows),
                _ => rows,
            };
            needed[operand] =
                Some(needed[operand].filter(|&known| known != rows).map_or(rows, |known| known.or(rows)));
        }
    }
    needed
}
