//! The group effects of a model: which rows share them, and in well-conditioned columns.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::grouped::MAX_WIDTH;
use super::pattern::Pattern;
use crate::design::Design;
use crate::design::basis::Basis;
use crate::design::panel::{Panel, ROWS};
use crate::error::Result;
use crate::fit::linear::Solution;
use crate::math::dense::add_scaled;
use crate::math::linalg::Matrix;
use crate::parallel::Control;
use crate::random::Stream;
use crate::refuse;

/// The search takes the square of this many evaluations a step.
const MAX_PARAMETERS: usize = 120;

/// A division of the rows into groups, and the terms that vary between them. Effects of one term are
/// correlated, and those of different terms are not.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grouping<'a> {
    pub name: String,
    pub codes: Cow<'a, [u32]>,
    pub levels: usize,
    pub terms: Vec<Design<'a>>,
}

impl Grouping<'_> {
    pub fn width(&self) -> usize {
        self.terms.iter().map(Design::width).sum()
    }
}

/// A grouping whose terms' columns have been made uncorrelated, with a mean square of one.
pub struct Groups<'a> {
    pub name: &'a str,
    pub codes: &'a [u32],
    pub levels: usize,
    pub columns: Vec<Vec<f64>>,
    /// Each term's columns.
    pub terms: Vec<Range<usize>>,
    /// Row `k` gives column `k` as a combination of the original ones.
    pub transform: Matrix,
    /// Level by level, the cross-products of `columns`.
    pub squares: Vec<f64>,
}

impl<'a> Groups<'a> {
    fn new(grouping: &'a Grouping, control: &Control) -> Result<Self> {
        let Grouping { name, codes, levels, .. } = grouping;
        let (n, q) = (codes.len(), grouping.width());
        if *levels < 2 {
            refuse!(
                Data,
                "the grouping '{name}' has one level; a variance between groups needs at least two"
            );
        }
        let (mut columns, mut terms, mut transform) = (Vec::new(), Vec::new(), Matrix::zeros(q));
        for term in &grouping.terms {
            if levels * term.width() >= n {
                refuse!(
                    Fit(NotIdentified),
                    "the grouping '{name}' has {} effects for {n} rows, so they cannot be told from the residual \
                     noise; it must have fewer effects than rows",
                    levels * term.width()
                );
            }
            let basis = Basis::new(term, None, control)?;
            let combinations = basis.covariance_root(&basis.factor, (n as f64).sqrt());
            let range = columns.len()..columns.len() + term.width();
            for k in 0..term.width() {
                transform[range.start + k][range.clone()].copy_from_slice(&combinations[k]);
                columns.push(term.times(&combinations[k], None, control)?);
            }
            terms.push(range);
        }
        let mut squares = vec![0.0; levels * q * q];
        for (i, j) in (0..q).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            for ((&code, a), b) in codes.iter().zip(&columns[i]).zip(&columns[j]) {
                squares[(code as usize * q + i) * q + j] += a * b;
            }
            squares.chunks_mut(q * q).for_each(|level| level[j * q + i] = level[i * q + j]);
        }
        Ok(Self { name, codes, levels: *levels, columns, terms, transform, squares })
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn effects(&self) -> usize {
        self.levels * self.width()
    }

    /// The entry of `Λ` at which a typical group's effect is as large as the noise in its estimate.
    pub fn unit(&self) -> f64 {
        (self.levels as f64 / self.codes.len() as f64).sqrt()
    }

    /// `Z' [X y]`: for each level and each of its effects, a row as wide as `[X y]`.
    pub fn products(&self, design: &Design, y: &[f64], control: &Control) -> Result<Vec<f64>> {
        let (q, m) = (self.width(), design.width() + 1);
        let (mut products, mut panel) = (vec![0.0; self.levels * q * m], Panel::new(design));
        for start in (0..y.len()).step_by(ROWS) {
            let rows = start..y.len().min(start + ROWS);
            panel.load(design, rows.clone());
            panel.set_response(Some(&y[rows.clone()]), 0.0);
            for (k, column) in self.columns.iter().enumerate() {
                for (i, (&code, z)) in self.codes[rows.clone()].iter().zip(&column[rows.clone()]).enumerate()
                {
                    let out = &mut products[(code as usize * q + k) * m..][..m];
                    for j in 0..panel.columns.len() {
                        out[panel.columns[j]] += z * panel.strips[j][i];
                    }
                    for coded in &panel.coded {
                        if let Some(out) = out.get_mut(coded.columns[i] as usize) {
                            *out += z * coded.values[i];
                        }
                    }
                }
            }
            if start % (64 * ROWS) == 63 * ROWS {
                control.check()?;
            }
        }
        Ok(products)
    }

    /// Adds `factor Z effects` to `out`. The effects come level by level.
    pub fn add_effects(&self, factor: f64, effects: &[f64], out: &mut [f64]) {
        for (k, column) in self.columns.iter().enumerate() {
            for ((out, &code), z) in out.iter_mut().zip(self.codes).zip(column) {
                *out += factor * z * effects[code as usize * self.columns.len() + k];
            }
        }
    }

    /// `F`, where `F' F` is the covariance of a level's effects on the original columns.
    pub fn root(&self, block: &Matrix, sigma: f64) -> Matrix {
        let mut root = block.transposed().times(&self.transform);
        root.values.iter_mut().for_each(|entry| *entry *= sigma);
        root
    }

    /// Each level's effects on the original columns, from those on `columns`.
    pub fn original_effects(&self, effects: &[f64]) -> Vec<f64> {
        let mut original = vec![0.0; effects.len()];
        for (to, from) in original.chunks_mut(self.width()).zip(effects.chunks(self.width())) {
            from.iter().enumerate().for_each(|(k, &effect)| add_scaled(to, effect, &self.transform[k]));
        }
        original
    }
}

pub struct Layout<'a> {
    pub groups: Vec<Groups<'a>>,
    /// The free entries of `Λ`, as a grouping, a row and a column.
    pub slots: Vec<[usize; 3]>,
    /// Unless one narrow grouping lets each group be treated alone.
    pub pattern: Option<Pattern>,
}

impl<'a> Layout<'a> {
    pub fn new(groupings: &'a [Grouping], portable: bool, control: &Control) -> Result<Self> {
        let terms = groupings.iter().flat_map(|grouping| &grouping.terms);
        let count: usize = terms.map(|term| term.width() * (term.width() + 1) / 2).sum();
        if count > MAX_PARAMETERS {
            refuse!(
                Model,
                "the group terms have {count} variances and correlations, and at most {MAX_PARAMETERS} are \
                 allowed; for a factor f with many levels write (1 | g) + (1 | g:f) in place of (f | g)"
            );
        }
        let groups =
            groupings.iter().map(|grouping| Groups::new(grouping, control)).collect::<Result<Vec<_>>>()?;
        let mut slots = Vec::new();
        for (g, term) in
            groups.iter().enumerate().flat_map(|(g, groups)| groups.terms.iter().map(move |t| (g, t)))
        {
            slots.extend(term.clone().flat_map(|i| (term.start..=i).map(move |j| [g, i, j])));
        }
        let alone = groups.len() == 1 && groups[0].width() <= MAX_WIDTH;
        let pattern = (!alone).then(|| Pattern::new(&groups, portable, control)).transpose()?;
        Ok(Self { groups, slots, pattern })
    }

    /// Each grouping's block of `Λ`, from its free entries.
    pub fn blocks(&self, entries: &[f64]) -> Vec<Matrix> {
        let mut blocks: Vec<_> = self.groups.iter().map(|groups| Matrix::zeros(groups.width())).collect();
        self.slots.iter().zip(entries).for_each(|(&[g, i, j], &entry)| blocks[g][i][j] = entry);
        blocks
    }

    pub fn entries(&self, blocks: &[Matrix]) -> Vec<f64> {
        self.slots.iter().map(|&[g, i, j]| blocks[g][i][j]).collect()
    }

    /// Adds to `y` new group effects with `truth`'s covariance.
    pub fn add_drawn_effects(&self, truth: &Solution, y: &mut [f64], stream: &mut Stream) {
        for (groups, variation) in self.groups.iter().zip(&truth.variations) {
            let mut draws = vec![0.0; groups.effects()];
            stream.normals(&mut draws);
            groups.add_effects(truth.sigma, &variation.block.times_each(draws), y);
        }
    }
}
