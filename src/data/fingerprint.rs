//! Tells whether two fits saw the same rows, without keeping them.

use super::{Censoring, Dataset};
use crate::error::Result;
use crate::parallel::Control;
use crate::vectorized;

/// Spreads a value's bits. Adding 0 makes the two zeros one.
#[inline(always)]
fn scramble(x: f64, salt: u64) -> u64 {
    let bits = (x + 0.0).to_bits() ^ salt;
    let mixed = (bits ^ (bits >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

fn digest(values: &[f64], salt: u64) -> u64 {
    vectorized!(_ => {
        let mut sum = 0u64;
        for &x in values {
            sum = sum.wrapping_add(scramble(x, salt));
        }
        sum
    })
}

impl Dataset<'_> {
    /// A digest of a column's values with their weights. It does not depend on the order of the rows, nor
    /// on whether equal rows are repeated or counted.
    pub fn fingerprint(&self, column: usize, control: &Control) -> Result<u64> {
        let times = |w: f64| if w.fract() == 0.0 { w as i64 as u64 } else { scramble(w, 0) | 1 };
        let mut total = 0u64;
        for (table, kinds) in
            self.groups.iter().zip(&self.layout.groups).filter(|(own, _)| !own.foreign.contains(&column))
        {
            let salt = kinds.get(column).copied().unwrap_or(Censoring::Exact) as u64 + 1;
            for (values, salt) in [(&*table.columns[column], salt), (table.upper(column), salt << 8)] {
                total = total.wrapping_add(if table.weights.is_empty() {
                    control.summarise(values, |part| digest(part, salt), u64::wrapping_add)?
                } else {
                    let each = values.iter().zip(&*table.weights);
                    each.map(|(&x, &w)| scramble(x, salt).wrapping_mul(times(w))).fold(0, u64::wrapping_add)
                });
            }
        }
        Ok(total)
    }
}
