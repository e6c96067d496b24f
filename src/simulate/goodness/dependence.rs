//! The statistic for dependence: the largest correlation between features of two columns.

use crate::math::linalg::dot;
use crate::math::simd::*;
use crate::vectorized;

/// A column's values and their sizes, each centred and of length 1, and padded with zeros to whole vectors.
pub(crate) struct Features([Vec<f64>; 2]);

/// `x` less its mean. Each row stands for its count, if there are `counts`.
fn centred(mut x: Vec<f64>, counts: Option<&[f64]>) -> Vec<f64> {
    let mean = match counts {
        Some(counts) => dot(&x, counts) / counts.iter().sum::<f64>(),
        None => total(&x) / x.len() as f64,
    };
    x.iter_mut().for_each(|x| *x -= mean);
    x
}

/// A sum that does not wait for each addition in turn.
pub(crate) fn total(x: &[f64]) -> f64 {
    let (vectors, rest) = x.as_chunks::<LANES>();
    let sums = vectors.iter().fold([0.0; LANES], |sums, x| std::array::from_fn(|lane| sums[lane] + x[lane]));
    sums.iter().chain(rest).sum()
}

impl Features {
    /// With the distances from the mean as sizes.
    pub fn of(values: Vec<f64>, counts: Option<&[f64]>) -> Self {
        let values = centred(values, counts);
        let sizes = values.iter().map(|x| x.abs()).collect();
        Self::new([values, sizes], counts)
    }

    pub fn new(features: [Vec<f64>; 2], counts: Option<&[f64]>) -> Self {
        Self(features.map(|x| {
            let mut x = centred(x, counts);
            x.iter_mut().zip(counts.unwrap_or(&[])).for_each(|(x, count)| *x *= count.sqrt());
            let factor = 1.0 / dot(&x, &x).sqrt().max(f64::MIN_POSITIVE);
            x.iter_mut().for_each(|x| *x *= factor);
            x.resize(x.len().next_multiple_of(LANES), 0.0);
            x
        }))
    }
}

/// The largest correlation of one column with either of two others. Taking the eight sums together saves
/// most of the reading.
#[inline(always)]
fn largest<S: Simd>(simd: S, own: &Features, [first, second]: [&Features; 2]) -> f64 {
    let len = own.0[0].len();
    let [a, b, others @ ..] = [&own.0[0], &own.0[1], &first.0[0], &first.0[1], &second.0[0], &second.0[1]]
        .map(|x| &x[..len].as_chunks::<LANES>().0[..len / LANES]);
    let mut sums = [splat(simd, 0.0); 8];
    for row in 0..len / LANES {
        let (a, b) = (load(simd, &a[row]), load(simd, &b[row]));
        for k in 0..4 {
            let other = load(simd, &others[k][row]);
            (sums[2 * k], sums[2 * k + 1]) =
                (a.mul_add(other, sums[2 * k]), b.mul_add(other, sums[2 * k + 1]));
        }
    }
    let mut most = 0.0f64;
    for sum in sums {
        most = most.max(sum.reduce_sum().abs());
    }
    most
}

/// Root `size` times the largest correlation between two `columns`, one of them among the first `modelled`.
pub(crate) fn dependence(columns: &[Features], modelled: usize, size: f64) -> f64 {
    let mut most = 0.0f64;
    vectorized!(simd => for (i, own) in columns[..modelled].iter().enumerate() {
        for others in columns[i + 1..].chunks(2) {
            most = most.max(largest(simd, own, [&others[0], &others[others.len() - 1]]));
        }
    });
    most * size.sqrt()
}
