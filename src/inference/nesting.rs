//! How a null model lies inside an alternative, which decides the law of their likelihood ratio.
//!
//! Names and structure cannot tell: an exponential lies inside a Weibull, and a Poisson on the edge of
//! a negative binomial. So the alternative is fitted to reproduce the null's log-density, on rows drawn
//! from the null. Whether it can, and how, is the answer.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::fit::{Estimates, Goal, Problem, Request, representative};
use crate::model::{Chart, Dataset, Model, Observations};
use crate::parallel::Control;
use crate::random::Seed;

const ROWS: usize = 1000;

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

/// A model with its fit and its data.
pub type Fitted<'a> = (&'a Model, &'a Estimates, &'a Dataset<'a>);

/// The alternative's columns for rows drawn from the null, and the null's term of each row.
fn points(null: Fitted, alt: Fitted, control: &Control) -> Result<(Vec<Vec<f64>>, Vec<f64>)> {
    let has_covariates = [null.0, alt.0].iter().any(|model| model.columns.len() > model.modelled);
    let len = if has_covariates { alt.2.len() * ROWS.div_ceil(alt.2.len()) } else { ROWS };
    let covariates = |(model, _, data): Fitted| -> Vec<Vec<f64>> {
        let table = representative(model, data).0;
        (model.modelled..model.columns.len())
            .map(|c| table.columns[c].iter().copied().cycle().take(len).collect())
            .collect()
    };
    let (model, values, given) = (null.0, &null.1.values, covariates(null));
    let mut drawn = vec![vec![0.0; len]; model.modelled];
    let (given, mut out): (Vec<&[f64]>, Vec<&mut [f64]>) =
        (given.iter().map(|c| &c[..]).collect(), drawn.iter_mut().map(|c| &mut c[..]).collect());
    model.sample(&mut model.sampler(values), values, &given, Seed(0), &mut out, control)?;
    let rows = Dataset::new(model, &Observations::plain(drawn.iter().map(|c| &c[..]).chain(given)))?;
    let mut terms = model.log_probabilities(values, &rows, 0, control)?;
    let log_rate = model.expected_rows(values).map_or(0.0, pxfm::f_log);
    terms.iter_mut().for_each(|term| *term += log_rate);
    let place = |c: usize| {
        model.columns[..model.modelled].iter().position(|name| *name == alt.0.columns[c]).unwrap_or(c)
    };
    let mut columns: Vec<Vec<f64>> =
        (0..alt.0.modelled).map(|c| drawn[place(c)].clone()).chain(covariates(alt)).collect();
    // A draw may round to an end of the support.
    for column in &mut columns {
        *column = column.iter().zip(&terms).filter(|(_, term)| term.is_finite()).map(|(x, _)| *x).collect();
    }
    terms.retain(|term| term.is_finite());
    Ok((columns, terms))
}

pub fn nesting(null: Fitted, alt: Fitted, control: &Control) -> Result<Nesting> {
    match classify(null, alt, control) {
        Err(error @ (Error::Stopped | Error::Limit(_))) => Err(error),
        Err(_) if null.1.at_bound.contains(&true) => {
            Ok(Nesting::Irregular("the null's own fit is on a bound".into()))
        }
        found => Ok(found.unwrap_or(Nesting::Separate)),
    }
}

fn classify(null: Fitted, alt: Fitted, control: &Control) -> Result<Nesting> {
    let model = alt.0;
    if let Some(model) = [model, null.0].into_iter().find(|model| !model.edge_params().is_empty()) {
        let reason = format!("{} moves the support", model.names(model.edge_params().into_iter().take(1)));
        let is_wider =
            alt.0.degrees_of_freedom() > null.0.degrees_of_freedom() && alt.1.loglik >= null.1.loglik;
        return Ok(if is_wider { Nesting::Irregular(reason) } else { Nesting::Separate });
    }
    let (columns, terms) = points(null, alt, control)?;
    let mut data = Dataset::new(model, &Observations::plain(columns.iter().map(|c| &c[..])))?;
    let Some(group) = data.groups.first_mut() else { return Ok(Nesting::Separate) };
    group.columns[data.layout.extra_column()] = Cow::Borrowed(&terms);

    let fitted = null.0.parameters.iter().zip(&null.1.values).map(|(p, &value)| (&p.name, value));
    let named: Vec<_> =
        fitted.chain(null.0.definition.fixed.iter().map(|(name, value)| (name, value.0))).collect();
    let hint =
        |i: usize| named.iter().find(|(name, _)| **name == model.parameters[i].name).map(|(_, value)| *value);
    let mut request = Request { goal: Goal::Match, ..Request::new(model, &[])? };
    // What only an outside measurement pins down is held where the null has it.
    for i in model.constraints.iter().filter_map(|(of, _)| of.as_param()) {
        request.held[i] = hint(i).is_some();
    }
    let starts = |otherwise: &dyn Fn(usize) -> f64| {
        (0..request.held.len()).map(|i| hint(i).unwrap_or(otherwise(i))).collect::<Vec<_>>()
    };
    let unaided =
        (0..request.held.len()).map(|i| hint(i).filter(|_| request.held[i]).unwrap_or(f64::NAN)).collect();
    let mut found = None;
    for start in [starts(&|i| alt.1.values[i]), starts(&|_| f64::NAN), unaided] {
        let request = request.near(model, &start);
        match Problem::new(model, &data, &request, control).maximize() {
            Ok(solution) if solution.loglik > -1e-7 => found = Some(solution),
            Err(error @ (Error::Stopped | Error::Limit(_))) => return Err(error),
            _ => continue,
        }
        break;
    }
    let Some(solution) = found else { return Ok(Nesting::Separate) };
    let vanishing =
        || Ok(Nesting::Irregular("some of the alternative's parameters vanish under the null".into()));
    let Ok(mut matched) = Problem::new(model, &data, &request, control).estimates(&solution) else {
        return vanishing();
    };

    // A bound is reached with no slope, so only nearly.
    let mut on_bound = Vec::new();
    for (i, parameter) in model.parameters.iter().enumerate() {
        let (value, error) = (matched.values[i], matched.error(i));
        let is_on = |end: &f64| match parameter.chart {
            Chart::Share if *end > 0.0 => false,
            Chart::Reciprocal if end.is_infinite() => value == *end || error > 1e3 * value,
            chart => {
                value == *end
                    || (value - end).abs() < 1e-3 * error && !(chart.is_relative() && !chart.can_start(*end))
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
    let rows = (alt.1.size / terms.len() as f64).sqrt();
    if (0..request.held.len())
        .any(|i| model.parameters[i].chart == Chart::Linear && exactly.error(i) > 1e5 * rows * alt.1.error(i))
    {
        return vanishing();
    }
    Ok(match (null.1.at_bound.iter().position(|&is| is), &on_bound[..]) {
        (Some(i), _) => Nesting::Irregular(format!("the null's {} is on a bound", null.0.names([i]))),
        (None, []) => Nesting::Regular,
        (None, &[i]) => Nesting::Boundary(model.parameters[i].name.clone()),
        _ => Nesting::Irregular(format!("{} are all on bounds under the null", model.names(on_bound))),
    })
}
