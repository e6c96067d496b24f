//! Data sets of counts, as their distinct values and how often each occurs.

use super::sets::Sets;
use crate::data::Column;
use crate::math::simd::LANES;

#[derive(Default)]
pub(super) struct Tallies([[Vec<f64>; 2]; LANES]);

/// Writes the values in `x` and their counts, unless they are not all whole numbers below its length.
fn tally(x: &[f64], [values, counts]: &mut [Vec<f64>; 2]) -> bool {
    counts.clear();
    for &value in x {
        let at = value as u32 as usize;
        if at as f64 != value || at >= x.len() {
            return false;
        }
        if at >= counts.len() {
            counts.resize(at + 1, 0.0);
        }
        counts[at] += 1.0;
    }
    values.clear();
    values.extend((0..counts.len()).filter(|&at| counts[at] > 0.0).map(|at| at as f64));
    counts.retain(|&count| count > 0.0);
    true
}

impl Tallies {
    /// The same `sets`, which must be plain and of one column, on as few rows as can be.
    pub fn of<'a, 'b: 'a>(&'a mut self, sets: &Sets<'b>) -> Sets<'a> {
        for (lane, own) in self.0[..sets.len].iter_mut().enumerate() {
            let x = sets.values(0, lane);
            if !tally(x, own) {
                *own = [x.into(), vec![1.0; x.len()]];
            }
        }
        let (mut tallied, own) =
            (Sets::new(sets.model, sets.len), |lane: usize| &self.0[lane.min(sets.len - 1)]);
        tallied.columns.push(std::array::from_fn(|lane| Column::Values(&own(lane)[0])));
        tallied.factors[0] = Some(std::array::from_fn(|lane| &own(lane)[1][..]));
        tallied.moves = sets.moves;
        tallied
    }
}
