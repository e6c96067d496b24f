//! Ways to share rows among multivariate normals, and a look at whether a way leaves anything unexplained.

use rand::RngExt;

use super::em::{Cloud, Clusters};
use crate::fit::Moments;
use crate::math::linalg::dot;
use crate::parallel::Control;
use crate::random::Seed;
use crate::vectorized;

/// The rows for each component that a first look takes; the rounds of k-means at most, and its candidates for a centre.
const ROWS_EACH: usize = 250;
const ROUNDS: usize = 12;
const CANDIDATES: usize = 4;
/// A component is out of shape if its skewness or kurtosis is this many errors from a normal's.
const MISSHAPEN: f64 = 4.0;
/// The rows for each column from which third and fourth moments are nearly normal.
const MANY: f64 = 40.0;
/// One is distinct if it shares no more of its rows than this with the others.
const SHARED: f64 = 0.2;
/// A trace of each row is given to every component, so that one with few rows still has a width.
const TRACE: f64 = 1e-6;

/// Each component's part of each row's weight.
pub(super) type Memberships = Vec<Vec<f64>>;

/// The squared distance of each row from `centre`, with each column in its own unit.
fn distances(columns: &[&[f64]], units: &[f64], centre: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; columns[0].len()];
    vectorized!(_ => for c in 0..columns.len() {
        let (scale, centre) = (1.0 / units[c], centre[c]);
        for (sum, x) in sums.iter_mut().zip(columns[c]) {
            *sum += ((x - centre) * scale) * ((x - centre) * scale);
        }
    });
    sums
}

/// The nearest of the `centres` to each row.
fn owners(columns: &[&[f64]], units: &[f64], centres: &[Vec<f64>]) -> Vec<usize> {
    let (mut least, mut owners) = (vec![f64::INFINITY; columns[0].len()], vec![0; columns[0].len()]);
    for (k, centre) in centres.iter().enumerate() {
        let found = distances(columns, units, centre);
        vectorized!(_ => for ((least, owner), found) in least.iter_mut().zip(&mut owners).zip(found) {
            (*least, *owner) = if found < *least { (found, k) } else { (*least, *owner) };
        });
    }
    owners
}

impl Cloud<'_> {
    /// Shows `work` evenly spaced rows that are enough for a first look.
    pub(super) fn thinned<T>(&self, work: impl FnOnce(&Cloud) -> T) -> T {
        // An odd step is less likely to fall in with a pattern in the rows.
        let step = (self.len() / (self.shrink.len() * ROWS_EACH.max(10 * self.columns.len()))) | 1;
        let thin = |all: &[f64]| all.iter().step_by(step).copied().collect::<Vec<f64>>();
        let (columns, weights) =
            (Vec::from_iter(self.columns.iter().map(|all| thin(all))), self.weights.map(thin));
        work(&Cloud {
            columns: columns.iter().map(Vec::as_slice).collect(),
            weights: weights.as_deref(),
            shrink: self.shrink,
        })
    }

    /// Gives each row to the nearest of the `centres`.
    pub(super) fn nearest(&self, centres: &[Vec<f64>], units: &[f64]) -> Memberships {
        let owners = owners(&self.columns, units, centres);
        let part = |k: usize, row: usize| self.weight(row) * if owners[row] == k { 1.0 } else { TRACE };
        (0..centres.len()).map(|k| (0..self.len()).map(|row| part(k, row)).collect()).collect()
    }

    /// Centres by Lloyd's method, from the best of a few rows that are drawn far apart (Arthur and Vassilvitskii 2007).
    pub(super) fn k_means(&self, units: &[f64], seed: Seed) -> Vec<Vec<f64>> {
        let (count, mut rng) = (self.shrink.len(), seed.rng());
        let (columns, weights) = (&self.columns, Vec::from_iter((0..self.len()).map(|row| self.weight(row))));
        let (mut centres, mut nearest) = (Vec::new(), vec![f64::INFINITY; weights.len()]);
        for k in 0..count {
            let odds = weights.iter().zip(&nearest).scan(0.0, |sum, (weight, far)| {
                *sum += if k == 0 { *weight } else { weight * far };
                Some(*sum)
            });
            let odds: Vec<f64> = odds.collect();
            let candidate = |_| {
                let level = rng.random::<f64>() * odds[odds.len() - 1];
                let row = odds.partition_point(|&sum| sum < level).min(odds.len() - 1);
                let centre: Vec<f64> = columns.iter().map(|column| column[row]).collect();
                let mut left = distances(columns, units, &centre);
                left.iter_mut().zip(&nearest).for_each(|(own, other)| *own = own.min(*other));
                (dot(&left, &weights), centre, left)
            };
            let best =
                (0..if k == 0 { 1 } else { CANDIDATES }).map(candidate).min_by(|a, b| a.0.total_cmp(&b.0));
            let (_, centre, left) = best.expect("there are candidates");
            centres.push(centre);
            nearest = left;
        }
        let mut before = Vec::new();
        for _ in 0..ROUNDS {
            let owners = owners(columns, units, &centres);
            if owners == before {
                break;
            }
            for (k, centre) in centres.iter_mut().enumerate() {
                let own: Vec<f64> = owners
                    .iter()
                    .zip(&weights)
                    .map(|(&owner, weight)| weight * f64::from(owner == k))
                    .collect();
                let total = own.iter().sum::<f64>();
                if total > 0.0 {
                    *centre = columns.iter().map(|column| dot(column, &own) / total).collect();
                }
            }
            before = owners;
        }
        centres
    }

    /// Where each row lies along a component's longest axis, in its sigmas. The axis is found in these `units`.
    fn along_axis(&self, own: &Moments, units: &[f64]) -> Vec<f64> {
        let scaled = |x: Vec<f64>| x.into_iter().zip(units).map(|(x, unit)| x / unit).collect::<Vec<f64>>();
        let mut axis = scaled((0..units.len()).map(|c| 1.0 / (1.0 + c as f64)).collect());
        for _ in 0..20 {
            let sigma = own.covariance.quadratic(&axis).sqrt();
            axis = scaled(scaled(own.covariance.apply(&axis).into_iter().map(|x| x / sigma).collect()));
        }
        let (sigma, mut places) = (own.covariance.quadratic(&axis).sqrt(), vec![0.0; self.len()]);
        vectorized!(_ => for (c, column) in self.columns.iter().enumerate() {
            let (mean, scale) = (own.mean[c], axis[c] / sigma);
            places.iter_mut().zip(*column).for_each(|(place, x)| *place += (x - mean) * scale);
        });
        places
    }

    /// Component `k` leaves its rows to the others, and takes those on one side of the `other` one.
    pub(super) fn split(
        &self,
        clusters: &Clusters,
        memberships: &Memberships,
        [k, other]: [usize; 2],
        units: &[f64],
    ) -> Memberships {
        let (mut parts, places) = (memberships.clone(), self.along_axis(&clusters[other], units));
        for (row, place) in places.into_iter().enumerate() {
            parts[k][row] = 0.0;
            let scale =
                self.weight(row) / parts.iter().map(|own| own[row]).sum::<f64>().max(f64::MIN_POSITIVE);
            parts.iter_mut().for_each(|own| own[row] *= scale);
            parts[k][row] = parts[other][row] * if place > 0.0 { 0.999 } else { 0.001 };
            parts[other][row] -= parts[k][row];
        }
        parts
    }

    /// How much more a component's distances vary with direction than a normal's would, in errors. It looks at the
    /// means of `d² z` and `d² z z'`, where `z` is a whitened row (Móri, Rohatgi and Székely 1994).
    fn unevenness(&self, own: &Moments, weights: &[f64], distances: &[f64]) -> f64 {
        let weights: Vec<f64> =
            weights.iter().zip(distances).map(|(weight, distance)| weight * distance).collect();
        let Some((whitening, Ok(far))) = own
            .whitening()
            .map(|own| (own, Moments::of(&self.columns, Some(&weights), None, &Control::serial())))
        else {
            return f64::NAN;
        };
        let (whitener, size) = (whitening.lower.triangular_inverse(), own.mean.len() as f64);
        let offset =
            whitener.apply(&Vec::from_iter(far.mean.iter().zip(&own.mean).map(|(far, own)| far - own)));
        let scatter = whitener.around(&far.covariance);
        let trace = (0..scatter.size).map(|i| scatter[(i, i)]).sum::<f64>();
        let statistics = [
            (dot(&offset, &offset) / (2.0 * (size + 2.0)), size),
            (
                (dot(&scatter.values, &scatter.values) - trace * trace / size) / (4.0 * (size + 4.0)),
                size * (size + 1.0) / 2.0 - 1.0,
            ),
        ];
        // Each is chi-squared, whose root has an error of 1 / √2.
        let errors = |(statistic, df): (f64, f64)| {
            (2.0 * own.rows * size * size * statistic.max(0.0)).sqrt() - (2.0 * df - 1.0).sqrt()
        };
        statistics.into_iter().map(errors).fold(f64::MIN, f64::max)
    }

    /// Whether each component is distinct, has rows to spare and is shaped like a normal: along its longest axis,
    /// where two clusters that it had merged would lie, and in its distances (Mardia 1970). A mixture of which
    /// that holds has left nothing for another maximum to gain.
    pub(super) fn is_explained(&self, clusters: &Clusters, memberships: &Memberships, units: &[f64]) -> bool {
        let is_sound = |(own, weights): (&Moments, &Vec<f64>)| {
            let (size, places, distances) =
                (units.len() as f64, self.along_axis(own, units), self.squared_distances(own));
            let mean = |of: &dyn Fn(usize) -> f64| {
                (0..self.len()).map(|row| weights[row] * of(row)).sum::<f64>() / own.rows
            };
            let usual = size * (size + 2.0) * (own.rows - 1.0) / (own.rows + 1.0);
            let departures = [
                mean(&|row| places[row].powi(3)) / 6f64.sqrt(),
                (mean(&|row| places[row].powi(4)) - 3.0) / 24f64.sqrt(),
                (mean(&|row| distances[row].powi(2)) - usual) / (8.0 * usual).sqrt(),
            ];
            let is_even = own.rows < MANY * size || self.unevenness(own, weights, &distances) < MISSHAPEN;
            is_even
                && own.rows > 100f64.max(3.0 * size)
                && mean(&|row| 1.0 - weights[row] / self.weight(row).max(f64::MIN_POSITIVE)) < SHARED
                && departures.iter().all(|departure| departure.abs() * own.rows.sqrt() < MISSHAPEN)
        };
        clusters.iter().zip(memberships).all(is_sound)
    }
}
