//! Which tests of goodness of fit a model gets.

use super::scores::Scoring;
use crate::family::Domain;
use crate::model::{Arg, Model, Part};

/// What a statistic tests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Check {
    /// A column's shape, by the Anderson-Darling statistic, or a histogram's by its deviance.
    Shape(usize),
    /// The mean square of a column's normal scores: for normal rows, chi-squared over the rows.
    Spread(usize),
    /// The largest correlation among normal scores, their sizes and the covariates.
    Dependence,
    /// The deviance of the number of rows, which an extended mixture predicts.
    Total,
    /// The deviance of the outside measurements.
    Constraints,
}

/// Whether an argument is a parameter that nothing else holds.
fn is_loose(model: &Model, arg: &Arg) -> bool {
    arg.as_param().is_some_and(|i| {
        let own = &model.parameters[i];
        own.uses == 1
            && own.lower <= 0.0
            && own.upper == f64::INFINITY
            && model.measured_params().all(|other| other != i)
    })
}

/// Whether a fit sets the spread of a part's columns freely, so that there is nothing to test in it.
fn fits_spread(model: &Model, part: &Part) -> bool {
    match part {
        // Levels have no spread.
        _ if part.columns().iter().all(|&c| model.levels(c).is_some()) => true,
        Part::Leaf(leaf) if leaf.args.len() > 1 && !leaf.family.is_discrete() => {
            let domains = leaf.family.arguments().iter().map(|argument| argument.domain);
            let has_scale = domains.clone().any(|domain| domain != Domain::Real);
            leaf.args
                .iter()
                .zip(domains)
                .all(|(arg, domain)| has_scale && domain == Domain::Real || is_loose(model, arg))
        }
        Part::Gaussian(gaussian) => gaussian.sigma.iter().all(|arg| is_loose(model, arg)),
        _ => false,
    }
}

pub(crate) fn checks(model: &Model, scoring: Scoring) -> Vec<Check> {
    let mut checks: Vec<Check> = (0..model.modelled).map(Check::Shape).collect();
    if scoring != Scoring::Binned {
        let held = model.root.factors().iter().filter(|part| !fits_spread(model, part));
        checks.extend(held.flat_map(Part::columns).map(Check::Spread));
        checks.extend((model.columns.len() > 1).then_some(Check::Dependence));
    }
    let has_held_yield = model.extended().is_some_and(|own| !own.given().all(|arg| is_loose(model, arg)));
    checks.extend(has_held_yield.then_some(Check::Total));
    checks.extend((!model.constraints.is_empty()).then_some(Check::Constraints));
    checks
}
