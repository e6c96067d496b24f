//! What the data can say of the variances: whether they are identified, and their errors.

use std::f64::consts::SQRT_2;

use super::likelihood::{Likelihood, Reduced};
use super::satterthwaite::{Covariances, Satterthwaite};
use super::search::{Optimum, lower_root};
use crate::design::basis::listed;
use crate::error::Result;
use crate::math::dense::{Factor, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::optimize::directional::{Reading, Site, Surface};
use crate::parallel::Control;
use crate::refuse;

/// In a grouping's units. Below it the criterion is too flat in `Λ` for its curvature to be measured.
const NEAR_BOUND: f64 = 0.1;
/// In a grouping's units, how far inside the bound the expected information is then taken.
const INSIDE: f64 = 0.3;

/// `log |V| + log |X' V⁻¹ X|` as a function of `E`, where `Λ Λ' = R (I + E) R'` for each grouping's root `R`.
struct Determinants<'a> {
    likelihood: &'a Likelihood<'a>,
    roots: Vec<Matrix>,
}

impl Determinants<'_> {
    /// The factor of each `I + E`, and the blocks of `Λ`.
    fn blocks(&self, point: &[f64]) -> (Vec<Factor>, Vec<Matrix>) {
        let factor = |e: &Matrix| {
            Factor::of(&Matrix::from_fn(e.size, |i, j| e[i.max(j)][i.min(j)] + f64::from(i == j)))
        };
        let factors: Vec<_> = self.likelihood.layout.blocks(point).iter().map(factor).collect();
        let blocks =
            self.roots.iter().zip(&factors).map(|(root, factor)| root.times(&factor.lower)).collect();
        (factors, blocks)
    }

    /// `V` is linear in `E`, so the restricted criterion's expected Hessian is minus that of its
    /// log-determinants (Harville 1977).
    fn expected(&self, control: &Control) -> Result<Expected> {
        let (count, free) = (self.likelihood.layout.slots.len(), self.likelihood.residual_df());
        let site = Site::new(self, vec![0.0; count], control)?;
        let (slope, bend) =
            site.derivatives(if site.here.gradient.is_some() { 1e-6 } else { 1e-3 }, control)?;
        Ok(Expected {
            factor: Factor::of(&Matrix::from_fn(count, |i, j| -bend[i][j] - slope[i] * slope[j] / free)),
            curvatures: (0..count).map(|j| -bend[j][j]).collect(),
            drift: slope.iter().map(|slope| -0.5 * slope / free).collect(),
            value: site.here.value,
        })
    }
}

/// What the criterion is expected to do near `E = 0`.
struct Expected {
    /// Of its Hessian, with `σ` at its best.
    factor: Factor,
    /// Along each entry, with `σ` held.
    curvatures: Vec<f64>,
    /// The slopes of the best `log σ`.
    drift: Vec<f64>,
    /// The log-determinants themselves, which set the rounding error.
    value: f64,
}

impl Surface for Determinants<'_> {
    fn read(&self, point: &[f64], with_gradient: bool, control: &Control) -> Result<Reading> {
        let (factors, blocks) = self.blocks(point);
        let reduced = self.likelihood.reduce(&blocks, with_gradient, control)?;
        let gradient = self.likelihood.slopes(&blocks, &reduced, &reduced.restriction()).map(|slopes| {
            // A slope in the factor M of I + E is 2 Γ M, where Γ is the slope in E.
            let doubled: Vec<_> = (0..slopes.len())
                .map(|g| self.roots[g].transposed().times(&slopes[g]).times(&factors[g].inverse))
                .collect();
            let entry = |&[g, i, j]: &[usize; 3]| doubled[g][i][j] / f64::from(1 + u8::from(i == j));
            self.likelihood.layout.slots.iter().map(entry).collect()
        });
        Ok(Reading {
            value: reduced.log_determinant + reduced.factor.log_determinant(),
            noise: 0.0,
            gradient,
        })
    }

    fn frame(&self, point: &[f64]) -> Matrix {
        Matrix::identity(point.len())
    }

    fn nanos(&self) -> f64 {
        self.likelihood.nanos()
    }
}

impl Likelihood<'_> {
    /// Refuses variances that trade off against each other, the noise or the fixed effects.
    pub(super) fn check_identified(&self, control: &Control) -> Result<()> {
        let (slots, groups) = (&self.layout.slots, &self.layout.groups);
        let Expected { factor, curvatures, value, .. } =
            Determinants { likelihood: self, roots: self.round_blocks(1.0) }.expected(control)?;
        let noise = 1e-8 * (10.0 + value.abs());
        let lost =
            |j: usize| !(factor.lower[j][j].powi(2) > 1e-5 * curvatures[j] + noise && factor.growth[j] < 1e6);
        let Some(j) = (0..slots.len()).find(|&j| lost(j)) else { return Ok(()) };
        let involved = (0..=j).filter(|&k| (factor.inverse[j][k] / factor.inverse[j][j]).abs() > 0.01);
        let mut names: Vec<_> = involved.map(|k| groups[slots[k][0]].name.to_owned()).collect();
        names.dedup();
        refuse!(
            Fit(NotIdentified),
            "the variances of {} cannot be told from each other, the residual noise or the fixed effects; look \
             for a grouping that is repeated or is also a fixed term, or a slope that never varies within a group",
            listed(names.iter())
        )
    }

    fn residual_df(&self) -> f64 {
        (self.basis.design.rows - self.near.len()) as f64
    }

    fn covariances(&self, blocks: &[Matrix], reduced: &Reduced, sigma: f64) -> Covariances {
        let groups = self.layout.groups.iter().zip(blocks).map(|(groups, block)| groups.root(block, sigma));
        let coefficients = self.basis.covariance_root(&reduced.factor, sigma);
        Covariances { roots: [coefficients].into_iter().chain(groups).collect(), sigma }
    }

    /// The variances' errors by the observed information, unless that is singular.
    pub(super) fn observed_errors(
        &self,
        optimum: &Optimum,
        control: &Control,
    ) -> Result<Option<Satterthwaite>> {
        let Optimum { blocks, reduced, hessian, frame, sigma, .. } = optimum;
        let (h, factor) = (self.criterion(reduced, None).spacing(), Factor::of(hessian));
        if !factor.is_complete() {
            return Ok(None);
        }
        let step = |(): &mut (), k: usize, control: &Control| {
            let mut point = self.layout.entries(blocks);
            add_scaled(&mut point, h, &frame[k]);
            let blocks = self.layout.blocks(&point);
            let reduced = self.reduce(&blocks, false, control)?;
            Ok(self.covariances(&blocks, &reduced, self.best_sigma(&reduced)))
        };
        let mut points = vec![self.covariances(blocks, reduced, *sigma)];
        points.extend(control.map(frame.size, self.nanos() * frame.size as f64, || (), step)?);
        Ok(Some(Satterthwaite {
            points,
            weights: weights(&factor, h),
            residual_df: self.degrees_of_freedom(),
        }))
    }

    /// On a bound the criterion has no slope in `Λ`, so the observed information would count the variance as
    /// known, and give a treatment of four groups the degrees of freedom of all their rows.
    pub(super) fn is_near_bound(&self, blocks: &[Matrix]) -> bool {
        let mut all = blocks.iter().zip(&self.layout.groups);
        all.any(|(block, groups)| (0..block.size).any(|j| block[j][j].abs() < NEAR_BOUND * groups.unit()))
    }

    /// The variances' errors by the expected information, a little inside their bounds.
    pub(super) fn expected_errors(&self, optimum: &Optimum, control: &Control) -> Result<Satterthwaite> {
        const STEP: f64 = 1e-4;
        let all = optimum.blocks.iter().zip(&self.layout.groups);
        let roots = all.map(|(block, groups)| lower_root(block, INSIDE * groups.unit())).collect();
        let surface = Determinants { likelihood: self, roots };
        let (Expected { factor, drift, .. }, count) = (surface.expected(control)?, self.layout.slots.len());
        let at = |(): &mut (), k: usize, control: &Control| {
            let point: Vec<_> = (1..=count).map(|slot| STEP * f64::from(slot == k)).collect();
            let blocks = surface.blocks(&point).1;
            let reduced = self.reduce(&blocks, false, control)?;
            Ok(self.covariances(&blocks, &reduced, optimum.sigma * (1.0 + dot(&drift, &point))))
        };
        let points = control.map(count + 1, self.nanos() * count as f64, || (), at)?;
        Ok(Satterthwaite { points, weights: weights(&factor, STEP), residual_df: self.residual_df() })
    }
}

/// For changes over steps of `h`, from the factor of the Hessian of -2 log L.
fn weights(hessian: &Factor, h: f64) -> Matrix {
    Matrix::from_fn(hessian.inverse.size, |i, j| SQRT_2 * hessian.inverse[i][j] / h)
}

impl Satterthwaite {
    /// The errors of each grouping's standard deviations and then of `σ`. One that is zero has none.
    pub(super) fn sd_errors(&self) -> Vec<f64> {
        let sds = |point: &Covariances| -> Vec<f64> {
            point.roots[1..].iter().flat_map(Matrix::column_lengths).chain([point.sigma]).collect()
        };
        let all: Vec<_> = self.points.iter().map(sds).collect();
        let error = |i: usize| {
            let values: Vec<_> = all.iter().map(|sds| sds[i]).collect();
            if values[0] > 0.0 { values[0] * self.log_variance(&values, 1.0).sqrt() } else { f64::NAN }
        };
        (0..all[0].len()).map(error).collect()
    }
}
