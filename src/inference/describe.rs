//! Descriptive statistics, by the definitions of R's psych package.

use crate::error::{Result, show};
use crate::math::moments::{extremes, median};
use crate::refuse;

/// Eight running sums keep the adders busy, and the rounding small.
fn mean(x: &[f64], f: impl Fn(f64) -> f64) -> f64 {
    let (whole, rest) = x.as_chunks::<8>();
    let sums = whole.iter().fold([0.0; 8], |sums, lanes| std::array::from_fn(|l| sums[l] + f(lanes[l])));
    (sums.iter().sum::<f64>() + rest.iter().map(|&x| f(x)).sum::<f64>()) / x.len() as f64
}

/// Gives n, the mean and its error, the sd and its error, the median, the 10% trimmed mean, the MAD,
/// the extremes, the skew and the excess kurtosis. What one or constant values leave undefined is NaN.
pub fn describe(label: &str, values: &[f64], drop_missing: bool) -> Result<[f64; 12]> {
    if let Some(row) = values.iter().position(|x| x.is_infinite() || x.is_nan() && !drop_missing) {
        if values[row].is_nan() {
            refuse!(Data, "{label} has a missing value at row {row}; remove it, or pass missing=\"drop\"");
        }
        refuse!(Data, "{label} has {} at row {row}; values must be finite", show(values[row]));
    }
    let mut x: Vec<f64> = values.iter().copied().filter(|x| !x.is_nan()).collect();
    if x.is_empty() {
        refuse!(Data, "{label} is empty");
    }
    let (n, [least, greatest], middle) = (x.len() as f64, extremes(&x), median(&x));
    // In units of the range and about the median, no power overflows or cancels.
    let unit = (greatest / 2.0 - least / 2.0).max(f64::MIN_POSITIVE);
    let scaled = |x: f64| (x / 2.0 - middle / 2.0) / unit * 2.0;
    let unscaled = |z: f64| (middle / 2.0 + unit * (z / 2.0)) * 2.0;
    let offset = mean(&x, scaled);
    let [m2, m3, m4] = [2, 3, 4].map(|power| {
        mean(&x, |x| {
            let d = scaled(x) - offset;
            d * d * [1.0, d, d * d][power - 2]
        })
    });
    let variance = m2 * n / (n - 1.0);
    let sd = variance.sqrt();
    let sd_error = if m2 == 0.0 {
        sd
    } else {
        ((m4 - (n - 3.0) / (n - 1.0) * variance * variance) / n).sqrt() / (2.0 * sd)
    };
    let (cut, last) = (x.len() / 10, x.len() - 1);
    x.select_nth_unstable_by(cut, f64::total_cmp);
    x[cut..].select_nth_unstable_by(last - 2 * cut, f64::total_cmp);
    let trimmed = unscaled(mean(&x[cut..=last - cut], scaled));
    x.iter_mut().for_each(|x| *x = (*x - middle).abs());
    let (mad, skew, kurtosis) = (1.4826 * median(&x), m3 / (variance * sd), m4 / (variance * variance) - 3.0);
    Ok([
        n,
        unscaled(offset),
        unit * sd / n.sqrt(),
        unit * sd,
        unit * sd_error,
        middle,
        trimmed,
        mad,
        least,
        greatest,
        skew,
        kurtosis,
    ])
}
