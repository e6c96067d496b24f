//! The cut at which a rate's upper bound meets a target.

use super::Rule;
use super::simulate::{Size, class_seed, rates};
use super::trial::{Drawer, Trial};
use crate::error::{Result, show};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

const PRECISION: f64 = 0.01;

/// The finite scores of a few rows, in order.
pub(super) fn pilot_scores(trial: &Trial, seed: Seed, control: &Control) -> Result<Vec<f64>> {
    let mut scores = Vec::new();
    Drawer::new(trial).each_block(trial, seed.child("scores"), 0..4096, control, |found, _, _| {
        scores.extend(found.iter().filter(|x| x.is_finite()))
    })?;
    scores.sort_by(f64::total_cmp);
    Ok(scores)
}

/// The most lenient cut for the other class that keeps this class's one-sided upper bound at `target`.
pub fn tuned_cut(
    rule: &Rule,
    is_good: bool,
    target: f64,
    level: f64,
    seed: Seed,
    control: &Control,
) -> Result<f64> {
    let (mut trial, seed) = (Trial::new(rule, is_good, None)?, class_seed(seed, is_good));
    // In `t` the rate rises: it is the cut for alpha, and minus the cut for beta.
    let sign = if is_good { 1.0 } else { -1.0 };
    let scores = pilot_scores(&trial, seed, control)?;
    let at = |share: f64| {
        scores
            .get(((if is_good { share } else { 1.0 - share }) * (scores.len() as f64 - 1.0)) as usize)
            .map_or(0.0, |x| sign * x)
    };
    let (start, mut step) =
        (at(target), Some(at(0.5) - at(0.02)).filter(|&step| step > 0.0).unwrap_or(1.0) / 4.0);
    let mut excess = |t: f64| -> Result<f64> {
        trial.rule.cut = sign * t;
        let rate = rates(&[(trial.clone(), seed)], Size::Precision(PRECISION), control)?.remove(0);
        let bound = if level > 0.5 { rate.bound(1.0 - level, 1.0) } else { rate.bound(level, -1.0) };
        // No cut is stricter than one at which errors cannot even be found.
        Ok(if bound > target && rate.events == 0 && rate.edges.iter().all(|&change| change <= 0.0) {
            f64::NEG_INFINITY
        } else {
            pxfm::f_log(bound / target)
        })
    };
    // Walk to a pair of cuts on either side of the target.
    let mut near = (start, excess(start)?);
    let (direction, mut idle) = (if near.1 > 0.0 { -1.0 } else { 1.0 }, 0);
    let far = loop {
        let next = (near.0 + direction * step, excess(near.0 + direction * step)?);
        if (next.1 > 0.0) != (near.1 > 0.0) {
            break next;
        }
        idle = if (next.1 - near.1).abs() > 0.05 { 0 } else { idle + 1 };
        if idle > 12 || !next.0.is_finite() {
            if direction > 0.0 {
                return Ok(sign * next.0);
            }
            let (name, least) = (
                if is_good { "alpha" } else { "beta" },
                show(format!("{:.2e}", target * pxfm::f_exp(next.1)).parse().unwrap_or(1.0)),
            );
            refuse!(
                Argument,
                "no cut keeps {name} at {}: its bound stays near {least}, from the guard or from where the supports differ",
                show(target)
            );
        }
        step *= (1.3 * next.1 / (near.1 - next.1)).clamp(0.5, 4.0).max(if idle > 0 { 2.0 } else { 0.5 });
        near = next;
    };
    let (mut safe, mut over) = if near.1 > 0.0 { (far, near) } else { (near, far) };
    for round in 0..24 {
        if safe.1 > -PRECISION {
            break;
        }
        // A discrete score's rate moves in steps, where only halving makes headway.
        let share = ((-0.4 * PRECISION - safe.1) / (over.1 - safe.1)).clamp(0.02, 0.98);
        let t = safe.0
            + (over.0 - safe.0) * if share.is_nan() || round > 4 && round % 2 == 1 { 0.5 } else { share };
        let found = excess(t)?;
        *(if found > 0.0 { &mut over } else { &mut safe }) = (t, found);
    }
    Ok(sign * safe.0)
}
