//! Starts for a simultaneous model from fits of its parts alone, in which every search has its full reach.

use super::multistart::rated;
use super::{Outset, Search};
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::fit::local::maximize_from;
use crate::fit::maximize::maximize;
use crate::fit::{Goal, Problem, Request, Solution};
use crate::model::{Independent, Structure};
use crate::optimize::Effort;

/// The parts that take a turn at setting the shared parameters, from the largest down.
const MOST_LEADS: usize = 4;

pub struct Channels;

/// Sets a part's NaN `values` by fitting it alone, with the others held. Some may stay NaN.
fn fill(problem: &Problem, (part, data): &(Independent, Dataset), values: &mut [f64]) -> Result<()> {
    let own = part.values(values);
    if !own.iter().any(|value| value.is_nan()) {
        return Ok(());
    }
    let request = Request {
        start: own.iter().map(|&value| (!value.is_nan()).then_some(value)).collect(),
        held: own.iter().map(|value| !value.is_nan()).collect(),
        method: None,
        needs_scores: false,
        ..*problem.request
    };
    match maximize(&Problem::new(&part.model, data, &request, problem.control)) {
        // A part need not tell all its parameters apart to be a start.
        Ok(found) if found.loglik.is_finite() => {
            for (&i, value) in part.params.iter().zip(found.values) {
                let whole = &problem.model.parameters[i];
                values[i] = value.clamp(whole.lower, whole.upper);
            }
        }
        Err(Error::Stopped) => return Err(Error::Stopped),
        _ => {}
    }
    Ok(())
}

impl Search for Channels {
    fn suits(&self, structure: &Structure) -> bool {
        structure.needs_search()
    }

    fn improve(&self, problem: &Problem, outset: Outset, mut best: Solution) -> Result<Solution> {
        let (model, Outset { blank, known, .. }) = (problem.model, outset);
        if !model.is_simultaneous() || problem.request.goal != Goal::Likelihood {
            return Ok(best);
        }
        let data = model.channels.iter().map(|channel| problem.data.of_channel(channel));
        let mut parts: Vec<_> = model.channel_models()?.into_iter().zip(data).collect();
        parts.sort_by(|a, b| b.1.size.total_cmp(&a.1.size));
        let is_searched = |(part, _): &&(Independent, Dataset)| {
            let [known, held] =
                [known, &blank.held].map(|all| Vec::from_iter(part.params.iter().map(|&i| all[i])));
            Structure::new(&part.model, &known, &held).needs_search()
        };
        for lead in parts.iter().filter(is_searched).take(MOST_LEADS) {
            let mut values: Vec<f64> = blank
                .values
                .iter()
                .zip(known)
                .map(|(&value, &is)| if is { value } else { f64::NAN })
                .collect();
            [lead].into_iter().chain(&parts).try_for_each(|part| fill(problem, part, &mut values))?;
            if (0..values.len())
                .any(|i| !blank.held[i] && !model.parameters[i].transform.can_start(values[i]))
            {
                continue;
            }
            let end =
                rated(problem, maximize_from(problem, Solution { values, ..blank.clone() }, Effort::Full)?)?;
            if !end.is_regular() {
                continue;
            }
            match best.is_regular() {
                // A spurious maximum is rated below its height.
                true if end.order(&rated(problem, best.clone())?).is_lt() => best.replace(end.solution),
                true => best.note(&end),
                false => best.keep_higher(end.solution),
            }
        }
        Ok(best)
    }
}
