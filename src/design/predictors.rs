//! A sum over rows that depends on many coefficients through a few linear predictors, `eta = X b`.
//!
//! Each row's term is differentiated only as far as the predictors. The gradient in the coefficients is
//! then `X'l'`, and the Hessian `X'WX`, where `W` holds the rows' second derivatives.

use std::ops::Range;

use super::Design;
use super::panel::{Panel, Span, Strip};
use super::products::TILE;
use crate::error::Result;
use crate::math::dense::add_scaled;
use crate::math::linalg::{Matrix, packed};
use crate::optimize::Quadratic;
use crate::parallel::Control;

/// Each row's term of the sum, as a function of the variables: the predictors, and then any scalars.
pub trait RowTerm: Send {
    /// Fills `out` with the terms of `rows`, their derivative in each variable, and their second derivative
    /// in each of [`Predicted::pairs`]. What completes the last vector must be zero.
    fn block(&mut self, rows: Range<usize>, predictors: &[Strip], out: &mut [Strip]);
}

/// How a sum's variables stand in a design.
pub struct Predicted<'a> {
    pub design: &'a Design<'a>,
    /// How many of the design's blocks each predictor takes, in order.
    pub blocks: &'a [usize],
    /// Variables that are the same in every row. Theirs are the last columns, which have no block.
    pub scalars: usize,
    /// The pairs of variables whose second derivative may not be zero, the later one first.
    pub pairs: &'a [[usize; 2]],
}

/// A sum, and its derivatives in the coefficients of a design's columns.
pub struct Totals {
    width: usize,
    /// After the columns' own rows come the gradient, a row for entries of no column, and the directions.
    sums: Matrix,
}

impl Totals {
    pub fn value(&self) -> f64 {
        self.sums[self.width][self.width]
    }

    pub fn gradient(&self) -> &[f64] {
        &self.sums[self.width][..self.width]
    }

    /// Shows `visit` the parts of the Hessian that are not zero. An entry off the diagonal is the sum of its
    /// parts at `(i, j)` and at `(j, i)`.
    #[inline]
    pub fn for_each_curvature(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for i in 0..self.width {
            for (j, &part) in self.sums[i][..self.width].iter().enumerate() {
                if part != 0.0 {
                    visit(i, j, part);
                }
            }
        }
    }

    /// The value, the gradient and the Hessian.
    pub fn write(&self, out: &mut Quadratic) {
        let (first, hessian) = out.all.split_at_mut(1 + self.width);
        first[0] = self.value();
        first[1..].copy_from_slice(self.gradient());
        hessian.fill(0.0);
        self.for_each_curvature(|i, j, part| hessian[packed(i, j)] += part);
    }

    /// The Hessian times one of the directions that were asked for.
    pub fn along(&self, direction: usize) -> &[f64] {
        &self.sums[self.width + 2 + direction][..self.width]
    }
}

/// One chunk's sums, and its room to work in.
struct Chunk<T> {
    term: T,
    sums: Matrix,
    /// The predictors, the term's outputs, and [`TILE`] spare strips.
    strips: Vec<Strip>,
}

impl Predicted<'_> {
    fn spans(&self) -> Vec<Span> {
        let (mut blocks, mut strips, mut coded) = (self.design.blocks.iter(), 0, 0);
        let span = |&count: &usize| {
            let own = blocks.by_ref().take(count).filter(|block| block.codes.is_some()).count();
            (strips, coded) = (strips + count - own, coded + own);
            Span { strips: strips + own - count..strips, coded: coded - own..coded }
        };
        self.blocks.iter().map(span).collect()
    }

    /// The column of a variable that is a scalar.
    fn column_of(&self, variable: usize) -> usize {
        self.design.width() - self.scalars + (variable - self.blocks.len())
    }

    /// Adds the products of `v` with a variable's columns to a row of `sums`.
    fn add_to_row(
        &self,
        (panel, spans): (&Panel, &[Span]),
        variable: usize,
        v: &Strip,
        row: usize,
        sums: &mut Matrix,
    ) {
        match spans.get(variable) {
            Some(span) => panel.add_transposed(span, v, row, sums),
            None => sums[row][self.column_of(variable)] += v.sum(panel.vectors()),
        }
    }

    /// The sum at these `coefficients`, of terms that each thread gets from `term`.
    ///
    /// The Hessian's product with each of `directions` is taken as `X'(W(X d))`. Where `X d` nearly cancels,
    /// that keeps twice the digits that the Hessian itself does.
    pub fn totals<T: RowTerm>(
        &self,
        coefficients: &[f64],
        directions: &[Vec<f64>],
        term: impl Fn() -> T + Sync,
        control: &Control,
    ) -> Result<Totals> {
        let (width, spans) = (self.design.width(), self.spans());
        let variables = spans.len() + self.scalars;
        let outputs = 1 + variables + self.pairs.len();
        let init = || Chunk {
            term: term(),
            sums: Matrix::zeros(width + 2 + directions.len()),
            strips: vec![Strip::ZERO; spans.len() + outputs + TILE],
        };
        let visit = |Chunk { term, sums, strips }: &mut Chunk<T>,
                     panel: &mut Panel,
                     rows: Range<usize>,
                     _: &mut [f64]| {
            let (predictors, strips) = strips.split_at_mut(spans.len());
            let ((out, room), site) = (strips.split_at_mut(outputs), (&*panel, &spans[..]));
            spans.iter().zip(&mut *predictors).for_each(|(span, eta)| panel.combine(span, coefficients, eta));
            term.block(rows, predictors, out);
            sums[width][width] += out[0].sum(panel.vectors());
            (0..variables).for_each(|a| self.add_to_row(site, a, &out[1 + a], width, sums));
            let curvatures = || self.pairs.iter().zip(&out[1 + variables..]);
            for (&[a, b], weights) in curvatures() {
                match spans.get(a) {
                    Some(span) => panel.add_weighted([span, &spans[b]], weights, room, sums),
                    None => self.add_to_row(site, b, weights, self.column_of(a), sums),
                }
            }
            for (d, direction) in directions.iter().enumerate() {
                spans
                    .iter()
                    .zip(&mut *predictors)
                    .for_each(|(span, eta)| panel.combine(span, direction, eta));
                let [product, constant, ..] = room else { unreachable!("there are TILE spare strips") };
                for (&[a, b], weights) in curvatures() {
                    for [from, to] in [[a, b], [b, a]].into_iter().take(1 + usize::from(a != b)) {
                        let moves = predictors.get(from).unwrap_or_else(|| {
                            constant.fill(direction[self.column_of(from)]);
                            constant
                        });
                        product.multiply(moves, weights, panel.vectors());
                        self.add_to_row(site, to, product, width + 2 + d, sums);
                    }
                }
            }
        };
        let chunks = self.design.sweep(control, &mut [], init, visit)?.into_iter().map(|chunk| chunk.sums);
        let sums = chunks.reduce(|mut sums, more| {
            add_scaled(&mut sums.values, 1.0, &more.values);
            sums
        });
        Ok(Totals { width, sums: sums.expect("a sweep has a chunk") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::{Block, NO_COLUMN};
    use crate::math::linalg::dot;

    const PAIRS: [[usize; 2]; 6] = [[0, 0], [1, 0], [1, 1], [2, 0], [2, 1], [2, 2]];

    /// A number between -1 and 1 that follows no pattern.
    fn scatter(row: usize, k: usize) -> f64 {
        ((row * 31 + k * 1009) as f64 * 12.9898).sin()
    }

    /// Its outputs need not be each other's derivatives. Half of the weights are negative.
    fn output(row: usize, k: usize, eta: [f64; 2]) -> f64 {
        scatter(row, 100 + k) * (1.0 + 0.1 * eta[0] - 0.2 * eta[1])
    }

    struct Scattered;

    impl RowTerm for Scattered {
        fn block(&mut self, rows: Range<usize>, eta: &[Strip], out: &mut [Strip]) {
            for (k, strip) in out.iter_mut().enumerate() {
                *strip = Strip::ZERO;
                rows.clone()
                    .enumerate()
                    .for_each(|(i, row)| strip[i] = output(row, k, [eta[0][i], eta[1][i]]));
            }
        }
    }

    /// Two predictors, each of `dense` columns and two factors with a baseline, and a scalar; and the variable
    /// that each column belongs to.
    fn design(rows: usize, dense: usize) -> (Design<'static>, Vec<usize>) {
        let (mut blocks, mut owners) = (Vec::new(), Vec::new());
        for k in 0..2 * (dense + 2) {
            let is_coded = k % (dense + 2) >= dense;
            let (first, count) = (owners.len() as u32, if is_coded { 3 } else { 1 });
            blocks.push(Block {
                values: (k % 3 != 0).then(|| (0..rows).map(|row| scatter(row, k)).collect()),
                shift: 0.0,
                codes: is_coded
                    .then(|| (0..rows).map(|row| (scatter(row, 50 + k).abs() * 3.99) as u32).collect()),
                columns: (first..first + count).chain(is_coded.then_some(NO_COLUMN)).collect(),
            });
            owners.extend(std::iter::repeat_n(k / (dense + 2), count as usize));
        }
        owners.push(2);
        (Design { rows, names: vec![String::new(); owners.len()].into(), blocks }, owners)
    }

    fn row_of(design: &Design, row: usize) -> Vec<f64> {
        let mut x = vec![0.0; design.width()];
        for block in &design.blocks {
            let column = block.columns[block.codes.as_ref().map_or(0, |codes| codes[row] as usize)];
            if column != NO_COLUMN {
                x[column as usize] = block.values.as_ref().map_or(1.0, |values| values[row]);
            }
        }
        x[design.width() - 1] = 1.0;
        x
    }

    #[test]
    fn totals_are_those_of_the_formed_matrix() {
        for (rows, dense) in [(1, 0), (7, 1), (256, 2), (263, 3), (300, 4), (41, 7), (4500, 5)] {
            let (design, owners) = design(rows, dense);
            let p = design.width();
            let [b, d] = [7, 8].map(|k| (0..p).map(|j| scatter(j, k)).collect::<Vec<_>>());
            let (mut value, mut gradient, mut hessian) = (0.0, vec![0.0; p], Matrix::zeros(p));
            for row in 0..rows {
                let x = row_of(&design, row);
                let eta = [0, 1].map(|a| (0..p).filter(|&j| owners[j] == a).map(|j| x[j] * b[j]).sum());
                let outputs: Vec<f64> = (0..10).map(|k| output(row, k, eta)).collect();
                value += outputs[0];
                for i in 0..p {
                    gradient[i] += x[i] * outputs[1 + owners[i]];
                    let weight = |j: usize| outputs[4 + packed(owners[i], owners[j])];
                    (0..p).for_each(|j| hessian[i][j] += x[i] * weight(j) * x[j]);
                }
            }
            let predicted = Predicted { design: &design, blocks: &[dense + 2; 2], scalars: 1, pairs: &PAIRS };
            let on = |threads| {
                predicted.totals(
                    &b,
                    std::slice::from_ref(&d),
                    || Scattered,
                    &Control::new(Some(threads), None),
                )
            };
            let (totals, mut found) = (on(1).unwrap(), Quadratic::new(p));
            totals.write(&mut found);
            let is_close = |a: &[f64], b: &[f64]| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-10);
            assert!(is_close(&[found.value()], &[value]) && is_close(found.gradient(), &gradient));
            assert!(
                is_close(&Matrix::from_packed(p, found.hessian()).values, &hessian.values),
                "{rows} rows of {dense} columns"
            );
            assert!(is_close(totals.along(0), &(0..p).map(|i| dot(&hessian[i], &d)).collect::<Vec<_>>()));
            assert_eq!(totals.sums, on(3).unwrap().sums);
        }
    }
}
