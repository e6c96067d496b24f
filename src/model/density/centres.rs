//! Where a shape's formula may have a peak too narrow for any scan: where a difference in it is 0, or an
//! exponent is level.

use crate::expr::{Differentiator, Expr};
use crate::model::probability::expression::depends;
use crate::model::resolved::Step;

/// The most of each kind that are followed in one shape.
const MAX_CENTRES: usize = 64;

/// The `x` at which each difference or logarithm is 0, if its formula can be undone step by step. `values`
/// are those of the steps. A centre is NaN where there is no such `x`.
pub(crate) fn solved<'g>(steps: &[Step], values: &[Expr<'g>]) -> Vec<Expr<'g>> {
    let has_x = depends(steps, |step| step == Step::X);
    let is_difference =
        |&at: &usize| has_x[at] && steps[at].calls(&["add", "subtract", "log", "log2", "log10"]);
    // The last step's zeros mean nothing, since a shape is known only up to a constant.
    let zeros = (0..steps.len() - 1).rev().filter(is_difference).map(|at| (at, values[0].number(0.0)));
    let mut centres = solve(steps, values, zeros.collect());
    // The scan tries the formula's own numbers anyway.
    centres.retain(|centre| !values.contains(centre));
    centres
}

/// The places of the kinks that a parameter moves, where they can be solved for likewise.
pub(crate) fn kinks<'g>(steps: &[Step], values: &[Expr<'g>]) -> Vec<Expr<'g>> {
    let has_x = depends(steps, |step| step == Step::X);
    let has_param = depends(steps, |step| matches!(step, Step::Param(_)));
    let equation = |at: usize| match steps[at].operands()[..] {
        [a, b] if has_x[a] != has_x[b] => Some(if has_x[a] { (a, values[b]) } else { (b, values[a]) }),
        _ => None,
    };
    solve(
        steps,
        values,
        (0..steps.len()).filter(|&at| has_param[at] && steps[at].switches()).filter_map(equation).collect(),
    )
}

/// The distinct `x` at which any of the `pending` steps has its target value.
fn solve<'g>(steps: &[Step], values: &[Expr<'g>], mut pending: Vec<(usize, Expr<'g>)>) -> Vec<Expr<'g>> {
    let has_x = depends(steps, |step| step == Step::X);
    let (mut centres, mut budget) = (Vec::new(), 32 * MAX_CENTRES);
    while let Some((at, target)) = pending.pop().filter(|_| centres.len() < MAX_CENTRES && budget > 0) {
        budget -= 1;
        let operands = steps[at].operands();
        match operands.iter().filter(|&&k| has_x[k]).collect::<Vec<_>>()[..] {
            [] => centres.extend((!centres.contains(&target)).then_some(target)),
            [&inner] => {
                let other = operands.iter().find(|&&k| !has_x[k]).map_or(target, |&k| values[k]);
                let sources = undone(steps[at], target, other, inner == operands[0]);
                pending.extend(sources.into_iter().map(|source| (inner, source)));
            }
            [&a, &b] if a == b && steps[at].calls(&["multiply"]) => {
                pending.extend([(a, target.sqrt()), (a, -target.sqrt())]);
            }
            _ => {}
        }
    }
    centres
}

/// The operands that give a step the value `y`. `other` is its other operand, which comes second if this one
/// `is_first`.
fn undone<'g>(step: Step, y: Expr<'g>, other: Expr<'g>, is_first: bool) -> Vec<Expr<'g>> {
    let root = |n: i32| y.abs().pow(1.0 / f64::from(n));
    vec![match (step, step.name()) {
        (Step::Power(_, n), _) if n % 2 == 0 => return vec![root(n), -root(n)],
        (Step::Power(_, n), _) => root(n) * y.sign(),
        (_, "square") => return vec![y.sqrt(), -y.sqrt()],
        (_, "absolute" | "fabs") => return vec![y, -y],
        (_, "add") => y - other,
        (_, "subtract") if is_first => y + other,
        (_, "subtract") => other - y,
        (_, "multiply") => y / other,
        (_, "divide") if is_first => y * other,
        (_, "divide") => other / y,
        (_, "power" | "float_power") if is_first => y.pow(other.recip()),
        (_, "power" | "float_power") => y.ln() / other.ln(),
        (_, "negative") => -y,
        (_, "reciprocal") => y.recip(),
        (_, "sqrt") => y.square(),
        (_, "exp") => y.ln(),
        (_, "log") => y.exp(),
        (_, "log1p") => y.exp_m1(),
        (_, "log2") => y.number(2.0).pow(y),
        (_, "log10") => y.number(10.0).pow(y),
        _ => return Vec::new(),
    }]
}

/// Functions of `x` whose roots are the centres that cannot be [`solved`] for.
pub(crate) fn implicit<'g>(steps: &[Step], values: &[Expr<'g>], x: Expr<'g>) -> Vec<Expr<'g>> {
    let has_x = depends(steps, |step| step == Step::X);
    let is_tangle = |step: Step| {
        let varying: Vec<usize> = step.operands().into_iter().filter(|&k| has_x[k]).collect();
        match step.name() {
            "add" | "subtract" => varying.len() == 2 || varying.iter().any(|&k| !is_undone(steps[k], &has_x)),
            "sin" | "cos" | "tan" | "remainder" => !varying.is_empty(),
            _ => false,
        }
    };
    let (is_tangled, mut differentiator) = (depends(steps, is_tangle), Differentiator::new(x.graph, &[x]));
    let mut found = Vec::new();
    for &step in steps {
        let operands = step.operands();
        let is_square = matches!(step, Step::Power(..))
            || step.calls(&["square"])
            || step.calls(&["multiply"]) && operands[0] == operands[1];
        let peaked = match step.name() {
            "exp" | "exp2" | "exp10" | "logaddexp" | "reciprocal" | "cosh" => &operands[..],
            "divide" => &operands[1..],
            "power" | "float_power" => &operands[..],
            _ if is_square => &operands[..1],
            _ => &[],
        };
        for &k in peaked.iter().filter(|&&k| is_tangled[k]) {
            let function = if is_square { values[k] } else { differentiator.gradient(values[k])[0] };
            found.extend((function.varies() && !found.contains(&function)).then_some(function));
        }
    }
    found.truncate(MAX_CENTRES);
    found
}

/// Whether [`solved`] can pass through a step.
fn is_undone(step: Step, has_x: &[bool]) -> bool {
    let graph = crate::expr::Graph::default();
    let any = graph.number(1.0);
    let mut varying: Vec<usize> = step.operands().into_iter().filter(|&k| has_x[k]).collect();
    varying.dedup();
    step == Step::X || varying.len() == 1 && !undone(step, any, any, true).is_empty()
}
