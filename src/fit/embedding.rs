//! Finds the parameters at which one model equals another.
//!
//! Names and structure cannot tell: an exponential lies inside a Weibull, and a Poisson on the edge of
//! a negative binomial. So the wider model is fitted to reproduce the narrower one's log-density, on
//! rows drawn from that.

use crate::data::{Dataset, Observations};
use crate::error::{Error, Result};
use crate::fit::{Goal, Problem, Request, Solution};
use crate::model::{Independent, Model};
use crate::parallel::Control;
use crate::random::Seed;

const ROWS: usize = 1000;

/// A model with values for its parameters.
pub type Point<'a> = (&'a Model, &'a [f64]);

/// Rows drawn from the narrower model, as a data set of the wider one, with the terms to reproduce.
pub(crate) fn targets(
    (model, values): Point,
    wider: &Model,
    given: &[(String, Vec<f64>)],
    control: &Control,
) -> Result<Dataset<'static>> {
    let places = wider.channels_in(model)?;
    if model.is_simultaneous() {
        let narrower = model.channel_models()?;
        let part = |(wider, place): (Independent, usize)| {
            let own = &narrower[place];
            let is_needed =
                |name: &String| own.model.columns.contains(name) || wider.model.columns.contains(name);
            let given: Vec<_> = given.iter().filter(|(name, _)| is_needed(name)).cloned().collect();
            targets((&own.model, &own.values(values)), &wider.model, &given, control)
        };
        let parts = wider.channel_models()?.into_iter().zip(places).map(part);
        return Ok(Dataset::of_channels(wider, parts.collect::<Result<_>>()?));
    }
    let len = given.first().map_or(ROWS, |(_, x)| x.len() * ROWS.div_ceil(x.len().max(1)));
    let covariate = |name: &String| match given.iter().find(|(known, _)| known == name) {
        Some((_, x)) => Ok(x.iter().copied().cycle().take(len).collect::<Vec<f64>>()),
        None => Err(Error::Model(format!("column '{name}' has no values"))),
    };
    let own = model.columns[model.modelled..].iter().map(covariate).collect::<Result<Vec<_>>>()?;
    let (mut drawn, own): (_, Vec<&[f64]>) =
        (vec![vec![0.0; len]; model.modelled], own.iter().map(|x| &x[..]).collect());
    model.sample(
        &mut model.sampler(values),
        values,
        &own,
        Seed(0),
        &mut drawn.iter_mut().map(|x| &mut x[..]).collect::<Vec<_>>(),
        control,
    )?;
    let rows = Dataset::new(model, &Observations::plain(drawn.iter().map(|x| &x[..]).chain(own)))?;
    let (terms, log_rate) = (
        model.log_probabilities(values, &rows, 0, control)?,
        model.expected_rows(values).map_or(0.0, pxfm::f_log),
    );
    // A draw may round to an end of the support.
    let kept = |x: &[f64]| {
        x.iter().zip(&terms).filter(|(_, term)| term.is_finite()).map(|(x, _)| *x).collect::<Vec<f64>>()
    };
    let column = |(c, name): (usize, &String)| match model.columns[..model.modelled]
        .iter()
        .position(|own| own == name)
    {
        Some(at) => Ok(kept(&drawn[at])),
        None if c == 0 && drawn.len() == 1 => Ok(kept(&drawn[0])),
        None => Ok(kept(&covariate(name)?)),
    };
    let columns = wider.columns.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    let Dataset { layout, groups, size } =
        Dataset::new(wider, &Observations::plain(columns.iter().map(|x| &x[..])))?;
    let mut groups: Vec<_> = groups.iter().map(|group| group.thinned(1)).collect();
    for group in &mut groups {
        group.targets = kept(&terms).into_iter().map(|term| term + log_rate).collect();
    }
    Ok(Dataset { layout, groups, size })
}

/// For each of the wider model's parameters, the value of that name in the narrower one, or NaN.
fn namesakes((model, values): Point, wider: &Model) -> Vec<f64> {
    let fitted = model.parameters.iter().zip(values).map(|(p, &value)| (p.name.clone(), value));
    let fixed = model.definition.fixed.iter().map(|(name, value)| (name.clone(), value.0));
    let named: Vec<_> =
        fitted.chain(fixed).chain(model.freed().map_or(Vec::new(), |(_, numbers)| numbers)).collect();
    wider
        .parameters
        .iter()
        .map(|p| named.iter().find(|(name, _)| *name == p.name).map_or(f64::NAN, |(_, value)| *value))
        .collect()
}

/// Where `wider` reproduces the targets, if it can, and the request that got there. `guess` holds
/// values for parameters that the narrower model has no name for, or NaN.
pub(crate) fn embed(
    narrower: Point,
    (wider, guess): Point,
    targets: &Dataset,
    control: &Control,
) -> Result<Option<(Solution, Request)>> {
    let (named, mut request) =
        (namesakes(narrower, wider), Request { goal: Goal::Match, ..Request::new(wider, &[])? });
    // What only an outside measurement pins down is held where the narrower model has it.
    wider.measured_params().for_each(|i| request.held[i] = !named[i].is_nan());
    let guessed =
        named.iter().zip(guess).map(|(&named, &guess)| if named.is_nan() { guess } else { named }).collect();
    let unaided =
        named.iter().zip(&request.held).map(|(&named, &held)| if held { named } else { f64::NAN }).collect();
    for start in [guessed, named, unaided] {
        match Problem::new(wider, targets, &request.near(wider, &start), control).maximize() {
            Ok(solution) if solution.loglik > -1e-7 => return Ok(Some((solution, request))),
            Err(error @ (Error::Stopped | Error::Limit(_))) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// The true values of a model fitted to data from `truth`; NaN for any that has none.
pub fn true_values(
    truth: Point,
    model: &Model,
    given: &[(String, Vec<f64>)],
    control: &Control,
) -> Result<Vec<f64>> {
    let named = namesakes(truth, model);
    let families =
        |model: &Model| model.root.leaves().iter().map(|leaf| leaf.family.name()).collect::<Vec<_>>();
    if families(truth.0) == families(model) && !named.iter().any(|value| value.is_nan()) {
        return Ok(named);
    }
    match targets(truth, model, given, control)
        .and_then(|targets| embed(truth, (model, &named), &targets, control))
    {
        Ok(Some((solution, _))) if solution.failure.is_none() => Ok(solution.final_values()),
        Err(Error::Stopped) => Err(Error::Stopped),
        _ if families(truth.0) == families(model) => Ok(named),
        _ => Ok(vec![f64::NAN; named.len()]),
    }
}
