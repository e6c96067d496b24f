//! The cut of least expected loss.

use super::rate::{CONTRADICTION, ErrorCount};
use super::{HeldOut, Rule};
use crate::error::{Result, show};
use crate::refuse;

/// The cut at which the rows lose least, if each class's errors have these `stakes`.
fn counted_cut(rows: [&HeldOut; 2], stakes: [f64; 2]) -> f64 {
    // Raising the cut past a row rejects it: a loss if it is good, and a gain if it is bad.
    let mut changes: Vec<(f64, f64)> = Vec::new();
    for (rows, stake) in rows.into_iter().zip([stakes[0], -stakes[1]]) {
        let finite = rows.weighted().filter(|(score, _)| score.is_finite());
        changes.extend(finite.map(|(score, weight)| (score, stake * weight / rows.size)));
    }
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut loss, mut least, mut cut) = (0.0, 0.0, changes.first().map_or(0.0, |first| first.0.next_down()));
    for (k, &(score, change)) in changes.iter().enumerate() {
        let next = changes.get(k + 1).map_or(score.next_up(), |next| next.0);
        loss += change;
        if loss < least && next > score {
            (least, cut) = (loss, score.midpoint(next).min(next.next_down()));
        }
    }
    cut
}

/// Whether the rows that lie between the two cuts clearly show that `to` loses less than `from`.
fn is_clearly_better(rows: [&HeldOut; 2], stakes: [f64; 2], from: f64, to: f64) -> bool {
    let stake_between = |class: usize, side: f64| {
        let between =
            rows[class].weighted().filter(|&(score, _)| from.min(to) < score && score <= from.max(to));
        let count = ErrorCount::new(between.map(|row| row.1).sum(), 0.0, rows[class].size);
        stakes[class] * count.bound(CONTRADICTION, side)
    };
    let (gains, loses) = if to > from { (1, 0) } else { (0, 1) };
    stake_between(gains, -1.0) > stake_between(loses, 1.0)
}

/// The cut where a bad item shipped costs `cost` good ones scrapped. It is Bayes's, unless the
/// cross-validated `rows` of both classes clearly show that another loses less.
pub fn least_loss_cut(rule: &Rule, cost: f64, bad_fraction: f64, rows: [Option<&HeldOut>; 2]) -> Result<f64> {
    rule.require_bad("a cut from costs")?;
    if !(cost > 0.0 && cost.is_finite()) {
        refuse!(Argument, "cost is {}; it must be positive and finite", show(cost));
    }
    let bayes = pxfm::f_log(cost) + pxfm::f_log(bad_fraction / (1.0 - bad_fraction));
    let [Some(good), Some(bad)] = rows else { return Ok(bayes) };
    let stakes = [1.0 - bad_fraction, cost * bad_fraction];
    let counted = counted_cut([good, bad], stakes);
    Ok(if is_clearly_better([good, bad], stakes, bayes, counted) { counted } else { bayes })
}
