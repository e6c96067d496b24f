//! Starts for parameters inside expressions, for which no family has one.

use smallvec::{SmallVec, smallvec};

use super::density::Judge;
use crate::error::Result;
use crate::fit::tolerances::DISTINCT;
use crate::model::{Covariate, Model, Term, Transform};
use crate::random::Stream;

type Group = SmallVec<[usize; 1]>;

/// The loose parameters in groups that take one value. A wide predictor is sought as a whole: by its intercept or the
/// levels of a factor, with the slopes set to 0, or else by all its coefficients at once.
fn groups_of(model: &Model, loose: &[usize], values: &mut [f64]) -> Vec<Group> {
    let (mut is_left, mut groups) = (vec![false; values.len()], Vec::new());
    loose.iter().for_each(|&i| is_left[i] = true);
    for terms in model.wide_predictors(|i| is_left[i]).iter().flat_map(|predictors| &predictors.terms) {
        let first = terms.iter().find(|term| term.covariate == Covariate::Ones);
        let sets_level = |term: &Term| {
            first.is_none_or(|first| term.covariate == Covariate::Ones && term.factor() == first.factor())
        };
        let mut group = Group::new();
        for (term, own) in terms.iter().map(|term| (term, &model.parameters[term.param])) {
            if sets_level(term) && std::mem::take(&mut is_left[term.param]) {
                group.push(term.param);
            } else if own.transform == Transform::Linear && std::mem::take(&mut is_left[term.param]) {
                values[term.param] = 0f64.clamp(own.lower, own.upper);
            }
        }
        groups.extend(Some(group).filter(|group| !group.is_empty()));
    }
    groups.extend(loose.iter().filter(|&&i| is_left[i]).map(|&i| smallvec![i]));
    groups
}

/// Sets the `loose` parameters to the best of the `candidates` that a short search finds.
pub(super) fn search_loose(
    model: &Model,
    (loose, candidates): (&[usize], &[f64]),
    mut random: Option<&mut Stream>,
    judge: Judge,
    values: &mut [f64],
) -> Result<()> {
    let groups = groups_of(model, loose, values);
    let is_found = search_groups(model, (&groups, candidates), random.as_deref_mut(), judge, values)?;
    // A slope of 0 has no value beside an infinite covariate, such as the logarithm of a dose of 0.
    if !is_found && groups.len() < loose.len() {
        search_groups(
            model,
            (&Vec::from_iter(loose.iter().map(|&i| smallvec![i])), candidates),
            random,
            judge,
            values,
        )?;
    }
    Ok(())
}

/// Tries each candidate for all the groups at once, unless `random` draws values for them, and then for each in
/// turn. Tells whether it has found a start with a value.
fn search_groups(
    model: &Model,
    (groups, candidates): (&[Group], &[f64]),
    random: Option<&mut Stream>,
    judge: Judge,
    values: &mut [f64],
) -> Result<bool> {
    let loose = &groups.iter().flatten().copied().collect::<Vec<_>>();
    let mut picks = vec![0.0; if random.is_some() { 2 * groups.len() } else { 0 }];
    random.into_iter().for_each(|stream| stream.uniforms(&mut picks));
    for (&i, u) in groups.iter().zip(picks.chunks(2)).flat_map(|(group, u)| group.iter().map(move |i| (i, u)))
    {
        let candidate = candidates[(u[0] * candidates.len() as f64) as usize];
        values[i] = match model.parameters[i].upper - model.parameters[i].lower {
            f64::INFINITY => within(model, i, candidate * if u[1] < 0.5 { 1.0 } else { 2.0 * u[1] - 0.5 }),
            span => model.parameters[i].lower + span * u[0],
        };
    }
    let mut best = f64::INFINITY;
    let mut attempt = |which: &[usize], candidate: f64| -> Result<()> {
        let mut trial = values.to_vec();
        which.iter().for_each(|&i| trial[i] = within(model, i, candidate));
        let value = judge(&mut trial)?;
        if value < best - DISTINCT
            || best == f64::INFINITY && (which.len() == loose.len() && candidate == 1.0 || which.is_empty())
        {
            best = value.min(f64::INFINITY);
            values.copy_from_slice(&trial);
        }
        Ok(())
    };
    match picks.is_empty() {
        true => candidates.iter().try_for_each(|&candidate| attempt(loose, candidate))?,
        false => attempt(&[], 0.0)?,
    }
    // A drawn start is only nudged, or all would end alike.
    let turns = if picks.is_empty() { 2 * groups.len() } else { groups.len() / 2 };
    for group in groups.iter().cycle().take(if groups.len() > 1 { turns.min(200) } else { 0 }) {
        candidates.iter().try_for_each(|&candidate| attempt(group, candidate))?;
    }
    Ok(best < f64::INFINITY)
}

/// `candidate` if the parameter's bounds allow it, and else a point near them and inside.
pub fn within(model: &Model, i: usize, candidate: f64) -> f64 {
    let (lower, upper) = (model.parameters[i].lower, model.parameters[i].upper);
    match (upper - lower).is_finite() {
        _ if lower < candidate && candidate < upper => candidate,
        true => {
            lower
                + (upper - lower)
                    * if candidate == 1.0 {
                        0.5
                    } else if candidate <= lower {
                        0.1
                    } else {
                        0.9
                    }
        }
        false if candidate <= lower => lower + 0.1 * lower.abs().max(1.0),
        false => upper - 0.1 * upper.abs().max(1.0),
    }
}
