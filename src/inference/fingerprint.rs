//! Tells whether two fits saw the same rows, without keeping them.

use crate::error::Result;
use crate::model::{Censoring, Dataset, Layout};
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

/// A digest of a column's values with their weights. It does not depend on the order of the rows, nor
/// on whether equal rows are repeated or counted.
pub fn fingerprint(data: &Dataset, column: usize, control: &Control) -> Result<u64> {
    let mut total = 0u64;
    for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
        let (salt, weights) = (
            kinds.get(column).copied().unwrap_or(Censoring::Exact) as u64 + 1,
            &group.columns[data.layout.weight_column()],
        );
        for (values, salt) in [
            (&group.columns[column], salt),
            (&group.columns[Layout::upper(data.layout.width, column)], salt << 8),
        ] {
            let times = |w: f64| if w.fract() == 0.0 { w as i64 as u64 } else { scramble(w, 0) | 1 };
            total = match weights.is_empty() {
                true => total.wrapping_add(control.summarise(
                    values,
                    |part| digest(part, salt),
                    u64::wrapping_add,
                )?),
                false => values
                    .iter()
                    .zip(&**weights)
                    .fold(total, |sum, (&x, &w)| sum.wrapping_add(scramble(x, salt).wrapping_mul(times(w)))),
            };
        }
    }
    Ok(total)
}
