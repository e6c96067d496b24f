//! The EM algorithm (Dempster, Laird and Rubin 1977) for a mixture of multivariate normals.

use std::ops::Range;

use crate::design::panel::Strip;
use crate::error::Result;
use crate::fit::Moments;
use crate::fit::moments::{Scatter, blocks, stretches};
use crate::math::elementary::{exp, log};
use crate::math::linalg::Matrix;
use crate::math::simd::*;
use crate::math::whitening::{Batch, Whitening};
use crate::model::Shrink;
use crate::parallel::Control;
use crate::vectorized;

/// The log of the least share of a row that a component gets. Products of smaller ones would be subnormal.
const LEAST_LOG_SHARE: f64 = -200.0;
/// A step no longer than this, in squared errors, may be all that rounding allows; it is once so many more
/// have been no shorter.
const NEARLY_STILL: f64 = 1e-6;
const PATIENCE: usize = 4;

/// The rows that a mixture is fitted to.
#[derive(Clone)]
pub(super) struct Cloud<'a> {
    pub columns: Vec<&'a [f64]>,
    pub weights: Option<&'a [f64]>,
    /// What each component asks for.
    pub shrink: &'a [Option<Shrink>],
}

/// The components. Their `rows` are in proportion to their weights.
pub(super) type Clusters = Vec<Moments>;

/// When a run of steps ends.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub steps: usize,
    /// The squared length of a step, in errors, that is as good as none. Log L gains about that much.
    pub tolerance: f64,
}

#[derive(Clone)]
pub(super) struct End {
    pub clusters: Clusters,
    /// Up to a constant, and from before the last step. It is NaN if a component has collapsed.
    pub loglik: f64,
}

/// Coordinates about some clusters in which their errors would be independent and 1, if each row's component
/// were known. A component has its rows, its means, and the lower triangle of its covariance.
pub(super) struct Frame(Vec<(f64, Matrix)>);

impl Frame {
    pub fn at(clusters: &Clusters) -> Option<Self> {
        let of = |own: &Moments| Some((own.rows.sqrt(), own.whitening()?.lower.triangular_inverse()));
        clusters.iter().map(of).collect::<Option<_>>().map(Self)
    }

    pub fn of(&self, change: &Clusters) -> Vec<f64> {
        let mut coordinates = Vec::new();
        for ((root, whitener), change) in self.0.iter().zip(change) {
            coordinates.push(change.rows / root);
            coordinates.extend(whitener.apply(&change.mean).into_iter().map(|mean| root * mean));
            let spread = whitener.around(&change.covariance);
            for i in 0..spread.size {
                coordinates.extend(spread[i][..i].iter().map(|entry| root * entry));
                coordinates.push(root * spread[(i, i)] * std::f64::consts::FRAC_1_SQRT_2);
            }
        }
        coordinates
    }

    pub fn squared_length(&self, change: &Clusters) -> f64 {
        self.of(change).iter().map(|x| x * x).sum()
    }
}

/// `base + factor change`
pub(super) fn moved(base: &Clusters, factor: f64, change: &Clusters) -> Clusters {
    let mut sum = base.clone();
    for (sum, change) in sum.iter_mut().zip(change) {
        sum.rows += factor * change.rows;
        let entries = sum.mean.iter_mut().chain(&mut sum.covariance.values);
        entries
            .zip(change.mean.iter().chain(&change.covariance.values))
            .for_each(|(sum, by)| *sum += factor * by);
    }
    sum
}

/// Turns each component's squared distances into its shares of the rows, and gives the rows' log-densities.
fn share_out(offsets: &[f64], strips: &mut [Strip], len: usize) -> Strip {
    let mut logs = Strip::ZERO;
    vectorized!(simd => for v in 0..len.div_ceil(LANES) {
        let (mut top, mut sum) = (splat(simd, f64::NEG_INFINITY), splat(simd, 0.0));
        for k in 0..strips.len() {
            let own = strips[k].get(simd, v).mul_add(-0.5, offsets[k]);
            strips[k].set(v, own);
            top = top.max(own);
        }
        for strip in strips.iter_mut() {
            let share = exp((strip.get(simd, v) - top).max(splat(simd, LEAST_LOG_SHARE)));
            strip.set(v, share);
            sum += share;
        }
        let scale = splat(simd, 1.0) / sum;
        for strip in strips.iter_mut() {
            let share = strip.get(simd, v) * scale;
            strip.set(v, share);
        }
        logs.set(v, top + log(sum));
    });
    logs
}

impl Cloud<'_> {
    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The sum of the weights.
    pub fn total(&self) -> f64 {
        self.weights.map_or(self.len() as f64, |weights| weights.iter().sum())
    }

    /// With shrinkage, a step need not raise the likelihood, and the end is no maximum of it.
    pub fn is_shrunken(&self) -> bool {
        self.shrink.iter().any(Option::is_some)
    }

    /// A rough time for one step.
    pub fn step_nanos(&self) -> f64 {
        0.03 * (self.len() * self.shrink.len() * (self.columns.len() + 6).pow(2)) as f64
    }

    /// Shows `visit` each block of rows with each component's weights in it. Gives the log-likelihood, and what
    /// `begin` and `visit` made of each stretch; `None` if a component has collapsed.
    fn sweep<T: Send>(
        &self,
        clusters: &Clusters,
        control: &Control,
        begin: impl Fn() -> T + Sync,
        visit: impl Fn(&mut T, Range<usize>, &[Strip], &mut (Vec<Strip>, Vec<usize>)) + Sync,
    ) -> Result<Option<(f64, Vec<T>)>> {
        let (size, total) = (self.columns.len(), clusters.iter().map(|own| own.rows).sum::<f64>());
        let prepare = |own: &Moments| own.whitening().filter(|_| own.rows > 0.0);
        let Some(whitenings) = clusters.iter().map(prepare).collect::<Option<Vec<Whitening>>>() else {
            return Ok(None);
        };
        let offset = |(own, whitening): (&Moments, &Whitening)| {
            pxfm::f_log(own.rows / total) - 0.5 * whitening.log_determinant()
        };
        let offsets: Vec<f64> = clusters.iter().zip(&whitenings).map(offset).collect();
        let room = || (Batch::padded(size), vec![Strip::ZERO; clusters.len()], Scatter::room(size));
        let stretches = stretches(self.len(), clusters.len() * size * size);
        let each = control.map_parts(
            stretches,
            self.step_nanos(),
            room,
            |(batches, shares, room), _, stretch, control| {
                let (mut made, mut loglik) = (begin(), 0.0);
                for rows in blocks(stretch) {
                    for ((own, whitening), out) in clusters.iter().zip(&whitenings).zip(&mut *shares) {
                        whitening.squared_distances(
                            &self.columns,
                            &own.mean,
                            rows.start,
                            batches,
                            &mut out[..rows.len()],
                        );
                    }
                    let mut logs = share_out(&offsets, shares, rows.len());
                    if let Some(weights) = self.weights {
                        for strip in shares.iter_mut().chain([&mut logs]) {
                            strip
                                .iter_mut()
                                .zip(&weights[rows.clone()])
                                .for_each(|(own, weight)| *own *= weight);
                        }
                    }
                    loglik += logs[..rows.len()].iter().sum::<f64>();
                    visit(&mut made, rows, shares, room);
                    control.check()?;
                }
                Ok((loglik, made))
            },
        )?;
        let loglik = each.iter().map(|(own, _)| own).sum::<f64>();
        Ok(loglik.is_finite().then(|| (loglik, each.into_iter().map(|(_, made)| made).collect())))
    }

    /// The log-likelihood, and each component's part of each row's weight.
    pub fn memberships(
        &self,
        clusters: &Clusters,
        control: &Control,
    ) -> Result<Option<(f64, Vec<Vec<f64>>)>> {
        let begin = || vec![Vec::new(); clusters.len()];
        let found = self.sweep(clusters, control, begin, |kept, rows, shares, _| {
            kept.iter_mut().zip(shares).for_each(|(kept, own)| kept.extend_from_slice(&own[..rows.len()]));
        })?;
        let whole =
            |parts: &[Vec<Vec<f64>>], k: usize| parts.iter().flat_map(|part| &part[k]).copied().collect();
        Ok(found.map(|(loglik, parts)| (loglik, (0..clusters.len()).map(|k| whole(&parts, k)).collect())))
    }

    /// The components that have these parts of each row's weight.
    pub fn clusters(&self, memberships: &[Vec<f64>], control: &Control) -> Result<Clusters> {
        let of = |(weights, &shrink): (&Vec<f64>, _)| {
            Ok(Moments::of(&self.columns, Some(weights), None, control)?.shrunken_as(
                shrink,
                &self.columns,
                Some(weights),
            ))
        };
        memberships.iter().zip(self.shrink).map(of).collect()
    }

    /// How much less likely the rows would be if each were left out of its shrunken components, about. With few
    /// rows for the columns, a wrong partition that needs less shrinkage would else fit them best.
    pub fn optimism(&self, clusters: &Clusters, control: &Control) -> Result<f64> {
        let Some((_, memberships)) = self.memberships(clusters, control)? else { return Ok(f64::NAN) };
        let of = |(own, weights): (&Moments, Vec<f64>)| {
            let (distances, others) = (self.squared_distances(own), (own.rows - 1.0).max(0.1));
            // By the Sherman-Morrison formula, with the sigmas held.
            let of_row = |(distance, weight): (f64, f64)| {
                let left = (1.0 - (1.0 - own.shrinkage) * distance / others).max(1e-3);
                0.5 * weight * (distance * ((own.rows / others).powi(2) / left - 1.0) + pxfm::f_log(left))
            };
            let of_sigmas = own.shrinkage * own.mean.len() as f64 * own.rows / (own.rows - 3.0).max(0.1);
            distances.into_iter().zip(weights).filter(|(_, weight)| *weight > 1e-6).map(of_row).sum::<f64>()
                + of_sigmas
        };
        Ok(clusters.iter().zip(memberships).map(of).sum())
    }

    /// Of each row from a component that has not collapsed.
    pub fn squared_distances(&self, own: &Moments) -> Vec<f64> {
        let (mut distances, mut room) = (vec![f64::NAN; self.len()], Batch::padded(self.columns.len()));
        if let Some(whitening) = own.whitening() {
            whitening.squared_distances(&self.columns, &own.mean, 0, &mut room, &mut distances);
        }
        distances
    }

    /// The log-likelihood of `clusters`, and where one step leads.
    pub fn step(&self, clusters: &Clusters, control: &Control) -> Result<Option<End>> {
        if self.is_shrunken() {
            let Some((loglik, memberships)) = self.memberships(clusters, control)? else { return Ok(None) };
            return Ok(Some(End { clusters: self.clusters(&memberships, control)?, loglik }));
        }
        let begin =
            || clusters.iter().map(|own| Scatter::about(&own.mean).of_about(own.rows)).collect::<Vec<_>>();
        let found = self.sweep(clusters, control, begin, |scatters, rows, shares, room| {
            for (scatter, own) in scatters.iter_mut().zip(shares) {
                scatter.add(&self.columns, rows.clone(), Some(&own[..rows.len()]), room);
            }
        })?;
        let whole = |parts: &[Vec<Scatter>], k: usize| {
            parts[1..].iter().map(|part| &part[k]).fold(parts[0][k].clone(), Scatter::join).moments(false)
        };
        Ok(found.map(|(loglik, parts)| End {
            clusters: (0..clusters.len()).map(|k| whole(&parts, k)).collect(),
            loglik,
        }))
    }

    /// Steps from `clusters`. After each two comes a leap along the path that they took, if that gains (Varadhan
    /// and Roland 2008).
    pub fn run(&self, mut clusters: Clusters, run: Run, control: &Control) -> Result<End> {
        let (mut loglik, mut longest_leap, mut shortest, mut idle) = (f64::NAN, 1.0, f64::INFINITY, 0);
        for _ in 0..run.steps.div_ceil(3) {
            let Some((frame, first)) = Frame::at(&clusters).zip(self.step(&clusters, control)?) else {
                return Ok(End { clusters, loglik: f64::NAN });
            };
            let change = moved(&first.clusters, -1.0, &clusters);
            let length = frame.squared_length(&change);
            (idle, shortest) = if length < shortest { (0, length) } else { (idle + 1, shortest) };
            if length < run.tolerance || length < NEARLY_STILL && idle >= PATIENCE {
                return Ok(first);
            }
            let Some(second) = self.step(&first.clusters, control)? else {
                return Ok(End { loglik: f64::NAN, ..first });
            };
            let bend = moved(&moved(&second.clusters, -1.0, &first.clusters), -1.0, &change);
            let leap = (length / frame.squared_length(&bend)).sqrt().min(longest_leap);
            let landed = match leap > 1.0 && !self.is_shrunken() {
                true => {
                    self.step(&moved(&moved(&clusters, 2.0 * leap, &change), leap * leap, &bend), control)?
                }
                false => None,
            };
            let landed = landed.filter(|landed| landed.loglik >= second.loglik - 1e-13 * second.loglik.abs());
            longest_leap = match landed.is_some() || leap <= 1.0 {
                true => longest_leap.max(4.0 * leap),
                false => (leap / 4.0).max(1.0),
            };
            End { clusters, loglik } = landed.unwrap_or(second);
        }
        Ok(End { clusters, loglik })
    }
}
