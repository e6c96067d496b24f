//! Logarithms of exponentials and of tails, and of their sums and products, that neither underflow nor
//! overflow. Such values are carried with their exponents apart, as far as the logarithm.

use std::f64::consts::{LN_2, LN_10, SQRT_2};

use super::ufunc::{erfcx, log_expit};
use crate::expr::Expr;
use crate::family::normal_log_cdf;
use crate::model::resolved::Step;

const LOGARITHMS: &[&str] = &["log", "log2", "log10", "log1p"];
/// The functions whose values leave the range of floats.
const EXPONENTIALS: &[&str] =
    &["exp", "exp2", "exp10", "expm1", "cosh", "erfcx", "erfc", "ndtr", "erf", "expit", "tanh"];
/// An exponent that is far from overflow, even when it is squared in a second derivative.
const LARGE: f64 = 200.0;

/// `factor exp(exponent)`
#[derive(Clone, Copy)]
struct Scaled<'g> {
    factor: Expr<'g>,
    exponent: Expr<'g>,
}

/// `plain + scaled`. Plain parts add up first, so that they cancel exactly in `1 + erf(x)`.
#[derive(Clone, Copy)]
struct Split<'g> {
    plain: Option<Expr<'g>>,
    scaled: Option<Scaled<'g>>,
}

impl<'g> Scaled<'g> {
    fn exp(exponent: Expr<'g>) -> Self {
        Self { factor: exponent.number(1.0), exponent }
    }

    fn plus(self, other: Self) -> Self {
        // A term whose factor is 0 must not set the scale, and may then lie far above it.
        let height = |term: Self| term.factor.select(term.exponent, f64::MIN);
        let top = height(self).max(height(other)).max(f64::MIN).frozen();
        let rescaled = |Self { factor, exponent }: Self| match factor.as_number() {
            Some(_) => factor * (exponent - top).exp(),
            None => factor * (exponent - top).min(LARGE).exp(),
        };
        Self { factor: rescaled(self) + rescaled(other), exponent: top }
    }

    fn ln(self) -> Expr<'g> {
        if self.factor.as_number().is_some() {
            return self.factor.ln() + self.exponent;
        }
        // Infinity times what underflows has no value, as far out in `x**4 * exp(-x)`.
        let is_lost = self.factor.equals(f64::INFINITY).and(self.exponent.lt(-700.0));
        self.factor.ln() + self.exponent + is_lost.select(f64::NAN, 0.0)
    }
}

impl<'g> From<Scaled<'g>> for Split<'g> {
    fn from(scaled: Scaled<'g>) -> Self {
        Self { plain: None, scaled: Some(scaled) }
    }
}

fn either<T: Copy>(a: Option<T>, b: Option<T>, join: impl Fn(T, T) -> T) -> Option<T> {
    a.zip(b).map(|(a, b)| join(a, b)).or(a).or(b)
}

impl<'g> Split<'g> {
    fn plain(value: Expr<'g>) -> Self {
        Self { plain: Some(value), scaled: None }
    }

    /// A function of `x` that goes from `first` to `last`, and whose `value` keeps its digits only near 0.
    /// `log_tail` is the log of the share of the way that it has gone, at an `x` below 0.
    fn sigmoid(x: Expr<'g>, value: Expr<'g>, [first, last]: [f64; 2], log_tail: fn(Expr) -> Expr) -> Self {
        let (is_far, is_early) = (x.within(-1.0, 1.0).negated(), x.lt(0.0));
        let factor = is_far.select(is_early.select(last - first, first - last), 0.0);
        Self {
            plain: Some(is_far.select(is_early.select(first, last), value)),
            scaled: Some(Scaled { factor, exponent: log_tail(-x.abs()) }),
        }
    }

    /// Multiplies or divides both parts.
    fn scale(self, by: impl Fn(Expr<'g>) -> Expr<'g>) -> Self {
        let scaled = self.scaled.map(|term| Scaled { factor: by(term.factor), ..term });
        Self { plain: self.plain.map(by), scaled }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            plain: either(self.plain, other.plain, |a, b| a + b),
            scaled: either(self.scaled, other.scaled, Scaled::plus),
        }
    }

    fn joined(self) -> Scaled<'g> {
        let plain = self.plain.map(|factor| Scaled { factor, exponent: factor.number(0.0) });
        either(plain, self.scaled, Scaled::plus).expect("it has a part")
    }

    /// Its power `exponent`, where `raise` takes that of a plain value.
    fn raised(self, exponent: Expr<'g>, raise: impl Fn(Expr<'g>) -> Expr<'g>) -> Self {
        let base = self.joined();
        Scaled { factor: raise(base.factor), exponent: base.exponent * exponent }.into()
    }

    fn ln_1p(self) -> Expr<'g> {
        let Scaled { factor, exponent } = self.joined();
        // Beside what is left of a value so large, the 1 is still nothing.
        let excess = (exponent - LARGE).max(0.0).frozen();
        (factor * (exponent - excess).exp()).ln_1p() + excess
    }
}

/// The operands through which a step hands on an exponent.
fn carried(step: Step) -> Vec<usize> {
    let mut operands = step.operands();
    match step.name() {
        "add" | "subtract" | "multiply" | "divide" | "negative" | "positive" | "square" | "sqrt"
        | "reciprocal" | "absolute" | "fabs" | "" => {}
        "power" | "float_power" => operands.truncate(1),
        "where" => operands = operands.split_off(1),
        _ => operands.clear(),
    }
    operands
}

/// Follows an expression's steps in order.
pub(crate) struct Logarithms<'s, 'g> {
    steps: &'s [Step],
    /// Whether each step lies under a logarithm that holds an exponential. Empty if there is no logarithm.
    is_wanted: Vec<bool>,
    splits: Vec<Option<Split<'g>>>,
}

impl<'s, 'g> Logarithms<'s, 'g> {
    pub fn new(steps: &'s [Step]) -> Self {
        let count = if steps.iter().any(|step| step.calls(LOGARITHMS)) { steps.len() } else { 0 };
        let (mut is_exponential, mut is_wanted) = (Vec::<bool>::new(), vec![false; count]);
        for &step in &steps[..count] {
            is_exponential
                .push(step.calls(EXPONENTIALS) || carried(step).iter().any(|&at| is_exponential[at]));
        }
        for (at, &step) in steps[..count].iter().enumerate().rev() {
            if step.calls(LOGARITHMS) {
                step.operands().into_iter().for_each(|at| is_wanted[at] |= is_exponential[at]);
            } else if is_wanted[at] {
                carried(step).into_iter().for_each(|at| is_wanted[at] = true);
            }
        }
        Self { steps, is_wanted, splits: vec![None; count] }
    }

    /// Takes in a step, and gives its value if it is such a logarithm. `guard` has made its `args` harmless
    /// on rows that do not need them.
    pub fn follow(
        &mut self,
        at: usize,
        args: &[Expr<'g>],
        guard: impl Fn(Expr<'g>) -> Expr<'g>,
    ) -> Option<Expr<'g>> {
        let step = self.steps[at];
        if !(*self.is_wanted.get(at)? || step.calls(LOGARITHMS)) {
            return None;
        }
        let guarded = |split: Split<'g>| Split {
            plain: split.plain.map(&guard),
            scaled: split
                .scaled
                .map(|term| Scaled { factor: guard(term.factor), exponent: guard(term.exponent) }),
        };
        let parts = step.operands().into_iter().zip(args);
        let parts: Vec<_> =
            parts.map(|(at, &arg)| self.splits[at].map_or(Split::plain(arg), guarded)).collect();
        let operand = Some(parts[0]).filter(|part| part.scaled.is_some());
        match step.name() {
            "log" => Some(operand?.joined().ln()),
            "log2" => Some(operand?.joined().ln() / LN_2),
            "log10" => Some(operand?.joined().ln() / LN_10),
            "log1p" => Some(operand?.ln_1p()),
            _ => {
                self.splits[at] = exponential(step, args).or_else(|| combined(step, args, &parts));
                None
            }
        }
    }
}

/// The value of one of the [`EXPONENTIALS`].
fn exponential<'g>(step: Step, args: &[Expr<'g>]) -> Option<Split<'g>> {
    let x = args[0];
    let sigmoid = |ends, log_tail| Split::sigmoid(x, step.apply(args), ends, log_tail);
    Some(match step.name() {
        "exp" => Scaled::exp(x).into(),
        "exp2" => Scaled::exp(x * LN_2).into(),
        "exp10" => Scaled::exp(x * LN_10).into(),
        "expm1" => {
            let is_far = x.within(-1.0, 1.0).negated();
            let scaled = Scaled { factor: is_far, exponent: x };
            Split { plain: Some(is_far.select(-1.0, is_far.select(0.0, x).exp_m1())), scaled: Some(scaled) }
        }
        "cosh" => Split::from(Scaled::exp(x).plus(Scaled::exp(-x))).scale(|part| part * 0.5),
        "erfcx" => {
            let (is_growing, half) = (x.lt(0.0), x.lt(0.0).select(x, 0.0));
            let factor = is_growing.select(super::ufunc::erfc(half), erfcx(is_growing.select(0.0, x)));
            // It is there to cancel a Gaussian, of which only rounding would be left so far out.
            Scaled { factor, exponent: half.square() + x.lt(-1e6).select(f64::NAN, 0.0) }.into()
        }
        "ndtr" => sigmoid([0.0, 1.0], normal_log_cdf),
        "erfc" => sigmoid([2.0, 0.0], |x| normal_log_cdf(x * SQRT_2)),
        "erf" => sigmoid([-1.0, 1.0], |x| normal_log_cdf(x * SQRT_2)),
        "expit" => sigmoid([0.0, 1.0], log_expit),
        "tanh" => sigmoid([-1.0, 1.0], |x| log_expit(x * 2.0)),
        _ => return None,
    })
}

/// The value of a step that hands on an exponent, if it has any; `parts` are its operands.
fn combined<'g>(step: Step, args: &[Expr<'g>], parts: &[Split<'g>]) -> Option<Split<'g>> {
    let is_plain = |k: usize| parts[k].scaled.is_none();
    let raised = |exponent: f64| parts[0].raised(args[0].number(exponent), |x| step.apply(&[x]));
    Some(match (step, step.name()) {
        (_, "power" | "float_power") => {
            let Scaled { factor, exponent } = parts[0].joined();
            let is_positive = factor.number(0.0).lt(factor);
            let exponent = (exponent + is_positive.select(factor, 1.0).ln()) * args[1];
            Scaled { factor: is_positive.select(1.0, factor).pow(args[1]), exponent }.into()
        }
        _ if (0..parts.len()).all(is_plain) => return None,
        (Step::Power(_, n), _) => raised(f64::from(n)),
        (_, "square") => raised(2.0),
        (_, "sqrt") => raised(0.5),
        (_, "reciprocal") => raised(-1.0),
        (_, "absolute" | "fabs" | "positive") => raised(1.0),
        (_, "negative") => parts[0].scale(|part| -part),
        (_, "add") => parts[0].plus(parts[1]),
        (_, "subtract") => parts[0].plus(parts[1].scale(|part| -part)),
        (_, "multiply") if is_plain(0) => parts[1].scale(|part| args[0] * part),
        (_, "multiply" | "divide") if is_plain(1) => parts[0].scale(|part| step.apply(&[part, args[1]])),
        (_, "multiply" | "divide") => {
            let [a, b] = [parts[0].joined(), parts[1].joined()];
            let exponent =
                if step.calls(&["divide"]) { a.exponent - b.exponent } else { a.exponent + b.exponent };
            Scaled { factor: step.apply(&[a.factor, b.factor]), exponent }.into()
        }
        (_, "where") => {
            let [yes, no] = [parts[1].joined(), parts[2].joined()];
            let (factor, exponent) =
                (args[0].select(yes.factor, no.factor), args[0].select(yes.exponent, no.exponent));
            Scaled { factor, exponent }.into()
        }
        _ => return None,
    })
}
