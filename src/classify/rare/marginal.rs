//! A histogram of one coordinate of some points, to sample from.
//!
//! Many pass-or-fail columns give a region of errors with thousands of corners. No few normal laws
//! cover those, but independent draws from each coordinate's histogram do.

use serde::{Deserialize, Serialize};

use crate::math::moments::extremes;
use crate::math::special::HALF_LOG_TAU;

const BINS: usize = 40;
/// A standard normal has next to nothing beyond this.
const REACH: f64 = 6.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Marginal {
    first: f64,
    width: f64,
    /// The probability of each of two wide bins on either side, and their outer ends.
    outer: f64,
    ends: [f64; 2],
    /// The probability up to the end of each bin.
    cumulative: Vec<f64>,
    /// For each bin, the wide ones too, the squared distance at which a standard normal has the same density.
    distances: Vec<f64>,
}

impl Marginal {
    /// `outer` is the probability to leave for each side that the values miss, where weights would else be huge.
    pub fn new(values: &[f64], outer: f64) -> Self {
        let [least, greatest] = extremes(values);
        let width = (greatest - least).max(1e-12) / (BINS - 6) as f64;
        // Each value is spread over its neighbours, and no bin is left empty.
        let (first, mut counts) = (least - 3.0 * width, [values.len() as f64 / 200.0; BINS]);
        for value in values {
            let bin = (((value - first) / width) as usize).clamp(1, BINS - 2);
            counts[bin - 1..=bin + 1]
                .iter_mut()
                .zip([1.0, 4.0, 1.0])
                .for_each(|(count, share)| *count += share);
        }
        let (total, mut below) = (counts.iter().sum::<f64>(), 0.0);
        let cumulative = counts.map(|count| {
            below += count;
            below / total
        });
        let ends = [(first - 1.0).min(-REACH), (first + BINS as f64 * width + 1.0).max(REACH)];
        let narrow = counts.map(|count| (1.0 - 2.0 * outer) * count / total / width);
        let wide = [first - ends[0], ends[1] - (first + BINS as f64 * width)].map(|width| outer / width);
        let densities = [&wide[..1], &narrow, &wide[1..]].concat();
        let distances =
            densities.into_iter().map(|density| -2.0 * (pxfm::f_log(density) + HALF_LOG_TAU)).collect();
        Self { first, width, outer, ends, cumulative: cumulative.into(), distances }
    }

    /// Where the narrow bins begin and end.
    pub fn inner(&self) -> [f64; 2] {
        [self.first, self.first + BINS as f64 * self.width]
    }

    pub fn quantile(&self, u: f64) -> f64 {
        let (side, tail) = (usize::from(u > 0.5), u.min(1.0 - u));
        if tail < self.outer {
            return self.ends[side] + (self.inner()[side] - self.ends[side]) * tail / self.outer;
        }
        let u = (u - self.outer) / (1.0 - 2.0 * self.outer);
        let bin = self.cumulative.partition_point(|&end| end < u).min(BINS - 1);
        let start = bin.checked_sub(1).map_or(0.0, |before| self.cumulative[before]);
        self.first + self.width * (bin as f64 + (u - start) / (self.cumulative[bin] - start))
    }

    #[inline(always)]
    pub fn distance(&self, z: f64) -> f64 {
        let bin = (((z - self.first) / self.width + 1.0) as i32).clamp(0, BINS as i32 + 1);
        if self.ends[0] <= z && z <= self.ends[1] { self.distances[bin as usize] } else { f64::INFINITY }
    }
}
