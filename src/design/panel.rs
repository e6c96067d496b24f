//! A few hundred rows of a design, held in cache, and their products with coefficients.

use std::ops::{Add, Deref, DerefMut, Range, Sub};

use super::Design;
use crate::math::dense::add_scaled;
use crate::math::simd::*;
use crate::vectorized;

pub const ROWS: usize = 256;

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

    pub fn zeros(columns: usize) -> Vec<Self> {
        vec![Self::ZERO; columns]
    }

    #[inline(always)]
    pub fn get<S: Simd>(&self, simd: S, vector: usize) -> V<S> {
        load(simd, &self.0.as_chunks().0[vector])
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, vector: usize, value: V<S>) {
        value.store_array(&mut self.0.as_chunks_mut().0[vector]);
    }

    /// Sets the first `vectors` to the products of two strips' entries.
    pub fn multiply(&mut self, a: &Self, b: &Self, vectors: usize) {
        vectorized!(simd => for v in 0..vectors.min(ROWS / LANES) {
            self.set(v, a.get(simd, v) * b.get(simd, v));
        })
    }

    /// The sum of the first `vectors`.
    pub fn sum(&self, vectors: usize) -> f64 {
        vectorized!(simd => {
            let mut sum = splat(simd, 0.0);
            for v in 0..vectors.min(ROWS / LANES) {
                sum += self.get(simd, v);
            }
            sum.reduce_sum()
        })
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

/// A block with levels: each row's entry, and the column that it stands in.
pub struct Coded {
    pub values: Strip,
    pub columns: [u32; ROWS],
}

/// Some of a panel's ordinary columns, and some of its blocks with levels.
#[derive(Clone, PartialEq)]
pub struct Span {
    pub strips: Range<usize>,
    pub coded: Range<usize>,
}

/// Some rows of a design with `p` columns. The response is column `p`, and entries of no column go to
/// column `p + 1`.
pub struct Panel {
    pub(super) len: usize,
    /// The ordinary columns, then the response.
    pub strips: Vec<Strip>,
    /// The column that each of `strips` holds.
    pub columns: Vec<usize>,
    pub coded: Vec<Coded>,
    /// The low part of the response after [`Panel::add_exactly`].
    spare: Strip,
}

impl Panel {
    pub fn new(design: &Design) -> Self {
        let ordinary = design.blocks.iter().filter(|block| block.codes.is_none());
        let columns: Vec<_> =
            ordinary.map(|block| block.columns[0] as usize).chain([design.width()]).collect();
        let coded = (columns.len() - 1..design.blocks.len())
            .map(|_| Coded { values: Strip::ZERO, columns: [0; ROWS] })
            .collect();
        Self { len: 0, strips: vec![Strip::ZERO; columns.len()], columns, coded, spare: Strip::ZERO }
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

    /// Each row's coefficient in a block with levels.
    #[inline(always)]
    fn pick(&self, coded: &Coded, coefficients: &[f64]) -> Strip {
        let mut picked = Strip::ZERO;
        for (to, &column) in picked.iter_mut().zip(&coded.columns[..self.len]) {
            *to = coefficients.get(column as usize).copied().unwrap_or(0.0);
        }
        picked
    }

    /// Sets `out` to `X coefficients`, over the columns in `span`.
    pub fn combine(&self, span: &Span, coefficients: &[f64], out: &mut Strip) {
        /// Vectors that are summed side by side, in registers.
        const RUN: usize = 4;
        let (strips, columns) = (&self.strips[span.strips.clone()], &self.columns[span.strips.clone()]);
        vectorized!(simd => {
            for first in (0..self.vectors()).step_by(RUN).take_while(|first| first + RUN <= ROWS / LANES) {
                let mut sums = [splat(simd, 0.0); RUN];
                for j in 0..strips.len() {
                    let coefficient = splat(simd, coefficients[columns[j]]);
                    for v in 0..RUN {
                        sums[v] = strips[j].get(simd, first + v).mul_add(coefficient, sums[v]);
                    }
                }
                for v in 0..RUN {
                    out.set(first + v, sums[v]);
                }
            }
            for coded in &self.coded[span.coded.clone()] {
                let picked = self.pick(coded, coefficients);
                for v in 0..self.vectors() {
                    out.set(v, coded.values.get(simd, v).mul_add(picked.get(simd, v), out.get(simd, v)));
                }
            }
        })
    }

    /// Adds `X coefficients` to the response.
    pub fn add(&mut self, coefficients: &[f64]) {
        let (all, mut sum) =
            (Span { strips: 0..self.strips.len() - 1, coded: 0..self.coded.len() }, Strip::ZERO);
        self.combine(&all, coefficients, &mut sum);
        vectorized!(_ => add_scaled(&mut self.response()[..], 1.0, &sum[..]))
    }

    /// Adds `X coefficients` to the response in twice the precision.
    pub fn add_exactly(&mut self, coefficients: &[f64]) {
        #[inline(always)]
        fn add<S: Simd>(high: &mut Strip, low: &mut Strip, v: usize, a: V<S>, b: V<S>) {
            let sum = add_product((high.get(a.simd, v), low.get(a.simd, v)), a, b);
            high.set(v, sum.0);
            low.set(v, sum.1);
        }
        let (vectors, last) = (self.vectors(), self.strips.len() - 1);
        vectorized!(simd => {
            self.spare = Strip::ZERO;
            let (strips, response) = self.strips.split_at_mut(last);
            for (strip, &column) in strips.iter().zip(&self.columns) {
                if coefficients[column] != 0.0 {
                    let coefficient = splat(simd, coefficients[column]);
                    for v in 0..vectors {
                        add(&mut response[0], &mut self.spare, v, strip.get(simd, v), coefficient);
                    }
                }
            }
            for coded in &self.coded {
                let picked = self.pick(coded, coefficients);
                for v in 0..vectors {
                    add(&mut self.strips[last], &mut self.spare, v, coded.values.get(simd, v), picked.get(simd, v));
                }
            }
            for v in 0..vectors {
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
}
