//! A mixture of laws to sample the region of errors from.

use serde::{Deserialize, Serialize};

use super::Points;
use super::marginal::Marginal;
use super::tilt::Tilted;
use crate::math::elementary::exp_shifted;
use crate::math::linalg::Matrix;
use crate::math::moments::median;
use crate::math::whitening::{Batch, Whitening};
use crate::random::Stream;
use crate::vectorized;

/// The points of one sample, shared among the components in fixed numbers.
pub(super) const SAMPLE: usize = 2048;
/// The clusters that the clouds share, and the most of one cloud.
const CLUSTERS: [usize; 2] = [32, 16];
/// The share of a sample that is spread over all the components, lest one that is starved cover a part alone.
const RESERVED: f64 = 0.25;

#[derive(Serialize, Deserialize)]
enum Component {
    /// A mean, and the Cholesky factor of the covariance unless that is the identity.
    Normal(Vec<f64>, Option<Matrix>),
    /// A mean, and a covariance with no zeros to skip.
    Tilted(Vec<f64>, Whitening),
    Independent(Vec<Marginal>),
    /// Standard normals, but for one axis at random that lies this far out on either side. A guard has
    /// two such corners for each column, and heavy tails have the same.
    OneAxis(Marginal),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Proposal {
    /// Each with its points in a sample.
    components: Vec<(Component, usize)>,
    pub dimension: usize,
}

fn mean_of(points: &Points, rows: &[usize]) -> Vec<f64> {
    points.iter().map(|axis| rows.iter().map(|&row| axis[row]).sum::<f64>() / rows.len() as f64).collect()
}

/// The squared distance of each point from `centre`.
fn distances(points: &Points, centre: &[f64]) -> Vec<f64> {
    let mut distances = vec![0.0; points[0].len()];
    vectorized!(_ => for (axis, centre) in points.iter().zip(centre) {
        for (sum, z) in distances.iter_mut().zip(axis) {
            *sum += (z - centre) * (z - centre);
        }
    });
    distances
}

/// Adds `factor` times `from` to `to`.
fn add_scaled(to: &mut [f64], factor: f64, from: &[f64]) {
    vectorized!(_ => for (to, from) in to.iter_mut().zip(from) {
        *to += factor * from;
    });
}

/// The means of clusters, by a few rounds of Lloyd's method from points that are far apart.
fn centres(points: &Points, clusters: usize) -> Vec<Vec<f64>> {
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
    for k in 0..clusters {
        nearest(&centres, &mut best, k);
        centres.extend(
            (0..len).max_by(|&a, &b| best[a].0.total_cmp(&best[b].0)).map(|row| mean_of(points, &[row])),
        );
    }
    for _ in 0..3 {
        let members = (0..clusters).map(|k| (0..len).filter(|&row| best[row].1 == k).collect::<Vec<_>>());
        centres = members.filter(|rows| !rows.is_empty()).map(|rows| mean_of(points, &rows)).collect();
        best.fill((f64::INFINITY, 0));
        nearest(&centres, &mut best, 0);
    }
    centres
}

/// Three normal laws with the points' mean: one a little wider than the points, one also nowhere
/// narrower than the standard normal, whose weights are therefore tame, and a standard one.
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
            if found * found > 30.0 / len * diagonal[(i, i)] * diagonal[(j, j)] { found } else { 0.0 },
        );
    }
    let widening = 1.0 + 0.5 / (mean.len() as f64).sqrt();
    let unit = Component::Normal(mean.clone(), None);
    let shaped = [1e-28, 1.0].into_iter().map(move |least: f64| {
        let widen = |from: &Matrix| {
            Matrix::from_fn(from.size, |i, j| {
                if i == j { (widening * from[(i, i)]).max(least) } else { from[(i, j)] }
            })
        };
        Component::Normal(mean.clone(), widen(&covariance).cholesky().or_else(|| widen(&diagonal).cholesky()))
    });
    shaped.chain([unit])
}

/// Laws that are each fitted to a whole cloud of points.
fn overall(points: &Points) -> Vec<Component> {
    let mut components: Vec<Component> = fitted(points).collect();
    components.push(Component::Independent(points.iter().map(|axis| Marginal::new(axis, 0.002)).collect()));
    let farthest = |row: usize| points.iter().fold(0.0, |most: f64, axis| most.max(axis[row].abs()));
    let farthest: Vec<f64> = (0..points[0].len()).map(farthest).collect();
    // It pays where one axis makes up most of a point's distance, and the clusters are too few for the corners.
    let (dimension, reach) = (points.len() as f64, median(&farthest));
    let surplus = median(&distances(points, &vec![0.0; points.len()])) - dimension;
    if points.len() > 3 && reach > 3.5 && reach * reach > 0.5 * surplus {
        components.push(Component::OneAxis(Marginal::new(&farthest, 0.0)));
    }
    components
}

impl Component {
    /// Its part of a sample, before anything is known of its worth.
    fn claim(&self) -> f64 {
        if matches!(self, Self::Normal(_, None)) { 1.0 } else { 8.0 }
    }

    /// Draws some `rows` of `points`.
    fn sample(&self, points: &mut Points, rows: std::ops::Range<usize>, stream: &mut Stream) {
        for i in 0..points.len() {
            let own = &mut points[i][rows.clone()];
            match self {
                Self::Normal(..) | Self::Tilted(..) | Self::OneAxis(_) => stream.normals(own),
                Self::Independent(marginals) => {
                    stream.uniforms(own);
                    own.iter_mut().for_each(|u| *u = marginals[i].quantile(*u));
                }
            }
        }
        if let Self::OneAxis(reach) = self {
            let mut uniforms = vec![0.0; 2 * rows.len()];
            stream.uniforms(&mut uniforms);
            for (row, &[which, level]) in rows.clone().zip(uniforms.as_chunks().0) {
                let corner = (which * (2 * points.len()) as f64) as usize;
                points[corner / 2][row] = reach.quantile(level) * [1.0, -1.0][corner % 2];
            }
        }
        if let Self::Tilted(mean, whitening) = self {
            let [mut normals, mut coloured] = [0; 2].map(|_| Batch::padded(mean.len()));
            for rows in
                rows.clone().step_by(Batch::ROWS).map(|first| first..rows.end.min(first + Batch::ROWS))
            {
                for (batch, axis) in normals.iter_mut().zip(&*points) {
                    batch.values_mut()[..rows.len()].copy_from_slice(&axis[rows.clone()]);
                }
                whitening.colour(&normals, &mut coloured);
                for ((axis, batch), mean) in points.iter_mut().zip(&coloured).zip(mean) {
                    axis[rows.clone()].iter_mut().zip(batch.values()).for_each(|(z, own)| *z = mean + own);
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
                add_scaled(own, *l, &axis[rows.clone()]);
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
                        add_scaled(&mut own, -l, earlier);
                    }
                    let inverse = l[(i, i)].recip();
                    whitened.push(own.into_iter().map(|z| z * inverse).collect());
                    volume += 2.0 * pxfm::f_log(l[(i, i)]);
                }
                distances(&whitened, &vec![0.0; mean.len()])
                    .into_iter()
                    .map(|distance| distance + volume)
                    .collect()
            }
            Self::Tilted(mean, whitening) => {
                let (axes, mut found) =
                    (Vec::from_iter(points.iter().map(Vec::as_slice)), vec![0.0; points[0].len()]);
                whitening.squared_distances(&axes, mean, 0, &mut Batch::padded(mean.len()), &mut found);
                let volume = whitening.log_determinant();
                found.into_iter().map(|distance| distance + volume).collect()
            }
            Self::Independent(marginals) => {
                let mut sums = vec![0.0; points[0].len()];
                for (axis, marginal) in points.iter().zip(marginals) {
                    sums.iter_mut().zip(axis).for_each(|(sum, &z)| *sum += marginal.distance(z));
                }
                sums
            }
            Self::OneAxis(reach) => {
                let mut ratios = vec![0.0; points[0].len()];
                let (values, [least, _]) =
                    (points.iter().flat_map(|axis| axis.iter().enumerate()), reach.inner());
                for (row, &z) in values.filter(|(_, z)| z.abs() >= least) {
                    let ratio = |z: f64| pxfm::f_exp((0.5 * (z * z - reach.distance(z))).min(600.0));
                    ratios[row] += ratio(z.abs()) + if least < 0.0 { ratio(-z.abs()) } else { 0.0 };
                }
                let (norms, corners) =
                    (distances(points, &vec![0.0; points.len()]), 2.0 * points.len() as f64);
                norms
                    .iter()
                    .zip(ratios)
                    .map(|(norm, ratio)| norm - 2.0 * pxfm::f_log(ratio / corners))
                    .collect()
            }
        }
    }
}

impl Proposal {
    /// For each cloud of points: unit normals on its clusters, normals fitted to the whole, and its histograms.
    pub fn new(clouds: &[&Points]) -> Self {
        let (dimension, clusters) = (clouds[0].len(), (CLUSTERS[0] / clouds.len()).min(CLUSTERS[1]));
        let mut components = Vec::new();
        for points in clouds {
            components
                .extend(centres(points, clusters).into_iter().map(|mean| Component::Normal(mean, None)));
            components.extend(overall(points));
        }
        let shares: Vec<f64> = components.iter().map(Component::claim).collect();
        let mut this = Self { components: components.into_iter().map(|own| (own, 0)).collect(), dimension };
        this.allot(&shares);
        this
    }

    /// One normal for each region of errors, of which there must be some.
    pub fn tilted(regions: Vec<Tilted>) -> Self {
        let (dimension, top) =
            (regions[0].mean.len(), regions.iter().fold(f64::MIN, |top, own| top.max(own.log_bound)));
        let shares: Vec<f64> = regions.iter().map(|own| pxfm::f_exp(own.log_bound - top)).collect();
        let component = |Tilted { mean, covariance, .. }| match Whitening::new(&covariance) {
            Some(whitening) => (Component::Tilted(mean, whitening), 0),
            None => (Component::Normal(mean, None), 0),
        };
        let mut this = Self { components: regions.into_iter().map(component).collect(), dimension };
        this.allot(&shares);
        this
    }

    /// Whether it is as good as a normal can be, so that its own errors have nothing to teach it.
    pub fn is_tilted(&self) -> bool {
        matches!(self.components[0].0, Component::Tilted(..))
    }

    /// Adds the laws of a better cloud, and gives them half of what the others have `credit` for.
    pub fn learn(&mut self, cloud: &Points, credit: &[f64]) {
        let learnt = overall(cloud);
        let each = credit.iter().sum::<f64>() / learnt.len() as f64;
        let shares = [credit, &vec![each; learnt.len()]].concat();
        self.components.extend(learnt.into_iter().map(|own| (own, 0)));
        self.allot(&shares);
    }

    /// Shares out most of a sample in these proportions.
    pub fn allot(&mut self, shares: &[f64]) {
        let (total, claims) =
            (shares.iter().sum::<f64>(), self.components.iter().map(|(own, _)| own.claim()).sum::<f64>());
        let spare = (SAMPLE - self.components.len()) as f64;
        for ((component, count), share) in self.components.iter_mut().zip(shares) {
            *count = 1
                + (spare * (RESERVED * component.claim() / claims + (1.0 - RESERVED) * share / total))
                    as usize;
        }
        self.components[0].1 += SAMPLE - self.components.iter().map(|(_, count)| count).sum::<usize>();
    }

    /// A rough time for the weight of a point.
    pub fn weighing_nanos(&self) -> f64 {
        let each = if self.is_tilted() { 0.3 + 0.02 * self.dimension as f64 } else { 0.3 };
        each * (self.components.len() * (self.dimension + 4)) as f64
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
