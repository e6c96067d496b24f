//! How a null model lies inside an alternative, which decides the law of their likelihood ratio.

use super::FittedModel;
use crate::error::{Error, Result};
use crate::fit::embedding::{embed, targets};
use crate::fit::{Problem, moved_by, representative};
use crate::model::Transform;
use crate::parallel::Control;

#[derive(Debug, PartialEq)]
pub enum Nesting {
    /// At an inner point.
    Regular,
    /// With just this parameter on a bound.
    Boundary(String),
    /// Nested, but chi-squared does not hold, for this reason.
    Irregular(String),
    /// Not nested.
    Separate,
}

/// The alternative's parameters at the null's fit.
pub(super) type Place = Vec<f64>;

pub(super) fn covariates(FittedModel { model, data, .. }: FittedModel) -> Vec<(String, Vec<f64>)> {
    let column = |c: usize| representative(model, data, !data.layout.is_plain()).columns[c].to_vec();
    (model.modelled..model.columns.len()).map(|c| (model.columns[c].clone(), column(c))).collect()
}

/// Sets `place`, if the null is regular or on a boundary.
pub(super) fn nesting(
    null: FittedModel,
    alt: FittedModel,
    place: &mut Place,
    control: &Control,
) -> Result<Nesting> {
    match classify(null, alt, place, control) {
        Err(error @ (Error::Stopped | Error::Limit(_))) => Err(error),
        Err(_) if null.estimates.at_bound.contains(&true) || !null.estimates.at_limit.is_empty() => {
            Ok(Nesting::Irregular("the null's own fit is on a bound".into()))
        }
        found => Ok(found.unwrap_or(Nesting::Separate)),
    }
}

fn classify(null: FittedModel, alt: FittedModel, place: &mut Place, control: &Control) -> Result<Nesting> {
    let model = alt.model;
    if let Some(model) = [model, null.model].into_iter().find(|model| !model.edge_params().is_empty()) {
        let reason = format!("{} moves the support", model.names(model.edge_params().into_iter().take(1)));
        let is_wider = alt.model.degrees_of_freedom() > null.model.degrees_of_freedom()
            && alt.estimates.loglik >= null.estimates.loglik;
        return Ok(if is_wider { Nesting::Irregular(reason) } else { Nesting::Separate });
    }
    let usable = null.model.usable(&null.estimates.values);
    let narrower = (&**null.model, &usable[..]);
    let data = targets(narrower, model, &[covariates(alt), covariates(null)].concat(), control)?;
    let Some((solution, mut request)) = embed(narrower, (model, &alt.estimates.values), &data, control)?
    else {
        return Ok(Nesting::Separate);
    };
    let vanishing =
        || Ok(Nesting::Irregular("some of the alternative's parameters vanish under the null".into()));
    let Ok(mut matched) = Problem::new(model, &data, &request, control).estimates(&solution) else {
        return vanishing();
    };

    // A bound is reached with no slope, so only nearly.
    let mut on_bound = Vec::new();
    let far = Problem::new(model, &data, &request, control).far_amplitudes()?;
    for (i, parameter) in model.parameters.iter().enumerate() {
        let (value, error) = (matched.values[i], matched.error(i));
        let (transform, sigma) = (parameter.transform, error / parameter.transform.slope(value).abs());
        let is_on = |&end: &f64| match transform {
            Transform::Share if end > 0.0 => false,
            _ if far.contains(&i) => value == end,
            Transform::Reciprocal if end.is_infinite() && value > 1e8 => true,
            _ => {
                value == end
                    || (transform.coordinate(value, end) - transform.coordinate(value, value)).abs()
                        < 1e-3 * sigma
            }
        };
        if let Some(end) = [parameter.lower, parameter.upper].into_iter().find(is_on) {
            (matched.values[i], request.held[i]) = (end, true);
            on_bound.push(i);
        }
    }
    let request = request.near(model, &matched.values);
    let problem = Problem::new(model, &data, &request, control);
    let Ok(exactly) = problem.estimates(&problem.maximize()?) else { return vanishing() };
    // A parameter may be on its bound only because it has stopped mattering, and was left there.
    for &i in &on_bound {
        let (parameter, mut moved) = (&model.parameters[i], request.clone());
        let far = if matched.values[i] == parameter.lower { parameter.upper } else { parameter.lower };
        moved.start[i] = Some(if (far - matched.values[i]).is_finite() {
            matched.values[i] + 0.37 * (far - matched.values[i])
        } else if parameter.transform == Transform::Reciprocal {
            3.0
        } else {
            matched.values[i]
                + (matched.values[i].abs() + (alt.estimates.values[i] - matched.values[i]).abs())
                    .max(1.0)
                    .copysign(far)
        });
        if Problem::new(model, &data, &moved, control)
            .maximize()
            .is_ok_and(|solution| solution.loglik > -1e-7)
        {
            return vanishing();
        }
    }
    // Where the first-order effect of some change vanishes, the lack of fit is far from its own parabola.
    let changes = exactly.uncertainty.root()?.transposed();
    for change in (0..changes.size).map(|j| &changes[j]) {
        let [ahead, back] =
            [0.05, -0.05].map(|by| problem.value(&moved_by(&exactly.values, |i| by * change[i], &far)));
        // One way may cross a limit. But a far amplitude that has vanished has no lack of fit on its way toward 0.
        let is_near = [ahead? < 0.05, back? < 0.05];
        if !is_near.contains(&true) || !far.is_empty() && is_near.contains(&false) {
            return vanishing();
        }
    }
    *place = exactly.values;
    Ok(match (null.estimates.at_bound.iter().position(|&is| is), &on_bound[..]) {
        (Some(i), _) => Nesting::Irregular(format!("the null's {} is on a bound", null.model.names([i]))),
        _ if !null.estimates.at_limit.is_empty() => {
            Nesting::Irregular(format!("in the null's own fit, {}", null.estimates.at_limit[0]))
        }
        (None, []) => Nesting::Regular,
        (None, &[i]) => Nesting::Boundary(model.parameters[i].name.clone()),
        _ => {
            Nesting::Irregular(format!("{} are on bounds, or vanish, under the null", model.names(on_bound)))
        }
    })
}
