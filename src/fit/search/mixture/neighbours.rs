//! Starts that differ from a mixture's best maximum by one move of a component.

use super::lack_of_fit::{Excess, LackOfFit};
use super::partition::Partitioner;
use crate::fit::start::Shares;
use crate::math::linalg::dot;

pub enum Move<'a> {
    /// Two components trade places.
    Trade(usize, usize),
    /// One leaves for a stretch that the fit does not explain.
    Cover(usize, &'a Excess),
    /// The first leaves for the lower half of the second (Ueda et al. 2000).
    Split(usize, usize),
}

impl LackOfFit {
    /// The moves onto an excess, the most promising first.
    pub fn covers(&self) -> Vec<Move<'_>> {
        let mut all: Vec<_> =
            (0..self.worth.len()).flat_map(|k| self.excesses.iter().map(move |excess| (k, excess))).collect();
        let promise = |&(k, excess): &(usize, &Excess)| excess.gain / (self.worth[k] + 1.0);
        all.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
        all.into_iter().map(|(k, excess)| Move::Cover(k, excess)).collect()
    }
}

/// Sets side by side each two components that share many rows, and lets the `spare` one split each other.
pub fn splits(shares: &[Vec<f64>], spare: Option<usize>) -> impl Iterator<Item = Move<'static>> {
    let sizes: Vec<f64> = shares.iter().map(|share| share.iter().sum()).collect();
    let pairs = (0..shares.len()).flat_map(|a| (0..shares.len()).map(move |b| (a, b)));
    let is_wanted = move |&(a, b): &(usize, usize)| {
        a != b && Some(a) == spare || sizes[a] < sizes[b] && dot(&shares[a], &shares[b]) > 0.2 * sizes[a]
    };
    pairs.filter(is_wanted).map(|(a, b)| Move::Split(a, b))
}

impl Move<'_> {
    /// The `shares` after it. Only in the first mixture, whose `partitioner` this is, does a component leave.
    pub fn applied(&self, shares: &Shares, partitioner: &Partitioner) -> Shares {
        let mut shares = shares.clone();
        let own = &mut shares[..partitioner.components];
        if let Self::Cover(k, _) | Self::Split(k, _) = *self {
            own[k].fill(0.0);
            for row in 0..own[k].len() {
                let scale = 1.0 / own.iter().map(|share| share[row]).sum::<f64>();
                own.iter_mut().for_each(|share| share[row] *= scale);
            }
        }
        match *self {
            Self::Trade(a, b) => shares.swap(a, b),
            Self::Cover(k, excess) => {
                for (row, _) in partitioner.ranked().filter(|(_, rank)| excess.ranks.contains(rank)) {
                    own.iter_mut().for_each(|share| share[row] *= 1.0 - excess.share);
                    own[k][row] = excess.share;
                }
            }
            Self::Split(k, other) => {
                let mass = |share: &[f64], row: usize| share[row] * partitioner.weight(row);
                let mut left = 0.5 * (0..own[k].len()).map(|row| mass(&own[other], row)).sum::<f64>();
                for (row, _) in partitioner.ranked() {
                    left -= mass(&own[other], row);
                    own[k][row] = own[other][row] * if left > 0.0 { 0.999 } else { 0.001 };
                    own[other][row] -= own[k][row];
                }
            }
        }
        shares
    }
}
