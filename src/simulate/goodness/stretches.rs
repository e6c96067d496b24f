//! Statistics of rows that each cover a stretch of probability, and are spread evenly over it.
//!
//! They need no random numbers, so a row may stand for any count, and many survivors add no noise.

use crate::math::special::{HALF_LOG_TAU, normal_quantile};

/// A stretch narrower than this is a point.
const POINT: f64 = 1e-10;

/// The integral of `gap² / (u (1 - u))` between two places, where the gap runs straight between its values there.
fn weighted_square([from, to]: [f64; 2], [first, last]: [f64; 2]) -> f64 {
    let width = to - from;
    // On a short piece the closed form cancels, and Simpson's rule is right to 1e-6.
    if width < 0.05 * from.min(1.0 - to) {
        let at = |u: f64, gap: f64| gap * gap / (u * (1.0 - u));
        return width / 6.0
            * (at(from, first) + 4.0 * at(from.midpoint(to), first.midpoint(last)) + at(to, last));
    }
    let slope = (last - first) / width;
    let (at_zero, at_one) = (first - slope * from, last + slope * (1.0 - to));
    at_zero.powi(2) * pxfm::f_log(to / from) + at_one.powi(2) * pxfm::f_log((1.0 - from) / (1.0 - to))
        - slope * slope * width
}

/// The Anderson-Darling statistic. The stretches must lie strictly between 0 and 1.
pub(crate) fn anderson_darling([low, high]: [&[f64]; 2], counts: &[f64]) -> f64 {
    let size: f64 = counts.iter().sum();
    // Where the empirical distribution jumps or bends, and by how much.
    let mut turns = Vec::with_capacity(2 * counts.len());
    for ((&low, &high), &count) in low.iter().zip(high).zip(counts) {
        let share = count / size;
        if high - low > POINT {
            turns.extend([(low, 0.0, share / (high - low)), (high, 0.0, -share / (high - low))]);
        } else {
            turns.push((low, share, 0.0));
        }
    }
    turns.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let Some(&(mut place, ..)) = turns.first() else { return 0.0 };
    let (mut below, mut slope, mut sum) = (0.0, 0.0, -pxfm::f_log1p(-place) - place);
    for (next, jump, bend) in turns {
        if next > place {
            let reached = below + slope * (next - place);
            sum += weighted_square([place, next], [below - place, reached - next]);
            (place, below) = (next, reached);
        }
        (below, slope) = (below + jump, slope + bend);
    }
    size * (sum - pxfm::f_log(place) - (1.0 - place))
}

/// The means of a normal score, of its size and of its square, over a stretch.
pub(crate) fn normal_moments(low: f64, high: f64) -> [f64; 3] {
    if high - low < 1e-5 * high.min(1.0 - low) || high - low < 1e-14 {
        let z = normal_quantile(low.midpoint(high));
        return [z, z.abs(), z * z];
    }
    let density = |z: f64| pxfm::f_exp(-0.5 * z * z - HALF_LOG_TAU);
    let [a, b] = [low, high].map(normal_quantile);
    let (at_a, at_b, width) = (density(a), density(b), high - low);
    let size = if a * b < 0.0 { 2.0 * density(0.0) - at_a - at_b } else { (at_a - at_b).abs() };
    [(at_a - at_b) / width, size / width, 1.0 + (a * at_a - b * at_b) / width]
}
