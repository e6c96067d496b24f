//! A design matrix that is never formed: the caller's columns, and level codes in place of dummies.

// `zip` is not always inlined, and a call in a kernel spills every vector register.
#![allow(clippy::needless_range_loop)]

pub(crate) mod basis;
pub(crate) mod panel;
pub(crate) mod predictors;
pub(crate) mod products;

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::panel::{Panel, ROWS};
use crate::error::{Result, show};
use crate::math::linalg::Matrix;
use crate::parallel::Control;
use crate::refuse;

/// The column of a level that has none, such as a baseline.
pub const NO_COLUMN: u32 = u32::MAX;

/// Columns of which at most one is non-zero in any row.
#[derive(Clone, Serialize, Deserialize)]
pub struct Block<'a> {
    /// The non-zero entry of each row. `None` stands for ones.
    pub values: Option<Cow<'a, [f64]>>,
    /// Is taken from each value as it is read.
    pub shift: f64,
    /// Each row's level. `None` stands for a single level: an ordinary column.
    pub codes: Option<Cow<'a, [u32]>>,
    /// Each level's column.
    pub columns: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Design<'a> {
    pub rows: usize,
    pub names: Cow<'a, [String]>,
    pub blocks: Vec<Block<'a>>,
}

/// Refuses the first value that is missing or infinite.
pub fn check_finite(name: &str, values: &[f64]) -> Result<()> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(row) => {
            refuse!(Data, "column '{name}' is {} at row {row}; it must be finite", show(values[row]))
        }
        None => Ok(()),
    }
}

impl Design<'_> {
    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// Whether the first column is all ones.
    pub fn has_intercept(&self) -> bool {
        self.blocks.first().is_some_and(|b| b.values.is_none() && b.codes.is_none() && b.columns == [0])
    }

    /// The same design, sharing this one's data.
    pub fn view(&self) -> Design<'_> {
        let blocks = self.blocks.iter().map(|block| Block {
            values: block.values.as_deref().map(Cow::Borrowed),
            shift: block.shift,
            codes: block.codes.as_deref().map(Cow::Borrowed),
            columns: block.columns.clone(),
        });
        Design { rows: self.rows, names: Cow::Borrowed(&self.names), blocks: blocks.collect() }
    }

    /// Calls `visit` with the row, the column and the value of each entry that its blocks hold.
    pub fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for (block, row) in self.blocks.iter().flat_map(|block| (0..self.rows).map(move |row| (block, row))) {
            let column = block.columns[block.codes.as_ref().map_or(0, |codes| codes[row] as usize)];
            if column != NO_COLUMN {
                visit(
                    row,
                    column as usize,
                    block.values.as_ref().map_or(1.0, |values| values[row]) - block.shift,
                );
            }
        }
    }

    /// Each block's values, with the name of one of its columns.
    pub fn named_values(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.blocks.iter().filter_map(|block| {
            let name = block.columns.iter().find_map(|&column| self.names.get(column as usize))?;
            Some((name.as_str(), block.values.as_deref()?))
        })
    }

    /// Shows `visit` every panel of rows with its part of `out` (which may be empty), and returns the
    /// state of each chunk of panels in order. The chunks depend on the design's shape alone.
    pub fn sweep<A: Send>(
        &self,
        control: &Control,
        out: &mut [f64],
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, &mut Panel, Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Vec<A>> {
        let run = |panel: &mut Panel, unit: Range<usize>, out: &mut [f64], control: &Control| {
            let (mut state, mut parts) = (init(), out.chunks_mut(ROWS));
            for start in unit.clone().step_by(ROWS) {
                let rows = start..unit.end.min(start + ROWS);
                panel.load(self, rows.clone());
                visit(&mut state, panel, rows, parts.next().unwrap_or_default());
                if self.blocks.len() > 64 {
                    control.check()?;
                }
            }
            Ok(state)
        };
        // A chunk's state may be a whole cross-product matrix, which its rows must outweigh.
        let (entries, blocks) = (self.width().pow(2), self.blocks.len());
        let chunk = (8 * entries / blocks.max(32)).next_multiple_of(ROWS).max(16 * ROWS);
        if self.rows <= chunk {
            return Ok(vec![run(&mut Panel::new(self), 0..self.rows, out, control)?]);
        }
        let mut parts = out.chunks_mut(chunk);
        let units = (0..self.rows.div_ceil(chunk)).map(|_| parts.next().unwrap_or_default());
        let nanos = (self.rows * (blocks + 2)) as f64 * (0.5 + blocks as f64 / 50.0);
        control.map_parts(
            units,
            nanos,
            || Panel::new(self),
            |panel, i, out, control| run(panel, i * chunk..self.rows.min((i + 1) * chunk), out, control),
        )
    }

    /// The cross-products of the columns and, last, `y - shift` or zeros.
    pub fn plain_gram(&self, y: Option<&[f64]>, shift: f64, control: &Control) -> Result<Matrix> {
        let size = self.width() + 1;
        let parts = self.sweep(
            control,
            &mut [],
            || Matrix::zeros(size + 1),
            |products, panel, rows, _| {
                panel.set_response(y.map(|y| &y[rows]), shift);
                panel.add_products(products);
            },
        )?;
        let mut gram = Matrix::zeros(size);
        parts.iter().for_each(|products| gram.add_folded(products));
        Ok(gram)
    }

    /// `start + X coefficients`, as if summed in twice the precision and then rounded.
    pub fn times(&self, coefficients: &[f64], start: Option<&[f64]>, control: &Control) -> Result<Vec<f64>> {
        let mut out = vec![0.0; self.rows];
        self.sweep(
            control,
            &mut out,
            || (),
            |(), panel, rows, out| {
                panel.set_response(start.map(|start| &start[rows]), 0.0);
                panel.add_exactly(coefficients);
                out.copy_from_slice(&panel.response()[..out.len()]);
            },
        )?;
        Ok(out)
    }

    /// `y - X coefficients`, as exact as [`Design::times`].
    pub fn residuals(&self, y: &[f64], coefficients: &[f64], control: &Control) -> Result<Vec<f64>> {
        self.times(&coefficients.iter().map(|c| -c).collect::<Vec<_>>(), Some(y), control)
    }
}
