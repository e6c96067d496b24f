//! The limits that an expression may run into: a rate's 0, a probability's 0 and 1, a density's 0.

use crate::error::show;
use crate::expr::Expr;
use crate::family::{Argument, Domain};
use crate::model::density::{Density, Spot};
use crate::model::resolved::Step;
use crate::model::spec::display::title;
use crate::model::{Arg, Leaf, Mixture, Model, Part, Scope, Weight};

/// Functions that never go below 0, and those of them that never pass 1 either.
const NOT_NEGATIVE: &[&str] = &["exp", "exp2", "exp10", "square", "absolute", "fabs", "hypot", "erfc"];
const WITHIN_ONE: &[&str] = &["expit", "ndtr"];
/// With these, an expression keeps to its range by itself, and may rest on the limit for whole stretches.
const CLIPS: &[&str] = &["maximum", "minimum", "fmax", "fmin"];

/// One limit that an expression may run into.
#[derive(Clone, Copy)]
pub struct Margin<'m> {
    part: &'m Part,
    kind: Kind<'m>,
}

#[derive(Clone, Copy)]
enum Kind<'m> {
    /// That of one of a leaf's arguments, or of a mixture's weights.
    Argument { index: usize, arg: &'m Arg, limit: f64 },
    /// The 0 of the weight that a mixture's given ones leave.
    Remainder { index: usize, mixture: &'m Mixture },
    /// The 0 of a mixture's density, under a component whose yield may be negative.
    Dip { index: usize, mixture: &'m Mixture },
    /// The 0 of a shape at one of its `zeros`.
    Zero { leaf: &'m Leaf, density: &'m Density, zero: (usize, Spot) },
}

impl Arg {
    /// The limits of `domain` that it can cross as its parameters move. A bare parameter has bounds instead.
    pub(crate) fn crossable(&self, domain: Domain) -> &'static [f64] {
        let last = self.0[self.0.len() - 1];
        let is_kept = self.0.len() == 1
            || matches!(last, Step::Pick { .. })
            || last.calls(WITHIN_ONE)
            || last.calls(CLIPS);
        match (domain, last.calls(NOT_NEGATIVE)) {
            _ if is_kept => &[],
            (Domain::NonNegative, false) => &[0.0],
            (Domain::Probability, false) => &[0.0, 1.0],
            (Domain::Probability, true) => &[1.0],
            (Domain::PositiveOrInfinite, _) if last.calls(&["divide", "reciprocal"]) => &[f64::INFINITY],
            _ => &[],
        }
    }

    fn margins(&self, index: usize, domain: Domain) -> impl Iterator<Item = Kind<'_>> {
        self.crossable(domain).iter().map(move |&limit| Kind::Argument { index, arg: self, limit })
    }
}

/// An argument's domain, with the limits at which a likelihood may have its maximum. That of a hazard rate is
/// one, if the rows there are all censored.
fn reachable(argument: &Argument) -> Domain {
    if argument.name == "rate" { Domain::NonNegative } else { argument.domain }
}

impl Leaf {
    fn margins(&self) -> Vec<Kind<'_>> {
        let Some(density) = self.family.density() else {
            let arguments = self.args.iter().zip(self.family.arguments()).enumerate();
            return arguments.flat_map(|(k, (arg, argument))| arg.margins(k, reachable(argument))).collect();
        };
        density.zeros().into_iter().map(|zero| Kind::Zero { leaf: self, density, zero }).collect()
    }
}

impl Mixture {
    fn margins(&self) -> Vec<Kind<'_>> {
        let may_overrun = match self.given().collect::<Vec<_>>()[..] {
            [only] => only.crossable(Domain::Probability).contains(&1.0),
            _ => true,
        };
        let (mut found, mut rest) = (Vec::new(), None);
        for (index, weight) in self.weights.iter().enumerate() {
            match weight {
                _ if self.dips.contains(&index) => found.push(Kind::Dip { index, mixture: self }),
                Weight::Given(arg) => found.extend(arg.margins(index, Domain::NonNegative)),
                _ => rest = rest.or(Some(Kind::Remainder { index, mixture: self })),
            }
        }
        found.extend(rest.filter(|_| may_overrun));
        found
    }
}

impl Model {
    /// The limits that the parameters which are not `held` may run into.
    pub fn margins(&self, held: &[bool]) -> Vec<Margin<'_>> {
        let mut found = Vec::new();
        self.root.walk(&mut |part| {
            let kinds = match part {
                Part::Leaf(leaf) => leaf.margins(),
                Part::Mixture(mixture) => mixture.margins(),
                Part::Gaussian(_) | Part::Joint(_) => Vec::new(),
            };
            found.extend(kinds.into_iter().map(|kind| Margin { part, kind }));
        });
        found.retain(|margin| margin.args().into_iter().flat_map(Arg::params).any(|i| !held[i]));
        found
    }
}

impl<'m> Margin<'m> {
    /// The expressions that decide it.
    fn args(&self) -> Vec<&'m Arg> {
        match self.kind {
            Kind::Argument { arg, .. } => vec![arg],
            Kind::Remainder { mixture, .. } => mixture.given().collect(),
            Kind::Dip { .. } => self.part.args(),
            Kind::Zero { leaf, .. } => leaf.args.iter().collect(),
        }
    }

    /// How far the expression is inside the limit.
    pub fn slack<'g>(&self, scope: &Scope<'g>) -> Expr<'g> {
        match self.kind {
            Kind::Argument { arg, limit: 0.0, .. } => scope.eval(arg),
            Kind::Argument { arg, limit: f64::INFINITY, .. } => scope.eval(arg).recip(),
            Kind::Argument { arg, limit, .. } => limit - scope.eval(arg),
            Kind::Remainder { mixture, .. } => scope.remainder(&mixture.weights),
            Kind::Dip { index, mixture } => scope.headroom(mixture, index),
            Kind::Zero { leaf, density, zero } => density.at_zero(zero, &scope.args(&leaf.args)),
        }
    }

    /// The covariates on which that depends.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<usize> = self.args().into_iter().flat_map(Arg::columns).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The statement that the expression is at the limit.
    pub fn describe(&self, model: &Model) -> String {
        let statement = match (self.kind, self.part) {
            (Kind::Argument { index, limit, .. }, Part::Leaf(Leaf { family, .. })) => {
                format!("{}'s {} is {}", title(family.name()), family.arguments()[index].name, show(limit))
            }
            (Kind::Argument { index, .. } | Kind::Remainder { index, .. }, part) => {
                let amount = if matches!(part, Part::Mixture(mixture) if mixture.extended) {
                    "yield"
                } else {
                    "weight"
                };
                format!("the {amount} of component {} is 0", index + 1)
            }
            (Kind::Dip { index, .. }, _) => format!("the lowest density under component {} is 0", index + 1),
            (Kind::Zero { zero: (_, Spot::Trough), .. }, _) => {
                "the Density touches 0 inside its support".into()
            }
            (Kind::Zero { leaf, zero: (_, Spot::End(end)), .. }, _) => {
                format!("the Density is 0 at {}", show(model.value(&leaf.args[end], &[])))
            }
        };
        match model.is_table() {
            true => format!("in {}, {statement}", model.label(self.part.columns()[0])),
            false => statement,
        }
    }
}
