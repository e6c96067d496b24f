//! What a shape's formula says of its parameters: the power of `x` that each is measured in, and which are places.

use crate::model::probability::ufunc::UFUNCS;
use crate::model::resolved::Step;

/// The unit of one parameter of a `Density`.
#[derive(Clone, Copy)]
pub struct Unit {
    /// 1 for a width, -1 for a rate, 0 for a pure number.
    pub power: f64,
    /// Whether it is set against `x`, as `m` is in `x - m` and in `x² - m²`.
    pub is_place: bool,
}

/// A step's power: a constant, then a factor on each parameter's power.
type Form = Vec<f64>;

fn add(to: &mut Form, factor: f64, other: &Form) {
    to.iter_mut().zip(other).for_each(|(to, other)| *to += factor * other);
}

/// The operands that have one unit, as those of a sum do.
fn peers(step: Step) -> Vec<usize> {
    let is_sum = step.calls(&["add", "subtract", "negative", "positive", "hypot", "remainder"]);
    match step.calls(&["where"]) {
        true => step.operands().split_off(1),
        false if is_sum || step.switches() => step.operands(),
        false => Vec::new(),
    }
}

/// The forms that must be 0, and then those that had better be: the operands of logarithms and of free powers.
/// A plain number has any unit in a sum, and none as a factor.
fn conditions(steps: &[Step], params: &[usize]) -> Vec<Form> {
    let zero = vec![0.0; 1 + params.len()];
    let (mut forms, mut musts, mut wishes) = (Vec::<Option<Form>>::new(), Vec::new(), Vec::new());
    for (at, &step) in steps.iter().enumerate() {
        let operands = || step.operands().into_iter().map(|k| forms[k].clone());
        let product = |factors: &[f64]| {
            let terms = operands().zip(factors).filter_map(|(form, &factor)| Some((form?, factor)));
            terms.fold(None, |sum: Option<Form>, (form, factor)| {
                let mut sum = sum.unwrap_or(zero.clone());
                add(&mut sum, factor, &form);
                Some(sum)
            })
        };
        let alone = |k: usize| (0..zero.len()).map(|j| f64::from(j == k)).collect();
        let name = if let Step::Apply(ufunc, _) = step { UFUNCS[usize::from(ufunc)].name } else { "" };
        let form = match (step, name) {
            (Step::X, _) => Some(alone(0)),
            (Step::Power(_, n), _) => product(&[f64::from(n)]),
            (_, "") => params.iter().position(|&own| own == at).map(|k| alone(k + 1)),
            (_, "multiply") => product(&[1.0, 1.0]),
            (_, "divide") => product(&[1.0, -1.0]),
            (_, "square") => product(&[2.0]),
            (_, "sqrt") => product(&[0.5]),
            (_, "reciprocal") => product(&[-1.0]),
            (_, "power" | "float_power" | "log" | "log2" | "log10") => {
                wishes.extend(operands().flatten());
                Some(zero.clone())
            }
            _ if peers(step).is_empty() => {
                musts.extend(operands().flatten());
                Some(zero.clone())
            }
            _ => peers(step).into_iter().filter_map(|k| forms[k].clone()).reduce(|first, mut other| {
                add(&mut other, -1.0, &first);
                musts.push(other);
                first
            }),
        };
        forms.push(form);
    }
    musts.into_iter().chain(forms.pop().flatten()).chain(wishes).collect()
}

/// For each step, whether it is a term of a difference from `x`, or the root of one.
fn places(steps: &[Step]) -> Vec<bool> {
    let (mut has_x, mut places) = (Vec::<bool>::new(), vec![false; steps.len()]);
    steps.iter().for_each(|&step| has_x.push(step == Step::X || step.operands().iter().any(|&k| has_x[k])));
    for (at, &step) in steps.iter().enumerate().rev() {
        let operands = step.operands();
        let is_power =
            matches!(step, Step::Power(..)) || step.calls(&["square"]) || operands.get(1) == operands.first();
        let reached = if is_power && places[at] { operands } else { peers(step) };
        // A width is added to a square, and not taken from it.
        let is_against = places[at]
            || step.calls(&["subtract"]) && has_x[at]
            || reached.iter().any(|&k| steps[k] == Step::X);
        reached.into_iter().for_each(|k| places[k] |= is_against && !has_x[k]);
    }
    places
}

/// The units of the steps that are `params`. A condition that contradicts those before it is passed over, and
/// a unit that they leave open is none.
pub(crate) fn units(steps: &[Step], params: &[usize]) -> Vec<Unit> {
    let mut solved = Vec::<(usize, Form)>::new();
    for mut form in conditions(steps, params) {
        for (k, pivot) in &solved {
            let factor = -form[*k] / pivot[*k];
            add(&mut form, factor, pivot);
        }
        solved.extend((1..form.len()).rfind(|&k| form[k].abs() > 1e-9).map(|k| (k, form)));
    }
    let mut powers: Form = (0..=params.len()).map(|k| f64::from(k == 0)).collect();
    for (k, form) in solved.iter().rev() {
        powers[*k] = (-crate::math::linalg::dot(form, &powers) / form[*k] * 60.0).round() / 60.0;
    }
    let places = places(steps);
    params
        .iter()
        .zip(&powers[1..])
        .map(|(&at, &power)| Unit { power, is_place: places[at] && power == 1.0 })
        .collect()
}
