//! The limits that an expression may run into: a rate's 0, a probability's 0 and 1, a density's 0.

use super::{Arg, Model, Part, Scope, Weight};
use crate::expr::Expr;
use crate::family::Domain;

/// Functions that never go below 0, and those of them that never pass 1 either.
const NOT_NEGATIVE: &[&str] = &["exp", "exp2", "exp10", "square", "absolute", "fabs", "hypot", "erfc"];
const WITHIN_ONE: &[&str] = &["expit", "ndtr"];
/// With these, an expression keeps to its range by itself, and may rest on the limit for whole stretches.
const CLIPS: &[&str] = &["maximum", "minimum", "fmax", "fmin"];

/// One limit of one argument.
pub struct Margin<'m> {
    /// The part whose argument it is, and which of its arguments or weights.
    part: &'m Part,
    index: usize,
    /// `None` for the weight that the others leave, and for a yield that may be negative.
    arg: Option<&'m Arg>,
    /// 0 for a lower limit, and 1 for an upper.
    limit: u8,
}

impl Arg {
    /// The limits of `domain` that it can cross as its parameters move. A bare parameter has bounds instead.
    fn crossable(&self, domain: Domain) -> &'static [u8] {
        let last = self.0[self.0.len() - 1];
        let is_kept = self.0.len() == 1 || last.calls(WITHIN_ONE) || last.calls(CLIPS);
        match (domain, last.calls(NOT_NEGATIVE)) {
            _ if is_kept => &[],
            (Domain::NonNegative, false) => &[0],
            (Domain::Probability, false) => &[0, 1],
            (Domain::Probability, true) => &[1],
            _ => &[],
        }
    }
}

impl Model {
    /// The limits that the parameters which are not `held` may run into.
    pub fn margins(&self, held: &[bool]) -> Vec<Margin<'_>> {
        let (mut found, is_moved) = (Vec::new(), |arg: &Arg| arg.params().any(|i| !held[i]));
        self.root.walk(&mut |part| {
            let mut watch = |index, arg, domain| {
                let limits = Arg::crossable(arg, domain).iter().filter(|_| is_moved(arg));
                found.extend(limits.map(|&limit| Margin { part, index, arg: Some(arg), limit }));
            };
            match part {
                Part::Leaf(leaf) => {
                    for (k, (arg, argument)) in leaf.args.iter().zip(leaf.family.arguments()).enumerate() {
                        watch(k, arg, argument.domain);
                    }
                }
                Part::Mixture(mixture) => {
                    for (k, weight) in mixture.weights.iter().enumerate() {
                        if let (Weight::Given(arg), false) = (weight, mixture.dips.contains(&k)) {
                            watch(k, arg, Domain::NonNegative);
                        }
                    }
                    let dips = mixture.dips.iter().filter(|_| part.args().into_iter().any(is_moved));
                    found.extend(dips.map(|&index| Margin { part, index, arg: None, limit: 0 }));
                    let given: Vec<_> = mixture.given().collect();
                    let may_overrun = match given[..] {
                        [only] => only.crossable(Domain::Probability).contains(&1),
                        _ => true,
                    };
                    let rest = mixture.weights.iter().position(|weight| !matches!(weight, Weight::Given(_)));
                    let rest = rest.filter(|_| may_overrun && given.iter().any(|arg| is_moved(arg)));
                    found.extend(rest.map(|index| Margin { part, index, arg: None, limit: 0 }));
                }
                Part::Gaussian(_) | Part::Joint(_) => {}
            }
        });
        found
    }
}

impl Margin<'_> {
    /// How far the argument is inside the limit.
    pub fn slack<'g>(&self, scope: &Scope<'g>) -> Expr<'g> {
        match (self.arg, self.part) {
            (Some(arg), _) if self.limit == 0 => scope.eval(arg),
            (Some(arg), _) => 1.0 - scope.eval(arg),
            (None, Part::Mixture(mixture)) if mixture.extended => scope.headroom(mixture, self.index),
            (None, Part::Mixture(mixture)) => scope.remainder(mixture),
            (None, _) => unreachable!("only a mixture has a weight that is left over"),
        }
    }

    /// The covariates on which that depends.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<usize> = match (self.arg, self.part) {
            (None, Part::Mixture(mixture)) => mixture.given().flat_map(Arg::columns).collect(),
            (arg, _) => arg.into_iter().flat_map(Arg::columns).collect(),
        };
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The statement that the argument is at the limit.
    pub fn describe(&self, model: &Model) -> String {
        let what = match self.part {
            Part::Leaf(leaf) => {
                format!(
                    "{}'s {}",
                    super::display::title(leaf.family.name()),
                    leaf.family.arguments()[self.index].name
                )
            }
            Part::Mixture(mixture) if mixture.dips.contains(&self.index) => {
                format!("the lowest density under component {}", self.index + 1)
            }
            Part::Mixture(mixture) if mixture.extended => {
                format!("the yield of component {}", self.index + 1)
            }
            _ => format!("the weight of component {}", self.index + 1),
        };
        let within = if model.is_table() {
            format!("in {}, ", model.label(self.part.columns()[0]))
        } else {
            String::new()
        };
        format!("{within}{what} is {}", self.limit)
    }
}
