//! The cut of a rule of one class, which rejects the least likely share of the good rows.

use super::drawer::Drawer;
use super::rate::ErrorCount;
use super::trial::Trial;
use super::tune::{Evidence, Target, order_statistic, tuned_cut};
use super::{HeldOut, Rule};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;

/// The cut does not depend on a caller's seed, so that equal arguments make equal classifiers.
const SEED: Seed = Seed(0);
/// The rejections that place a cut, which then holds its share to 0.3%; and the fewest that will do.
const REJECTIONS: [f64; 2] = [1e5, 1e4];
const MAX_DRAWS: f64 = 1e7;
/// The confidence with which a fitted model must hold a share that its rows are too few to show.
const LEVEL: f64 = 0.95;

/// The cut below which lies the share `alpha` of plain draws, or less where scores are tied.
fn drawn_cut(rule: &Rule, alpha: f64, control: &Control) -> Result<f64> {
    let (trial, draws) = (Trial::new(rule, 0, None)?, (REJECTIONS[0] / alpha).min(MAX_DRAWS));
    let place = (alpha * draws) as usize;
    let (mut lowest, mut ceiling) = (Vec::new(), f64::INFINITY);
    let select = |lowest: &mut Vec<f64>| {
        let place = place.min(lowest.len() - 1);
        let score = *lowest.select_nth_unstable_by(place, f64::total_cmp).1;
        lowest.truncate(place + 1);
        score
    };
    Drawer::new(&trial).each_block(
        &trial,
        SEED.child("tail"),
        0..draws as u64,
        control,
        |scores, _, _| {
            lowest.extend(scores.iter().filter(|&&score| score <= ceiling));
            if lowest.len() > 2 * place {
                ceiling = select(&mut lowest);
            }
        },
    )?;
    Ok(select(&mut lowest).next_down())
}

fn model_cut(rule: &Rule, alpha: f64, control: &Control) -> Result<f64> {
    let is_exact = rule.classes[0].fit.is_none();
    if is_exact && alpha * MAX_DRAWS >= REJECTIONS[1] {
        return drawn_cut(rule, alpha, control);
    }
    let target = Target { is_good: true, rate: alpha, level: if is_exact { 0.5 } else { LEVEL } };
    tuned_cut(rule, target, Evidence::default(), SEED, control)
}

/// The cut that rejects the share `alpha` of new good rows, on average over the cross-validated `rows`.
///
/// A new row falls below the `k`th lowest of `n` with chance `k / (n + 1)`, whatever their distribution. A
/// share below `1 / (n + 1)` is left to the model, but the cut never lies among the rows.
pub fn tail_cut(rule: &Rule, alpha: f64, rows: Option<&HeldOut>, control: &Control) -> Result<f64> {
    let Some(rows) = rows.filter(|rows| !rows.scores.is_empty()) else {
        return model_cut(rule, alpha, control);
    };
    let allowed = |below: ErrorCount| below.events + below.unknown + 1.0 <= alpha * (below.rows + 1.0) + 1e-9;
    let among = |allowed: &dyn Fn(ErrorCount) -> bool| {
        // With no such cut, the guard has taken the whole share.
        order_statistic(rows, Target { is_good: true, rate: alpha, level: LEVEL }, allowed)
            .unwrap_or(f64::NEG_INFINITY)
    };
    if rows.errors(f64::NEG_INFINITY, true).is_some_and(|count| allowed(ErrorCount { events: 0.0, ..count }))
    {
        return Ok(among(&allowed));
    }
    let lowest = among(&|below| below.events == 0.0);
    Ok(if lowest.is_finite() { model_cut(rule, alpha, control)?.min(lowest) } else { lowest })
}
