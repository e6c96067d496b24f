//! The likelihood of one response, with the coefficients and the noise at their best for each `Λ`.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::grouped::Grouped;
use super::layout::{Groups, Layout};
use super::satterthwaite::Satterthwaite;
use super::search::Optimum;
use super::sparse::{Solved, Sparse};
use crate::design::Design;
use crate::design::basis::Basis;
use crate::error::Result;
use crate::fit::linear::Solution;
use crate::math::dense::{Constraint, Factor, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::optimize::directional::Reading;
use crate::parallel::Control;
use crate::refuse;

/// How one grouping's effects vary.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variation {
    /// Each effect's standard deviation.
    pub sds: Vec<f64>,
    /// `F`, where `F' F` is the effects' covariance.
    pub root: Matrix,
    /// For each term, whether its covariance is singular.
    pub singular: Vec<bool>,
    /// Level by level, the effects' means given the data. Only a full fit has them.
    pub effects: Vec<f64>,
    /// The grouping's block of `Λ`.
    pub(super) block: Matrix,
}

enum Engine<'a> {
    Grouped(Grouped),
    Sparse(Sparse<'a>),
}

pub struct Likelihood<'a> {
    pub(super) layout: &'a Layout<'a>,
    pub(super) basis: &'a Basis<'a>,
    pub(super) reml: bool,
    /// Coefficients of the original columns, whose part has been taken off `y`.
    pub near: Vec<f64>,
    /// The sum of squares of what is left of `y`.
    total: f64,
    engine: Engine<'a>,
    pub(super) first_blocks: Vec<Matrix>,
}

/// Generalised least squares at one `Λ`.
pub struct Reduced {
    /// `log |V|`.
    pub log_determinant: f64,
    /// Of `X' V⁻¹ X`.
    pub factor: Factor,
    /// `X' V⁻¹ y`, whitened by `factor`.
    whitened: Vec<f64>,
    /// `r' V⁻¹ r` for the residuals `r`.
    pub squares: f64,
    /// The sum of squares of which `squares` is what was left.
    before: f64,
    solved: Option<Solved>,
    has_gradient: bool,
}

impl Reduced {
    pub fn hold(&mut self, constraints: &[Constraint]) {
        if !constraints.is_empty() {
            let step = self.factor.step_to(constraints, &self.coefficients());
            self.squares += dot(&step, &step);
            add_scaled(&mut self.whitened, 1.0, &step);
        }
    }

    fn coefficients(&self) -> Vec<f64> {
        self.factor.inverse.combine_rows(&self.whitened)
    }

    /// The weights on `[X y]` that give the residuals over `sigma`.
    pub fn residual(&self, sigma: f64) -> Vec<f64> {
        self.coefficients().into_iter().map(|c| -c / sigma).chain([1.0 / sigma]).collect()
    }

    /// Vectors `t` such that `Σ t' [X y]' V⁻¹ [X y] t` has the gradient of `log |X' V⁻¹ X|`.
    pub fn restriction(&self) -> Vec<Vec<f64>> {
        (0..self.whitened.len()).map(|j| self.factor.inverse[j][..=j].to_vec()).collect()
    }
}

impl Layout<'_> {
    /// `near` are coefficients of the original columns that take most of its size off `y`.
    pub fn likelihood<'a>(
        &'a self,
        design: &Design,
        basis: &'a Basis,
        y: &[f64],
        near: &[f64],
        reml: bool,
        control: &Control,
    ) -> Result<Likelihood<'a>> {
        let centred_on = |near: Vec<f64>| -> Result<Likelihood> {
            let y = design.residuals(y, &near, control)?;
            let gram = basis.design.plain_gram(Some(&y), 0.0, control)?;
            let total = gram[near.len()][near.len()];
            let engine = match &self.pattern {
                None => Engine::Grouped(Grouped::new(&self.groups[0], &basis.design, &y, gram, control)?),
                Some(pattern) => {
                    Engine::Sparse(Sparse::new(pattern, &self.groups, &basis.design, &y, gram, control)?)
                }
            };
            let mut likelihood =
                Likelihood { layout: self, basis, reml, near, total, engine, first_blocks: Vec::new() };
            likelihood.first_blocks = likelihood.start(control)?;
            Ok(likelihood)
        };
        let mut likelihood = centred_on(near.to_vec())?;
        if matches!(likelihood.engine, Engine::Grouped(_)) {
            // Where the groups dwarf the noise, least squares misses the slopes by many times the noise.
            let reduced = likelihood.reduce(&likelihood.first_blocks, false, control)?;
            if reduced.before > 100.0 * reduced.squares && reduced.squares > 0.0 {
                likelihood = centred_on(likelihood.coefficients(&reduced))?;
            }
        }
        Ok(likelihood)
    }
}

impl Likelihood<'_> {
    pub(super) fn nanos(&self) -> f64 {
        let m = self.near.len() as f64 + 1.0;
        let groups = &self.layout.groups[0];
        let own = match &self.engine {
            Engine::Grouped(_) => groups.effects() as f64 * (1.0 + m * m / 50.0),
            Engine::Sparse(sparse) => sparse.nanos(),
        };
        500.0 + own + m * m * m / 8.0
    }

    pub(super) fn reduce(&self, blocks: &[Matrix], for_gradient: bool, control: &Control) -> Result<Reduced> {
        let p = self.near.len();
        let ((log_determinant, reduced), before, solved, has_gradient) = match &self.engine {
            Engine::Grouped(grouped) => (grouped.reduce(&blocks[0]), None, None, for_gradient),
            Engine::Sparse(sparse) => {
                let has_gradient = for_gradient && sparse.has_gradient(self.layout.slots.len());
                let (log_determinant, reduced, solved) = sparse.reduce(blocks, has_gradient, control)?;
                ((log_determinant, reduced), Some(sparse.gram[p][p]), Some(solved), has_gradient)
            }
        };
        if self.nanos() > 1e4 {
            control.check()?;
        }
        let factor = Factor::new(&reduced, p, control)?;
        let (whitened, before) = (factor.whiten(&reduced[p]), before.unwrap_or(reduced[p][p]));
        let squares = if factor.is_complete() { reduced[p][p] - dot(&whitened, &whitened) } else { f64::NAN };
        Ok(Reduced { log_determinant, factor, whitened, squares, before, solved, has_gradient })
    }

    /// The gradient in each block of `log |V| + Σ t' [X y]' V⁻¹ [X y] t`, if `reduced` allows one.
    pub(super) fn slopes(
        &self,
        blocks: &[Matrix],
        reduced: &Reduced,
        weights: &[Vec<f64>],
    ) -> Option<Vec<Matrix>> {
        match &self.engine {
            _ if !reduced.has_gradient => None,
            Engine::Grouped(grouped) => Some(vec![grouped.slope(&blocks[0], weights)]),
            Engine::Sparse(sparse) => Some(sparse.slopes(blocks, reduced.solved.as_ref()?, weights)),
        }
    }

    pub(super) fn degrees_of_freedom(&self) -> f64 {
        (self.basis.design.rows - if self.reml { self.near.len() } else { 0 }) as f64
    }

    pub(super) fn best_sigma(&self, reduced: &Reduced) -> f64 {
        (reduced.squares / self.degrees_of_freedom()).sqrt()
    }

    /// -2 log L, restricted or not, at `sigma` or else at the best one.
    pub(super) fn criterion(&self, reduced: &Reduced, sigma: Option<f64>) -> Reading {
        let (free, sigma) = (self.degrees_of_freedom(), sigma.unwrap_or_else(|| self.best_sigma(reduced)));
        let restriction = if self.reml { reduced.factor.log_determinant() } else { 0.0 };
        let normaliser = free * pxfm::f_log(TAU * sigma * sigma);
        let value = reduced.log_determinant + restriction + normaliser + reduced.squares / (sigma * sigma);
        let terms = reduced.log_determinant
            + normaliser.abs()
            + reduced.before.max(reduced.squares) / (sigma * sigma);
        Reading { value, noise: 4.0 * f64::EPSILON * terms, gradient: None }
    }

    fn coefficients(&self, reduced: &Reduced) -> Vec<f64> {
        let mut coefficients = self.basis.original(&reduced.coefficients());
        add_scaled(&mut coefficients, 1.0, &self.near);
        coefficients
    }

    /// Each grouping's effects given the data, on its own columns.
    fn effects(&self, blocks: &[Matrix], reduced: &Reduced) -> Vec<Vec<f64>> {
        match &self.engine {
            Engine::Grouped(grouped) => {
                let mut effects = grouped.effects(&blocks[0], reduced.residual(1.0));
                effects.truncate(self.layout.groups[0].effects());
                vec![effects]
            }
            Engine::Sparse(sparse) => reduced
                .solved
                .iter()
                .flat_map(|solved| sparse.effects(blocks, solved, &reduced.residual(1.0)))
                .collect(),
        }
    }

    /// Refuses a fit whose noise is too small beside the group effects to be measured.
    pub(super) fn check_noise(&self, reduced: &Reduced) -> Result<()> {
        let reading = self.criterion(reduced, None);
        if !(reading.value.is_finite() && reading.noise < 1e-3 && reduced.squares > 1e-26 * self.total) {
            refuse!(
                Fit(Unbounded),
                "the group effects leave no residual noise that float64 can measure, so the likelihood has no \
                 maximum; if the response never varies within a group, fit one row a group"
            );
        }
        Ok(())
    }

    /// A full fit, which is given the original design and `y` again, checks the model and has residuals.
    pub fn fit(&self, full: Option<(&Design, &[f64])>, control: &Control) -> Result<Solution> {
        if full.is_some() {
            self.check_identified(control)?;
        }
        let optimum = self.optimum(control)?;
        let Optimum { ref blocks, ref reduced, deviance, sigma, .. } = optimum;
        let groups = &self.layout.groups;
        let mut variations: Vec<_> =
            groups.iter().zip(blocks).map(|(g, block)| variation(g, block, sigma)).collect();
        let mut residuals = Vec::new();
        if let Some((design, y)) = full {
            residuals = design.residuals(y, &self.coefficients(reduced), control)?;
            for ((groups, effects), variation) in
                groups.iter().zip(self.effects(blocks, reduced)).zip(&mut variations)
            {
                groups.add_effects(-1.0, &effects, &mut residuals);
                variation.effects = groups.original_effects(&effects);
            }
        }
        let observed = self.observed_errors(&optimum, control)?;
        let count = groups.iter().map(Groups::width).sum::<usize>() + 1;
        let sd_errors = observed.as_ref().map_or(vec![f64::NAN; count], Satterthwaite::sd_errors);
        let satterthwaite = match observed {
            _ if full.is_none() => None,
            Some(observed) if !self.is_near_bound(blocks) => Some(observed),
            _ => Some(self.expected_errors(&optimum, control)?),
        };
        Ok(Solution {
            coefficients: self.coefficients(reduced),
            root: self.basis.covariance_root(&reduced.factor, sigma),
            loglik: -0.5 * deviance,
            deviance,
            sigma,
            residuals,
            variations,
            sd_errors,
            satterthwaite,
            diagnostics: optimum.diagnostics,
        })
    }
}

fn variation(groups: &Groups, block: &Matrix, sigma: f64) -> Variation {
    let root = groups.root(block, sigma);
    Variation {
        sds: root.column_lengths(),
        root,
        singular: groups.terms.iter().map(|term| term.clone().any(|k| block[k][k] == 0.0)).collect(),
        effects: Vec::new(),
        block: block.clone(),
    }
}
