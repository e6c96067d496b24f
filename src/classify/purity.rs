//! The share of good items among those accepted, from the share rejected and the two error rates.

use super::Rate;
use crate::error::{Result, show};
use crate::math::special::normal_cdf;
use crate::random::Seed;
use crate::refuse;

const DRAWS: usize = 40_000;
/// A rate's quantiles are tabulated at this many steps to either side, a quarter of a sigma apart.
const STEPS: usize = 18;

pub struct Purity {
    pub value: f64,
    pub lower: f64,
    pub bad_fraction: f64,
    pub bad_fraction_error: f64,
    /// Evenly spaced quantiles of the bad fraction.
    pub bad_fraction_quantiles: Vec<f64>,
    /// Whether far fewer rows were rejected than alpha alone would reject.
    pub contradicts_alpha: bool,
}

/// Values that the true rate may have, each as likely as the rate's bounds say.
fn draws(rate: &Rate, seed: Seed) -> Vec<f64> {
    let tables = [-1.0, 1.0]
        .map(|side| (0..=STEPS).map(|k| rate.bound(normal_cdf(-0.25 * k as f64), side)).collect::<Vec<_>>());
    let mut draws = vec![0.0; DRAWS];
    seed.stream(0).normals(&mut draws);
    for z in &mut draws {
        let (table, at) = (&tables[usize::from(*z > 0.0)], (4.0 * z.abs()).min(STEPS as f64 - 1e-9));
        let k = at as usize;
        *z = table[k] + (table[k + 1] - table[k]) * (at - k as f64);
    }
    draws
}

/// A share `f` of bad items is rejected at the rate `(1 - f) alpha + f (1 - beta)`.
fn bad_fraction(rejected: f64, alpha: f64, beta: f64) -> f64 {
    (rejected - alpha) / (1.0 - alpha - beta)
}

fn good_share(fraction: f64, alpha: f64, beta: f64) -> f64 {
    let good = (1.0 - fraction) * (1.0 - alpha);
    if good > 0.0 { good / (good + fraction * beta) } else { 0.0 }
}

pub fn purity(rejected: &Rate, alpha: &Rate, beta: &Rate, level: f64, seed: Seed) -> Result<Purity> {
    let [r, a, b] = [(rejected, "rejected"), (alpha, "alpha"), (beta, "beta")]
        .map(|(rate, name)| draws(rate, seed.child(name)));
    let [rejected, alpha, beta] = [rejected, alpha, beta].map(Rate::estimate);
    let blind = (0..DRAWS).filter(|&i| a[i] + b[i] >= 1.0).count();
    if blind > DRAWS / 1000 || alpha + beta >= 1.0 {
        let (alpha, beta) = (show(alpha), show(beta));
        refuse!(
            Argument,
            "1 - alpha - beta may be 0 (alpha = {alpha}, beta = {beta}): the classifier may not tell the classes apart, so the rejected share says nothing of the purity"
        );
    }
    let mut joint: Vec<[f64; 3]> = (0..DRAWS)
        .filter(|&i| a[i] + b[i] < 1.0)
        .map(|i| [bad_fraction(r[i], a[i], b[i]), a[i], b[i]])
        .collect();
    let mean = joint.iter().map(|draw| draw[0]).sum::<f64>() / joint.len() as f64;
    let error = (joint.iter().map(|draw| (draw[0] - mean).powi(2)).sum::<f64>() / joint.len() as f64).sqrt();
    let quantile =
        |sorted: &[f64], level: f64| sorted[((level * sorted.len() as f64) as usize).min(sorted.len() - 1)];
    let sorted = |mut values: Vec<f64>| {
        values.sort_unstable_by(f64::total_cmp);
        values
    };
    let fractions = sorted(joint.iter().map(|draw| draw[0].clamp(0.0, 1.0)).collect());
    // A negative fraction is impossible, not perfect: such draws must not raise the bound. If nearly
    // all are, alpha does not describe this production, and every rejected row counts as bad.
    joint.retain(|draw| draw[0] >= 0.0);
    let contradicts_alpha = joint.len() < DRAWS / 100;
    if contradicts_alpha {
        joint = (0..DRAWS).map(|i| [bad_fraction(r[i], 0.0, b[i]), 0.0, b[i]]).collect();
    }
    let shares = sorted(
        joint.into_iter().map(|[fraction, alpha, beta]| good_share(fraction.min(1.0), alpha, beta)).collect(),
    );
    let fraction = bad_fraction(rejected, alpha, beta).clamp(0.0, 1.0);
    let value = good_share(fraction, alpha, beta);
    Ok(Purity {
        value,
        lower: quantile(&shares, 1.0 - level).min(value),
        bad_fraction: fraction,
        bad_fraction_error: error,
        bad_fraction_quantiles: (0..=2000).map(|k| quantile(&fractions, f64::from(k) / 2000.0)).collect(),
        contradicts_alpha,
    })
}
