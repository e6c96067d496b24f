//! What the data can say of the variances: whether they are identified, and their errors.

use super::likelihood::{Likelihood, Reduced};
use super::search::Optimum;
use crate::design::basis::listed;
use crate::error::Result;
use crate::math::dense::{Factor, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::optimize::directional::{Reading, Site, Surface};
use crate::parallel::Control;
use crate::refuse;

/// `log |V| + log |X' V⁻¹ X|`, in the entries of `Λ Λ'`, from a diagonal of each grouping's unit.
struct Determinants<'a>(&'a Likelihood<'a>);

impl Surface for Determinants<'_> {
    fn read(&self, point: &[f64], with_gradient: bool, control: &Control) -> Result<Reading> {
        let layout = self.0.layout;
        let factor = |(block, g): (Matrix, usize)| {
            let variance = |i: usize, j: usize| block[i.max(j)][i.min(j)] + f64::from(i == j);
            Factor::of(&Matrix::from_fn(block.size, |i, j| variance(i, j) * layout.groups[g].unit().powi(2)))
        };
        let factors: Vec<_> = layout.blocks(point).into_iter().zip(0..).map(factor).collect();
        let blocks: Vec<_> = factors.iter().map(|factor| factor.lower.clone()).collect();
        let reduced = self.0.reduce(&blocks, with_gradient, control)?;
        let gradient = self.0.slopes(&blocks, &reduced, &reduced.restriction()).map(|slopes| {
            // A slope in Λ is 2 Γ Λ, where Γ is the slope in Λ Λ'.
            let doubled: Vec<_> =
                slopes.iter().zip(&factors).map(|(slope, f)| slope.times(&f.inverse)).collect();
            let entry = |&[g, i, j]: &[usize; 3]| {
                doubled[g][i][j] * layout.groups[g].unit().powi(2) / f64::from(1 + u8::from(i == j))
            };
            layout.slots.iter().map(entry).collect()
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
        self.0.nanos()
    }
}

impl Likelihood<'_> {
    /// Refuses variances that trade off against each other, the noise or the fixed effects.
    ///
    /// Their expected information is minus the Hessian of the restricted criterion's log-determinants,
    /// in parameters that `V` is linear in (Harville 1977).
    pub(super) fn check_identified(&self, control: &Control) -> Result<()> {
        let (slots, groups, surface) = (&self.layout.slots, &self.layout.groups, Determinants(self));
        let site = Site::new(&surface, vec![0.0; slots.len()], control)?;
        let (slope, bend) =
            site.derivatives(if site.here.gradient.is_some() { 1e-6 } else { 1e-3 }, control)?;
        let free = (self.basis.design.rows - self.near.len()) as f64;
        let factor =
            Factor::of(&Matrix::from_fn(slots.len(), |i, j| -bend[i][j] - slope[i] * slope[j] / free));
        let noise = 1e-8 * (10.0 + site.here.value.abs());
        let lost =
            |j: usize| !(factor.lower[j][j].powi(2) > 1e-5 * -bend[j][j] + noise && factor.growth[j] < 1e6);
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

    /// The errors of each grouping's standard deviations and then of `σ`, from the observed information.
    /// One that is zero has none.
    pub(super) fn sd_errors(&self, optimum: &Optimum, control: &Control) -> Result<Vec<f64>> {
        let Optimum { blocks, reduced, hessian, frame, .. } = optimum;
        let sds = |blocks: &[Matrix], reduced: &Reduced| -> Vec<f64> {
            let sigma = self.best_sigma(reduced);
            let roots =
                self.layout.groups.iter().zip(blocks).map(|(groups, block)| groups.root(block, sigma));
            roots.flat_map(|root| root.column_lengths()).chain([sigma]).collect()
        };
        let h = self.criterion(reduced, None).spacing();
        let nudge = |(): &mut (), k: usize, control: &Control| {
            let mut point = self.layout.entries(blocks);
            add_scaled(&mut point, h, &frame[k]);
            let blocks = self.layout.blocks(&point);
            Ok(sds(&blocks, &self.reduce(&blocks, false, control)?))
        };
        let (nudged, factor) =
            (control.map(frame.size, self.nanos() * frame.size as f64, || (), nudge)?, Factor::of(hessian));
        let error = |(i, sd): (usize, f64)| {
            let slope =
                factor.whiten(&nudged.iter().map(|near| (near[i] / sd - 1.0) / h).collect::<Vec<_>>());
            // The second term is the error of σ at a given Λ.
            let relative = (2.0 * dot(&slope, &slope) + 0.5 / self.degrees_of_freedom()).sqrt();
            if sd > 0.0 && factor.is_complete() { sd * relative } else { f64::NAN }
        };
        Ok(sds(blocks, reduced).into_iter().enumerate().map(error).collect())
    }
}
