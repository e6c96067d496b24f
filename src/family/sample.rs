//! A column of data, as a family's formulas see it.

use std::cell::OnceCell;

use crate::expr::{Expr, Tier};

pub struct Sample<'g> {
    pub x: Expr<'g>,
    table: usize,
    weights: Option<Expr<'g>>,
    quartiles: OnceCell<[Expr<'g>; 3]>,
}

impl<'g> Sample<'g> {
    pub fn new(x: Expr<'g>, table: usize, weights: Option<Expr<'g>>) -> Self {
        Self { x, table, weights, quartiles: OnceCell::new() }
    }

    /// The same rows with other values. It has no quartiles.
    pub fn of(&self, x: Expr<'g>) -> Self {
        Self::new(x, self.table, self.weights)
    }

    /// The rows in which `condition` holds. The others must have harmless values, since they only get no weight.
    pub fn among(&self, condition: Expr<'g>) -> Self {
        Self::new(self.x, self.table, Some(self.weights.map_or(condition, |weights| weights * condition)))
    }

    /// The least and the greatest `x` that has any weight.
    pub fn extremes(&self) -> [Expr<'g>; 2] {
        let or = |far: f64| self.weights.map_or(self.x, |weights| weights.select(self.x, far));
        [or(f64::INFINITY).least(), or(f64::NEG_INFINITY).greatest()]
    }

    /// The weighted sum over the rows. A sum of what depends on the data alone is taken once a fit,
    /// and may be used in further sums.
    pub fn sum(&self, of: Expr<'g>) -> Expr<'g> {
        of.sum(self.table, self.weights)
    }

    /// The total weight.
    pub fn size(&self) -> Expr<'g> {
        self.sum(self.x.number(1.0))
    }

    pub fn mean(&self, of: Expr<'g>) -> Expr<'g> {
        if of.varies() { self.sum(of) / self.size() } else { of }
    }

    /// For each row, the mean of `x` over all the others.
    pub fn mean_of_others(&self) -> Expr<'g> {
        (self.sum(self.x) - self.x) / (self.size() - 1.0)
    }

    /// For each row, the mean of `of` over all the others, given its `mean` over all; NaN where the row
    /// holds so much of the total that the rest is lost in a fit's tolerance.
    pub fn mean_without_row(&self, of: Expr<'g>, mean: Expr<'g>) -> Expr<'g> {
        let total = mean * self.size();
        let rest = total - of;
        (total * 1e-7).lt(rest).select(rest / (self.size() - 1.0), f64::NAN)
    }

    /// The values of `x` that are nearest to `point` without being it: the one below and the one above.
    pub fn neighbours(&self, point: Expr<'g>) -> [Expr<'g>; 2] {
        let x = self.x;
        [x.lt(point).select(x, f64::NEG_INFINITY).greatest(), point.lt(x).select(x, f64::INFINITY).least()]
    }

    /// The mean square of `of` about its mean.
    pub fn variance(&self, of: Expr<'g>) -> Expr<'g> {
        self.mean((of - self.mean(of)).square())
    }

    /// The three quartiles of `x`, for start values only. They come from a subsample, so they are
    /// rough, and ties may make them equal.
    pub fn quartiles(&self) -> [Expr<'g>; 3] {
        *self.quartiles.get_or_init(|| {
            let inputs = self.x.graph.inputs(Tier::Data, 3);
            [inputs[0], inputs[1], inputs[2]]
        })
    }

    /// Whether [`Sample::quartiles`] has added its three inputs to the graph.
    pub fn needs_quartiles(&self) -> bool {
        self.quartiles.get().is_some()
    }
}
