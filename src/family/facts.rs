//! What a family tells a fit about the shape of its likelihood. Arguments are named by their places.

use super::{Argument, Domain, Family};

/// How an end of the support depends on the arguments that a fit may move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Fixed,
    /// It is this argument, and the density jumps there. The maximum rests on the outermost value.
    Jump(usize),
    /// The arguments move it, and the likelihood may be unbounded where it meets a value. The estimate is then
    /// a maximum that keeps it clear of all the values, if there is one. Starts must keep it clear too.
    Moving,
}

/// Tails that fall as a power on both sides, so that the likelihood may peak at any cluster of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeavyTails {
    pub location: usize,
    pub scale: usize,
    /// The argument that sets the power, if one does.
    pub power: Option<usize>,
}

/// An estimate that is one of the sample's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderStatistic {
    Least,
    Median,
    Greatest,
}

/// The sample behind a family's order statistics.
#[derive(Clone, Copy)]
pub struct Ranked {
    pub rows: f64,
    /// The number of rows that their weights are worth.
    pub effective_rows: f64,
    /// How many of the arguments are estimated so.
    pub estimated: usize,
}

/// A column's values, for a family that may want a closer look at them.
#[derive(Clone, Copy)]
pub struct Glimpse<'a> {
    pub rows: usize,
    /// Gives one value in so many.
    pub every: &'a dyn Fn(usize) -> Vec<f64>,
}

impl Glimpse<'_> {
    /// About 50 evenly spaced values, or all if there are fewer than 100, in order.
    pub fn sorted(self) -> Vec<f64> {
        // Whole numbers in the floats' order sort faster than they do. The change is its own inverse.
        let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
        let values = (self.every)((self.rows / 48) | 1);
        let mut keys: Vec<i64> = values.into_iter().map(|x| flip(x.to_bits() as i64)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|key| f64::from_bits(flip(key) as u64)).collect()
    }
}

impl dyn Family {
    /// For each end of the support, the argument that it is, if the density jumps there.
    pub fn jumps(&self) -> [Option<usize>; 2] {
        self.ends().map(|end| if let End::Jump(k) = end { Some(k) } else { None })
    }

    pub fn has_jumps(&self) -> bool {
        self.jumps() != [None, None]
    }

    pub fn has_moving_end(&self) -> bool {
        self.ends().contains(&End::Moving)
    }

    /// Whether its likelihood has derivatives in every argument, at every row.
    pub fn is_smooth(&self) -> bool {
        !self.has_jumps() && self.corner().is_none()
    }

    /// Its location and its scale: a real argument, and a positive one that follows it.
    pub fn location_scale(&self) -> Option<[usize; 2]> {
        let is_pair =
            |pair: &[Argument]| (pair[0].domain, pair[1].domain) == (Domain::Real, Domain::Positive);
        self.arguments().windows(2).position(is_pair).map(|k| [k, k + 1])
    }
}
