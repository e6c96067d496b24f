//! What a shape's formula says of its parameters: the power of `x` that each is measured in, and which are places.

use super::structure::Step;
use super::ufunc::UFUNCS;

/// The unit of one argument of a `Density`.
#[derive(Clone, Copy, Default)]
pub struct Unit {
    /// 1 for a width, -1 for a rate, 0 for a pure number.
    pub power: f64,
    /// Whether it is set against `x`, as `m` is in `x - m` and in `x² - m²`.
    pub is_place: bool,
}

/// The operands that have one unit, as those of a sum do.
fn peers(step: Step) -> Vec<usize> {
    let mut operands = step.operands();
    let is_sum = step.calls(&["add", "subtract", "negative", "positive", "hypot", "remainder"]);
    match step.calls(&["where"]) {
        true => operands.split_off(1),
        false if is_sum || step.switches() => operands,
        false => Vec::new(),
    }
}

/// Sums of steps' powers, with factors, that must be 0.
fn equations(at: usize, step: Step) -> Vec<Vec<(usize, f64)>> {
    let (operands, peers) = (step.operands(), peers(step));
    let product = |factors: &[f64]| {
        vec![operands.iter().copied().zip(factors.iter().copied()).chain([(at, -1.0)]).collect()]
    };
    let pure = |steps: &[usize]| steps.iter().map(|&k| vec![(k, 1.0)]).collect::<Vec<_>>();
    let name = match step {
        Step::Power(_, n) => return product(&[f64::from(n)]),
        Step::Apply(ufunc, _) => UFUNCS[usize::from(ufunc)].name,
        _ => return Vec::new(),
    };
    match name {
        "multiply" => product(&[1.0, 1.0]),
        "divide" => product(&[1.0, -1.0]),
        "square" => product(&[2.0]),
        "sqrt" => product(&[0.5]),
        "reciprocal" => product(&[-1.0]),
        "power" | "float_power" => pure(&operands[1..]),
        "log" | "log2" | "log10" => pure(&[at]),
        _ if peers.is_empty() => [pure(&operands), pure(&[at])].concat(),
        _ => peers.iter().map(|&k| vec![(k, 1.0), (at, -1.0)]).collect(),
    }
}

/// The unit of each step. `is_number` tells which are plain numbers: in a sum one has any unit, and as a factor none.
/// Where the formula leaves a unit open, or contradicts itself, the guess is the first that comes to hand.
pub(super) fn units(steps: &[Step], is_number: impl Fn(Step) -> bool) -> Vec<Unit> {
    let mut open = Vec::new();
    for (at, &step) in steps.iter().enumerate() {
        let is_kept =
            |equation: &Vec<(usize, f64)>| peers(step).is_empty() || !is_number(steps[equation[0].0]);
        open.extend(equations(at, step).into_iter().filter(is_kept));
    }
    let given = |&step: &Step| if step == Step::X { Some(1.0) } else { is_number(step).then_some(0.0) };
    let mut powers: Vec<Option<f64>> = steps.iter().map(given).collect();
    for at in (0..steps.len()).rev() {
        let mut has_news = powers[at].is_none();
        powers[at].get_or_insert(0.0);
        while std::mem::take(&mut has_news) {
            open.retain(|equation| {
                let mut unknown = equation.iter().filter(|(k, _)| powers[*k].is_none());
                let Some(&(k, _)) = unknown.next() else { return false };
                if unknown.any(|term| term.0 != k) {
                    return true;
                }
                let known: f64 = equation.iter().map(|&(k, factor)| factor * powers[k].unwrap_or(0.0)).sum();
                let factor: f64 = equation.iter().filter(|term| term.0 == k).map(|term| term.1).sum();
                (powers[k], has_news) = (Some(-known / factor).filter(|power| power.is_finite()), true);
                false
            });
        }
    }
    let (mut has_x, mut places) = (Vec::<bool>::new(), vec![false; steps.len()]);
    steps.iter().for_each(|&step| has_x.push(step == Step::X || step.operands().iter().any(|&k| has_x[k])));
    for (at, &step) in steps.iter().enumerate().rev() {
        let is_power = matches!(step, Step::Power(..))
            || step.calls(&["square"])
            || step.operands().windows(2).any(|pair| pair[0] == pair[1]);
        let reached = if is_power && places[at] { step.operands() } else { peers(step) };
        // The terms of a difference from `x`, but not a width that is added to the square of one.
        let is_against = places[at]
            || step.calls(&["subtract"]) && has_x[at]
            || reached.iter().any(|&k| steps[k] == Step::X);
        for k in reached {
            places[k] |= is_against && !has_x[k];
        }
    }
    let unit = |(power, is_place): (Option<f64>, bool)| Unit {
        power: power.unwrap_or(0.0),
        is_place: is_place && power == Some(1.0),
    };
    powers.into_iter().zip(places).map(unit).collect()
}
