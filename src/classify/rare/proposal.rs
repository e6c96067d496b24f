//! A mixture of laws to sample the region of errors from.

use serde::{Deserialize, Serialize};

use super::Points;
use super::marginal::Marginal;
use crate::math::elementary::exp_shifted;
use crate::math::linalg::Matrix;
use crate::random::Stream;

/// The points of one sample, shared among the components in fixed numbers.
pub(super) const SAMPLE: usize = 4096;
const CLUSTERS: usize = 16;

#[derive(Serialize, Deserialize)]
enum Component {
    /// A mean, and the Cholesky factor of the covariance unless that is the identity.
    Normal(Vec<f64>, Option<Matrix>),
    Independent(Vec<Marginal>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Proposal {
    /// Each with its points in a sample.
    components: Vec<(Component, usize)>,
    dimension: usize,
}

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
            Matrix::from_fn(from.size, |i, j| {
                if i == j { (widening * from[(i, i)]).max(least) } else { from[(i, j)] }
            })
        };
        Component::Normal(mean.clone(), widen(&covariance).cholesky().or_else(|| widen(&diagonal).cholesky()))
    })
}

impl Component {
    fn is_broad(&self) -> bool {
        !matches!(self, Self::Normal(_, None))
    }

    /// Draws some `rows` of `points`.
    fn sample(&self, points: &mut Points, rows: std::ops::Range<usize>, stream: &mut Stream) {
        for i in 0..points.len() {
            let own = &mut points[i][rows.clone()];
            match self {
                Self::Normal(..) => stream.normals(own),
                Self::Independent(marginals) => {
                    stream.uniforms(own);
                    own.iter_mut().for_each(|u| *u = marginals[i].quantile(*u));
                }
            }
        }
        let Self::Normal(mean, factor) = self else { return };
        for i in (0..mean.len()).rev() {
            let (earlier, own) = points.split_at_mut(i);
            let (own, scale) = (&mut own[0][rows.clone()], factor.as_ref().map_or(1.0, |l| l[(i, i)]));
            own.iter_mut().for_each(|z| *z = *z * scale + mean[i]);
            for (axis, l) in earlier.iter().zip(factor.iter().flat_map(|l| &l[i])).filter(|(_, l)| **l != 0.0)
            {
                own.iter_mut().zip(&axis[rows.clone()]).for_each(|(z, other)| *z += l * other);
            }
        }
    }

    /// For each point, the squared distance at which a standard normal has the same density.
    fn distances(&self, points: &Points) -> Vec<f64> {
        match self {
            Self::Normal(mean, None) => distances(points, mean),
            Self::Normal(mean, Some(l)) => {
                let (mut whitened, mut volume) = (Points::new(), 0.0);
                for (i, axis) in points.iter().enumerate() {
                    let mut own: Vec<f64> = axis.iter().map(|z| z - mean[i]).collect();
                    for (earlier, l) in whitened.iter().zip(&l[i]).filter(|(_, l)| **l != 0.0) {
                        own.iter_mut().zip(earlier).for_each(|(z, other)| *z -= l * other);
                    }
                    whitened.push(own.into_iter().map(|z| z / l[(i, i)]).collect());
                    volume += 2.0 * pxfm::f_log(l[(i, i)]);
                }
                distances(&whitened, &vec![0.0; mean.len()])
                    .into_iter()
                    .map(|distance| distance + volume)
                    .collect()
            }
            Self::Independent(marginals) => {
                let mut sums = vec![0.0; points[0].len()];
                for (axis, marginal) in points.iter().zip(marginals) {
                    sums.iter_mut().zip(axis).for_each(|(sum, &z)| *sum += marginal.distance(z));
                }
                sums
            }
        }
    }
}

impl Proposal {
    /// For each cloud of points: unit normals on its clusters, normals fitted to the whole, and its histograms.
    pub fn new(clouds: &[&Points]) -> Self {
        let of = |points: &&Points| {
            let histograms = Component::Independent(points.iter().map(|axis| Marginal::new(axis)).collect());
            centres(points)
                .into_iter()
                .map(|mean| Component::Normal(mean, None))
                .chain(fitted(points))
                .chain([histograms])
                .collect::<Vec<_>>()
        };
        let components: Vec<_> = clouds.iter().flat_map(of).map(|component| (component, 0)).collect();
        let shares: Vec<f64> = components
            .iter()
            .map(|(component, _)| if component.is_broad() { CLUSTERS as f64 / 2.0 } else { 1.0 })
            .collect();
        let mut this = Self { components, dimension: clouds[0].len() };
        this.allot(&shares);
        this
    }

    /// Shares out a sample in these proportions. No component is starved, lest it cover a part alone.
    pub fn allot(&mut self, shares: &[f64]) {
        let (total, floor) =
            (shares.iter().sum::<f64>(), |component: &Component| if component.is_broad() { 96 } else { 12 });
        let spare = SAMPLE - self.components.iter().map(|(component, _)| floor(component)).sum::<usize>();
        for ((component, count), share) in self.components.iter_mut().zip(shares) {
            *count = floor(component) + (share / total * spare as f64) as usize;
        }
        self.components[0].1 += SAMPLE - self.components.iter().map(|(_, count)| count).sum::<usize>();
    }

    pub fn sample(&self, stream: &mut Stream) -> Points {
        let (mut points, mut first) = (vec![vec![0.0; SAMPLE]; self.dimension], 0);
        for (component, count) in &self.components {
            component.sample(&mut points, first..first + count, stream);
            first += count;
        }
        points
    }

    /// Each point's importance weight, and the part of their sum for which each component accounts.
    pub fn weigh(&self, points: &Points) -> (Vec<f64>, Vec<f64>) {
        let (len, norms) = (points[0].len(), distances(points, &vec![0.0; points.len()]));
        let ratio = |(component, count): &(Component, usize)| {
            let mut logs = component.distances(points);
            logs.iter_mut().zip(&norms).for_each(|(log, norm)| *log = (0.5 * (norm - *log)).min(600.0));
            logs.resize(len.next_multiple_of(8), 0.0);
            exp_shifted(&mut logs, -pxfm::f_log(*count as f64 / SAMPLE as f64));
            logs
        };
        let ratios: Vec<Vec<f64>> = self.components.iter().map(ratio).collect();
        let mut weights = vec![0.0; len];
        ratios.iter().for_each(|ratio| weights.iter_mut().zip(ratio).for_each(|(sum, ratio)| *sum += ratio));
        weights.iter_mut().for_each(|sum| *sum = sum.recip());
        let credit = |ratio: &Vec<f64>| {
            ratio.iter().zip(&weights).map(|(ratio, weight)| ratio * weight * weight).sum()
        };
        let credits = ratios.iter().map(credit).collect();
        (weights, credits)
    }
}
