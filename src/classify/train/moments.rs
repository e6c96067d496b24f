//! The classes' means and covariances under one set of transforms, by Friedman's (1989) regularised
//! discriminant analysis: each covariance is drawn toward the pooled one, and its correlations toward 0.

use super::gaps;
use super::table::{Measurement, Rows};
use crate::error::Result;
use crate::math::linalg::{Matrix, dot};
use crate::model::Asinh;
use crate::parallel::Control;

/// However little is pooled, the pooled covariance counts as so many rows of each class.
const PRIOR_ROWS: f64 = 5.0;
/// The rows whose products are summed at once, so that all their columns stay in the cache.
const STRIP: usize = 512;

/// How a class's covariance is estimated. Each is from 0 to 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Smoothing {
    pub pooling: f64,
    pub shrinkage: f64,
}

/// One class's transformed rows.
pub(super) struct Centred {
    pub len: usize,
    pub mean: Vec<f64>,
    /// Each column less its mean, with any gaps filled.
    pub residuals: Vec<Vec<f64>>,
    /// The sums of their products.
    pub scatter: Matrix,
}

pub(super) struct Moments {
    pub transforms: Vec<Option<Asinh>>,
    pub classes: Vec<Centred>,
    /// The weight of each class's scatter in the pooled covariance, and that covariance.
    weights: Vec<f64>,
    pooled: Matrix,
    /// What each column's scatter gains from half a row that is one step off. It keeps a reading that never
    /// varied in a class from overruling all the others.
    floors: Vec<f64>,
}

impl Centred {
    /// Moves the mean to that of the residuals, and finds their scatter.
    pub fn recentre(&mut self, control: &Control) -> Result<()> {
        for (mean, column) in self.mean.iter_mut().zip(&mut self.residuals) {
            let shift = column.iter().sum::<f64>() / self.len as f64;
            column.iter_mut().for_each(|x| *x -= shift);
            *mean += shift;
        }
        let mut scatter = Matrix::zeros(self.mean.len());
        for first in (0..self.len).step_by(STRIP) {
            control.check()?;
            let rows = first..self.len.min(first + STRIP);
            for (i, column) in self.residuals.iter().enumerate() {
                for (sum, other) in scatter[i].iter_mut().zip(&self.residuals[..=i]) {
                    *sum += dot(&column[rows.clone()], &other[rows.clone()]);
                }
            }
        }
        self.scatter = scatter.mirrored();
        Ok(())
    }

    fn freedom(&self) -> f64 {
        self.len as f64 - 1.0
    }
}

/// The mean of the values that are no gaps, if there are any.
fn known_mean<'a>(values: impl Iterator<Item = &'a f64>) -> Option<f64> {
    let (sum, count) =
        values.filter(|x| !x.is_nan()).fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl Moments {
    pub fn new(
        columns: &[Measurement],
        rows: &[Rows],
        transforms: Vec<Option<Asinh>>,
        control: &Control,
    ) -> Result<Self> {
        let apply = |c: usize, values: &[f64]| {
            transforms[c].map_or_else(|| values.to_vec(), |own| own.apply_all(values))
        };
        let centred = |class: &Rows| {
            let (mut mean, mut residuals) = (Vec::new(), Vec::new());
            for (c, values) in class.numbers.iter().enumerate() {
                let mut values = apply(c, values);
                // A class with no reading of a column is taken to be like the others in it.
                let centre = known_mean(values.iter()).unwrap_or_else(|| {
                    let all = known_mean(rows.iter().flat_map(|other| &other.numbers[c]));
                    apply(c, &[all.unwrap_or(columns[c].range[0])])[0]
                });
                values.iter_mut().for_each(|x| *x = if x.is_nan() { 0.0 } else { *x - centre });
                mean.push(centre);
                residuals.push(values);
            }
            let mut centred = Centred { len: class.len, mean, residuals, scatter: Matrix::default() };
            centred.recentre(control).map(|()| centred)
        };
        let classes = rows.iter().map(centred).collect::<Result<Vec<_>>>()?;
        let floor = |(c, Measurement { range, resolution, .. }): (usize, &Measurement)| {
            let ends = apply(c, range);
            0.5 * (resolution / (range[1] - range[0]) * (ends[1] - ends[0])).powi(2)
        };
        let floors = columns.iter().enumerate().map(floor).collect();
        // By rows the commonest class would decide it all, and by classes a handful of rows would.
        let total = classes.iter().map(|class| class.freedom().sqrt()).sum::<f64>();
        let weight =
            |class: &Centred| if class.len > 1 { (total * class.freedom().sqrt()).recip() } else { 0.0 };
        let weights = classes.iter().map(weight).collect();
        let mut this = Self { transforms, classes, weights, pooled: Matrix::default(), floors };
        this.pool();
        gaps::fill(&mut this, rows, control)?;
        Ok(this)
    }

    /// Brings the pooled covariance up to date.
    pub fn pool(&mut self) {
        self.pooled = Matrix::zeros(self.floors.len());
        for (class, &weight) in self.classes.iter().zip(&self.weights) {
            crate::math::dense::add_scaled(&mut self.pooled.values, weight, &class.scatter.values);
        }
    }

    /// How much of one class's covariance is the pooled one, and the further weight of its own scatter.
    fn blend(&self, side: usize, pooling: f64) -> (f64, f64) {
        let freedom = self.classes[side].freedom();
        let pooling = pooling.max(PRIOR_ROWS / (PRIOR_ROWS + freedom));
        (pooling, (1.0 - pooling) / freedom.max(1.0))
    }

    /// The weight of the scatter of class `of` in the covariance of the class on this `side`.
    pub fn weight(&self, of: usize, side: usize, pooling: f64) -> f64 {
        let (pooling, own) = self.blend(side, pooling);
        pooling * self.weights[of] + if of == side { own } else { 0.0 }
    }

    pub fn covariance(&self, side: usize, Smoothing { pooling, shrinkage }: Smoothing) -> Matrix {
        let squares = self
            .classes
            .iter()
            .enumerate()
            .map(|(k, own)| self.weight(k, side, pooling).powi(2) * own.freedom());
        // One over the rows that it effectively rests on.
        let per_row = Some(squares.sum::<f64>()).filter(|&sum| sum > 0.0).unwrap_or(1.0);
        let ((pooling, own), scatter) = (self.blend(side, pooling), &self.classes[side].scatter);
        Matrix::from_fn(scatter.size, |i, j| {
            let entry = pooling * self.pooled[(i, j)] + own * scatter[(i, j)];
            if i == j { entry + per_row * self.floors[i] } else { (1.0 - shrinkage) * entry }
        })
    }
}
