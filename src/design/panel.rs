//! The vector kernels of regression, on a few hundred rows of a design held in cache.

use std::ops::{Add, Deref, DerefMut, Range, Sub};

use super::Design;
use crate::math::linalg::Matrix;
use crate::math::simd::*;
use crate::vectorized;

pub const ROWS: usize = 256;
/// Cross-products are formed this many columns by this many at a time.
const TILE: usize = 4;

/// One column of a panel.
#[derive(Clone)]
#[repr(align(64))]
pub struct Strip([f64; ROWS]);

impl Deref for Strip {
    type Target = [f64; ROWS];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Strip {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Strip {
    pub const ZERO: Self = Self([0.0; ROWS]);

    /// Zero strips for `columns` columns, and as many more as [`add_cross_products`] needs.
    pub fn padded(columns: usize) -> Vec<Self> {
        vec![Self::ZERO; columns.next_multiple_of(TILE)]
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S, vector: usize) -> V<S> {
        load(simd, &self.0.as_chunks().0[vector])
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, vector: usize, value: V<S>) {
        value.store_array(&mut self.0.as_chunks_mut().0[vector]);
    }

    /// Takes `len` of `values - shift`, or else of `constant`, and completes the last vector with zeros.
    #[inline(always)]
    pub fn read(&mut self, values: Option<&[f64]>, shift: f64, constant: f64, len: usize) {
        match values {
            Some(values) => {
                for i in 0..values.len().min(ROWS) {
                    self.0[i] = values[i] - shift;
                }
            }
            None => self.0[..len].fill(constant),
        }
        self.0[len..len.next_multiple_of(LANES)].fill(0.0);
    }
}

/// `a + b` and what rounding took from it (Knuth).
#[inline(always)]
fn two_sum<T: Copy + Add<Output = T> + Sub<Output = T>>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

/// Adds `a b` to a sum and its error (Ogita, Rump and Oishi 2005).
#[inline(always)]
fn add_product<S: Simd>((high, low): (V<S>, V<S>), a: V<S>, b: V<S>) -> (V<S>, V<S>) {
    let product = a * b;
    let (sum, lost) = two_sum(high, product);
    (sum, low + (lost + a.mul_sub_precise(b, product)))
}

/// A sum in twice the precision.
#[derive(Clone, Copy, Default)]
pub struct Wide {
    pub high: f64,
    pub low: f64,
}

impl Wide {
    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        let (high, lost) = two_sum(self.high, other.high);
        *self = Self { high, low: self.low + (lost + other.low) };
    }

    #[inline(always)]
    pub fn times(self, factor: f64) -> Self {
        let high = self.high * factor;
        Self { high, low: self.low.mul_add(factor, self.high.mul_add(factor, -high)) }
    }
}

/// Adds the product of strips `i` and `j`, for each `j <= i`, to `out[columns[i]][columns[j]]`.
pub fn add_cross_products(strips: &[Strip], columns: &[usize], vectors: usize, out: &mut Matrix) {
    let tiles = strips.as_chunks::<TILE>().0;
    vectorized!(simd => {
        for (ti, left) in tiles.iter().enumerate() {
            for (tj, right) in tiles[..=ti].iter().enumerate() {
                let mut sums = [[splat(simd, 0.0); TILE]; TILE];
                for v in 0..vectors.min(ROWS / LANES) {
                    for i in 0..TILE {
                        for j in 0..TILE {
                            sums[i][j] = left[i].get(simd, v).mul_add(right[j].get(simd, v), sums[i][j]);
                        }
                    }
                }
                let mut totals = [[0.0; TILE]; TILE];
                for i in 0..TILE {
                    for j in 0..TILE {
                        totals[i][j] = sums[i][j].reduce_sum();
                    }
                }
                for i in ti * TILE..columns.len().min((ti + 1) * TILE) {
                    let out = &mut out[columns[i]];
                    for j in tj * TILE..(i + 1).min((tj + 1) * TILE) {
                        out[columns[j]] += totals[i % TILE][j % TILE];
                    }
                }
            }
        }
    })
}

/// A block with levels: each row's entry, and the column that it stands in.
pub struct Coded {
    pub values: Strip,
    pub columns: [u32; ROWS],
}

/// Some rows of a design with `p` columns. The response is column `p`, and entries of no column go to
/// column `p + 1`.
pub struct Panel {
    len: usize,
    /// The ordinary columns, then the response, then padding.
    pub strips: Vec<Strip>,
    /// The column that each of `strips` holds.
    pub columns: Vec<usize>,
    pub coded: Vec<Coded>,
    /// The low part of the response after [`Panel::add_exactly`]; otherwise free for the caller.
    pub spare: Strip,
}

impl Panel {
    pub fn new(design: &Design) -> Self {
        let ordinary = design.blocks.iter().filter(|block| block.codes.is_none());
        let columns: Vec<_> =
            ordinary.map(|block| block.columns[0] as usize).chain([design.width()]).collect();
        let coded = (columns.len() - 1..design.blocks.len())
            .map(|_| Coded { values: Strip::ZERO, columns: [0; ROWS] })
            .collect();
        Self { len: 0, strips: Strip::padded(columns.len()), columns, coded, spare: Strip::ZERO }
    }

    #[inline(always)]
    pub fn vectors(&self) -> usize {
        self.len.div_ceil(LANES).min(ROWS / LANES)
    }

    pub fn load(&mut self, design: &Design, rows: Range<usize>) {
        self.len = rows.len();
        let nowhere = design.width() as u32 + 1;
        let (mut strips, mut coded) = (self.strips.iter_mut(), self.coded.iter_mut());
        vectorized!(_ => for block in &design.blocks {
            let strip = match &block.codes {
                None => strips.next().expect("a strip for each ordinary column"),
                Some(codes) => {
                    let coded = coded.next().expect("one for each block with levels");
                    for (column, &code) in coded.columns.iter_mut().zip(&codes[rows.clone()]) {
                        *column = block.columns[code as usize].min(nowhere);
                    }
                    &mut coded.values
                }
            };
            strip.read(block.values.as_deref().map(|values| &values[rows.clone()]), block.shift, 1.0, rows.len());
        })
    }

    #[inline(always)]
    pub fn response(&mut self) -> &mut Strip {
        &mut self.strips[self.columns.len() - 1]
    }

    /// Sets the response to `values - shift`, or to zero.
    pub fn set_response(&mut self, values: Option<&[f64]>, shift: f64) {
        let len = self.len;
        vectorized!(_ => self.response().read(values, shift, 0.0, len))
    }

    /// Adds `X coefficients` to the response, and if `EXACT` the rounding errors to `spare`.
    #[inline(always)]
    fn add_terms<S: Simd, const EXACT: bool>(&mut self, simd: S, coefficients: &[f64]) {
        #[inline(always)]
        fn add<S: Simd, const EXACT: bool>(high: &mut Strip, low: &mut Strip, v: usize, a: V<S>, b: V<S>) {
            if EXACT {
                let sum = add_product((high.get(a.simd, v), low.get(a.simd, v)), a, b);
                high.set(v, sum.0);
                low.set(v, sum.1);
            } else {
                high.set(v, a.mul_add(b, high.get(a.simd, v)));
            }
        }
        let vectors = self.vectors();
        let (response, strips) = self.strips[..self.columns.len()].split_last_mut().expect("the response");
        for (strip, &column) in strips.iter().zip(&self.columns) {
            if coefficients[column] != 0.0 {
                let coefficient = splat(simd, coefficients[column]);
                for v in 0..vectors {
                    add::<S, EXACT>(response, &mut self.spare, v, strip.get(simd, v), coefficient);
                }
            }
        }
        for coded in &self.coded {
            let mut picked = Strip::ZERO;
            for (to, &column) in picked.iter_mut().zip(&coded.columns[..self.len]) {
                *to = coefficients.get(column as usize).copied().unwrap_or(0.0);
            }
            for v in 0..vectors {
                add::<S, EXACT>(response, &mut self.spare, v, coded.values.get(simd, v), picked.get(simd, v));
            }
        }
    }

    /// Adds `X coefficients` to the response.
    pub fn add(&mut self, coefficients: &[f64]) {
        vectorized!(simd => self.add_terms::<_, false>(simd, coefficients))
    }

    /// Adds `X coefficients` to the response in twice the precision.
    pub fn add_exactly(&mut self, coefficients: &[f64]) {
        vectorized!(simd => {
            self.spare = Strip::ZERO;
            self.add_terms::<_, true>(simd, coefficients);
            for v in 0..self.vectors() {
                let (high, low) = two_sum(self.response().get(simd, v), self.spare.get(simd, v));
                self.response().set(v, high);
                self.spare.set(v, low);
            }
        })
    }

    /// After [`Panel::add_exactly`], adds each column's product with the response to its sum.
    pub fn add_exact_products(&self, sums: &mut [Wide]) {
        let response = &self.strips[self.columns.len() - 1];
        vectorized!(simd => {
            for (strip, &column) in self.strips.iter().zip(&self.columns) {
                let mut sum = (splat(simd, 0.0), splat(simd, 0.0));
                for v in 0..self.vectors() {
                    let x = strip.get(simd, v);
                    sum = add_product(sum, x, response.get(simd, v));
                    sum.1 = x.mul_add(self.spare.get(simd, v), sum.1);
                }
                let mut total = Wide::default();
                let (high, low) = (sum.0.to_array(), sum.1.to_array());
                for lane in 0..LANES {
                    total.add(Wide { high: high[lane], low: low[lane] });
                }
                sums[column].add(total);
            }
            for coded in &self.coded {
                for (i, &column) in coded.columns[..self.len].iter().enumerate() {
                    sums[column as usize].add(Wide { high: response[i], low: self.spare[i] }.times(coded.values[i]));
                }
            }
        })
    }

    /// Multiplies each row of the design, but not the response, by its entry of `spare`.
    pub fn weight_rows(&mut self) {
        let vectors = self.vectors();
        let ordinary = self.strips[..self.columns.len() - 1].iter_mut();
        let strips = ordinary.chain(self.coded.iter_mut().map(|coded| &mut coded.values));
        vectorized!(simd => for strip in strips {
            for v in 0..vectors {
                strip.set(v, strip.get(simd, v) * self.spare.get(simd, v));
            }
        })
    }

    /// Adds the product of each pair of columns to one of its two places in `out`.
    pub fn add_products(&self, out: &mut Matrix) {
        add_cross_products(&self.strips, &self.columns, self.vectors(), out);
        for (k, coded) in self.coded.iter().enumerate() {
            let entries = coded.columns[..self.len].iter().zip(coded.values.iter()).enumerate();
            for (i, (&column, &value)) in entries {
                let out = &mut out[column as usize];
                for j in 0..self.columns.len() {
                    out[self.columns[j]] += value * self.strips[j][i];
                }
                for other in &self.coded[..=k] {
                    out[other.columns[i] as usize] += value * other.values[i];
                }
            }
        }
    }
}
