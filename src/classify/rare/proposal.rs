//! A mixture of normal laws to sample the region of errors from.

use serde::{Deserialize, Serialize};

use super::Points;
use crate::math::elementary::exp_shifted;
use crate::math::linalg::Matrix;
use crate::random::Stream;

/// The points of one sample, shared among the components in fixed numbers.
pub(super) const SAMPLE: usize = 4096;
const CLUSTERS: usize = 16;

#[derive(Serialize, Deserialize)]
struct Component {
    mean: Vec<f64>,
    /// The Cholesky factor of the covariance; `None` for the identity.
    factor: Option<Matrix>,
    count: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Proposal(Vec<Component>);

fn mean_of(points: &Points, rows: &[usize]) -> Vec<f64> {
    points.iter().map(|axis| rows.iter().map(|&row| axis[row]).sum::<f64>() / rows.len() as f64).collect()
}

/// The squared distance of each point from `centre`.
fn distances(points: &Points, centre: &[f64]) -> Vec<f64> {
    let mut distances = vec![0.0; points[0].len()];
    for (axis, centre) in points.iter().zip(centre) {
        distances.iter_mut().zip(axis).for_each(|(sum, z)| *sum += (z - centre) * (z - centre));
    }
    distances
}

/// The means of clusters, by a few rounds of Lloyd's method from points that are far apart.
fn centres(points: &Points) -> Vec<Vec<f64>> {
    let (len, mut centres) = (points[0].len(), vec![mean_of(points, &[0])]);
    let nearest = |centres: &[Vec<f64>], best: &mut [(f64, usize)], first: usize| {
        for (k, centre) in centres.iter().enumerate().skip(first) {
            best.iter_mut()
                .zip(distances(points, centre))
                .filter(|(best, found)| *found < best.0)
                .for_each(|(best, found)| *best = (found, k));
        }
    };
    let mut best = vec![(f64::INFINITY, 0); len];
    for k in 0..CLUSTERS {
        nearest(&centres, &mut best, k);
        centres.extend(
            (0..len).max_by(|&a, &b| best[a].0.total_cmp(&best[b].0)).map(|row| mean_of(points, &[row])),
        );
    }
    for _ in 0..3 {
        let members = (0..CLUSTERS).map(|k| (0..len).filter(|&row| best[row].1 == k).collect::<Vec<_>>());
        centres = members.filter(|rows| !rows.is_empty()).map(|rows| mean_of(points, &rows)).collect();
        best.fill((f64::INFINITY, 0));
        nearest(&centres, &mut best, 0);
    }
    centres
}

/// Two normal laws with the points' mean: one a little wider than the points, and one also nowhere
/// narrower than the standard normal, whose weights are therefore tame.
fn fitted(points: &Points) -> impl Iterator<Item = Component> {
    let (len, mean) = (points[0].len() as f64, mean_of(points, &(0..points[0].len()).collect::<Vec<_>>()));
    let moment = |i: usize, j: usize| {
        points[i].iter().zip(&points[j]).map(|(a, b)| (a - mean[i]) * (b - mean[j])).sum::<f64>() / len
    };
    let mut covariance = Matrix::identity(mean.len());
    (0..mean.len()).for_each(|i| covariance[(i, i)] = moment(i, i));
    let diagonal = covariance.clone();
    // In many dimensions, chance correlations among related points would add up.
    for (i, j) in (0..mean.len().min(100)).flat_map(|i| (0..i).map(move |j| (i, j))) {
        let found = moment(i, j);
        covariance.set_both(
            i,
            j,
            if found * found > 0.015 * diagonal[(i, i)] * diagonal[(j, j)] { found } else { 0.0 },
        );
    }
    let widening = 1.0 + 0.5 / (mean.len() as f64).sqrt();
    [1e-12, 1.0].into_iter().map(move |least: f64| {
        let widen = |from: &Matrix| {
            Matrix::from_fn(from.size(), |i, j| {
                if i == j { (widening * from[(i, i)]).max(least) } else { from[(i, j)] }
            })
        };
        Component {
            mean: mean.clone(),
            factor: widen(&covariance).cholesky().or_else(|| widen(&diagonal).cholesky()),
            count: 0,
        }
    })
}

impl Proposal {
    /// For each cloud of points: unit normals on its clusters, and normals fitted to the whole.
    pub fn new(clouds: &[&Points]) -> Self {
        let unit = |mean| Component { mean, factor: None, count: 0 };
        let mut this = Self(
            clouds
                .iter()
                .flat_map(|points| centres(points).into_iter().map(unit).chain(fitted(points)))
                .collect(),
        );
        this.allot(
            &this
                .0
                .iter()
                .map(|component| if component.factor.is_some() { CLUSTERS as f64 / 2.0 } else { 1.0 })
                .collect::<Vec<_>>(),
        );
        this
    }

    /// Shares out a sample in these proportions. No component is starved, lest it cover a part alone.
    pub fn allot(&mut self, shares: &[f64]) {
        let (total, floor) = (
            shares.iter().sum::<f64>(),
            |component: &Component| if component.factor.is_some() { 96 } else { 12 },
        );
        let spare = SAMPLE - self.0.iter().map(floor).sum::<usize>();
        for (component, share) in self.0.iter_mut().zip(shares) {
            component.count = floor(component) + (share / total * spare as f64) as usize;
        }
        self.0[0].count += SAMPLE - self.0.iter().map(|component| component.count).sum::<usize>();
    }

    pub fn sample(&self, stream: &mut Stream) -> Points {
        let mut points = vec![vec![0.0; SAMPLE]; self.0[0].mean.len()];
        points.iter_mut().for_each(|axis| stream.normals(axis));
        let mut first = 0;
        for Component { mean, factor, count } in &self.0 {
            let rows = first..first + count;
            for i in (0..mean.len()).rev() {
                let (earlier, own) = points.split_at_mut(i);
                let (own, scale) = (&mut own[0][rows.clone()], factor.as_ref().map_or(1.0, |l| l[(i, i)]));
                own.iter_mut().for_each(|z| *z = *z * scale + mean[i]);
                for (axis, l) in
                    earlier.iter().zip(factor.iter().flat_map(|l| l.row(i))).filter(|(_, l)| **l != 0.0)
                {
                    own.iter_mut().zip(&axis[rows.clone()]).for_each(|(z, other)| *z += l * other);
                }
            }
            first += count;
        }
        points
    }

    /// Each point's importance weight, and the part of their sum for which each component accounts.
    pub fn weigh(&self, points: &Points) -> (Vec<f64>, Vec<f64>) {
        let (len, norms) = (points[0].len(), distances(points, &vec![0.0; points.len()]));
        let ratio = |Component { mean, factor, count }: &Component| {
            let (mut logs, mut log_scale) = (Vec::new(), pxfm::f_log(*count as f64 / SAMPLE as f64));
            match factor {
                None => logs = distances(points, mean),
                Some(l) => {
                    let mut whitened: Points = Vec::new();
                    for (i, axis) in points.iter().enumerate() {
                        let mut own: Vec<f64> = axis.iter().map(|z| z - mean[i]).collect();
                        for (earlier, l) in whitened.iter().zip(l.row(i)).filter(|(_, l)| **l != 0.0) {
                            own.iter_mut().zip(earlier).for_each(|(z, other)| *z -= l * other);
                        }
                        whitened.push(own.into_iter().map(|z| z / l[(i, i)]).collect());
                        log_scale -= pxfm::f_log(l[(i, i)]);
                    }
                    logs.extend(distances(&whitened, &vec![0.0; mean.len()]));
                }
            }
            logs.iter_mut().zip(&norms).for_each(|(log, norm)| *log = (0.5 * (norm - *log)).min(600.0));
            logs.resize(len.next_multiple_of(8), 0.0);
            exp_shifted(&mut logs, -log_scale);
            logs
        };
        let ratios: Vec<Vec<f64>> = self.0.iter().map(ratio).collect();
        let mut weights = vec![0.0; len];
        ratios.iter().for_each(|ratio| weights.iter_mut().zip(ratio).for_each(|(sum, ratio)| *sum += ratio));
        weights.iter_mut().for_each(|sum| *sum = sum.recip());
        let credit = ratios
            .iter()
            .map(|ratio| ratio.iter().zip(&weights).map(|(ratio, weight)| ratio * weight * weight).sum())
            .collect();
        (weights, credit)
    }
}
