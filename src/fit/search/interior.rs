//! The search for a maximum that keeps a moving end of the support clear of the rows.
//!
//! Such a likelihood is often unbounded where the end meets a row (Smith 1985), and a local search may pass a
//! shallow maximum on its way there. So after a failure, the whole profile is traced.

use super::recover::is_in_support;
use super::single::maximize_once;
use super::{Outset, Search};
use crate::error::{Cause, Error, Result, show};
use crate::fit::diagnose::is_touching;
use crate::fit::local::maximize_from;
use crate::fit::tolerances::TIE;
use crate::fit::{Goal, Problem, Solution};
use crate::model::{Leaf, Reason, Structure};
use crate::optimize::Effort;

pub(super) struct Interior;

impl Search for Interior {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::MovingEnd)
    }

    fn improve(&self, problem: &Problem, outset: Outset, mut best: Solution) -> Result<Solution> {
        let model = problem.model;
        if best.is_regular() || problem.request.goal != Goal::Likelihood {
            return Ok(best);
        }
        if best.loglik.is_nan()
            && (model.check_finite(problem.data).is_err() || !is_in_support(problem, &best.values)?)
        {
            return Ok(best);
        }
        let mut rise = None;
        for (leaf, i) in
            model.searched_params(&outset.blank.held).filter(|(leaf, _)| leaf.family.has_moving_end())
        {
            let profile = trace_profile(problem, outset, leaf, i)?;
            let mut found = None::<Solution>;
            for k in likely_peaks(problem, &profile, i) {
                let (values, is_identified) = (profile[k].values.clone(), is_peak(&profile, k));
                let start = Solution { values, is_identified, ..outset.blank.clone() };
                let end = maximize_from(problem, start, Effort::Long)?;
                match &mut found {
                    Some(found) => found.keep_higher(end),
                    None => found = Some(end).filter(Solution::is_regular),
                }
            }
            if let Some(found) = found {
                return Ok(found);
            }
            rise = rise.or(describe_rise(problem, &profile, i));
        }
        if rise.is_none() && !best.loglik.is_nan() {
            best = maximize_from(
                problem,
                Solution { values: best.values, ..outset.blank.clone() },
                Effort::Long,
            )?;
        }
        if rise.is_none() && best.failure.is_some() && is_touching(problem, &best.values)? {
            rise = Some(format!(
                "an end of the support closes on the data, at {}",
                model.describe(&best.values)
            ));
        }
        if let Some(rise) = rise {
            let text = format!(
                "there is no interior maximum: the likelihood is unbounded, or keeps rising, as {rise}"
            );
            best.failure = Some(Error::Fit(Cause::Unbounded, text));
        }
        Ok(best)
    }
}

/// The maxima with parameter `i` held at each place of its family's grid that has one.
fn trace_profile(problem: &Problem, outset: Outset, leaf: &Leaf, i: usize) -> Result<Vec<Solution>> {
    let (parameter, mut known) = (&problem.model.parameters[i], outset.known.to_vec());
    // The family's other arguments must suit each place.
    leaf.args
        .iter()
        .filter_map(|arg| arg.as_param())
        .for_each(|own| known[own] = own == i || outset.blank.held[own]);
    let mut places = leaf.family.search_grid(problem.extremes(leaf.column)?);
    places.iter_mut().for_each(|place| *place = place.clamp(parameter.lower, parameter.upper));
    places.dedup();
    let mut profile = Vec::new();
    for place in places.into_iter().filter(|place| place.is_finite()) {
        let mut start = outset.blank.clone();
        (start.values[i], start.held[i]) = (place, true);
        profile.extend(Some(maximize_once(problem, start, &known)?).filter(Solution::is_regular));
    }
    Ok(profile)
}

/// Whether the profile is clearly higher at place `k` than on either side.
fn is_peak(profile: &[Solution], k: usize) -> bool {
    let sides = [k.wrapping_sub(1), k + 1].map(|side| profile.get(side));
    sides.iter().all(|side| side.is_some_and(|side| side.loglik < profile[k].loglik - TIE))
}

/// Where the profile peaks, or is so nearly level that it may peak between two places.
fn likely_peaks(problem: &Problem, profile: &[Solution], i: usize) -> Vec<usize> {
    let (parameter, last) = (&problem.model.parameters[i], profile.len().saturating_sub(1));
    let rise = |k: usize| profile[k + 1].loglik - profile[k].loglik;
    let is_likely = |&k: &usize| {
        let is_top = (k == 0 || rise(k - 1) > 0.0) && (k == last || rise(k) <= 0.0);
        if k == 0 || k == last {
            return is_top && [parameter.lower, parameter.upper].contains(&profile[k].values[i]);
        }
        let is_shelf = k + 1 < last && rise(k).abs() < rise(k - 1).abs().min(rise(k + 1).abs());
        is_top || is_shelf && rise(k - 1) * rise(k + 1) > 0.0
    };
    (0..profile.len()).filter(is_likely).collect()
}

/// In words, the way in which a profile with no peak rises.
fn describe_rise(problem: &Problem, profile: &[Solution], i: usize) -> Option<String> {
    let [first, .., before, last] = profile else { return None };
    let (name, middle) = (problem.model.names([i]), profile[profile.len() / 2].loglik);
    if first.loglik > middle.max(last.loglik) + TIE {
        return Some(format!("{name} takes an end of the support onto the data; fix or bound it"));
    }
    let limit = f64::INFINITY.copysign(last.values[i] - before.values[i]);
    (last.loglik > middle + TIE).then(|| format!("{name} goes to {}; fix or bound it", show(limit)))
}
