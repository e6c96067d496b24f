//! Fits of each of a user's data sets.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fitter::Fitter;
use super::sets::Sets;
use super::{Recipe, Results};
use crate::error::Result;
use crate::expr::BLOCK;
use crate::math::simd::LANES;
use crate::model::{Column, Observations};
use crate::parallel::{Control, Job};

/// A column's values, or its lower and upper limits.
type OwnedColumn<'a> = (Cow<'a, [f64]>, Option<Cow<'a, [f64]>>);

#[derive(Serialize, Deserialize)]
pub struct Many<'a> {
    recipe: Recipe,
    columns: Vec<OwnedColumn<'a>>,
    /// The counts and the weights.
    factors: [Option<Cow<'a, [f64]>>; 2],
    drop_missing: bool,
    /// Where each data set begins, and where the last ends.
    offsets: Cow<'a, [usize]>,
    nanos: f64,
}

/// The fits in a unit of work: whole sets of eight, that take about a tenth of a millisecond.
pub(super) fn unit_size(nanos: f64) -> usize {
    LANES * (1e5 / nanos / LANES as f64).clamp(1.0, 16.0) as usize
}

impl<'a> Many<'a> {
    /// `offsets` must rise, and stay within the data.
    pub fn new(recipe: Recipe, data: &Observations<'a>, offsets: &'a [usize]) -> Result<Self> {
        let owned = |column: &Column<'a>| match *column {
            Column::Values(values) => Ok((values.into(), None)),
            Column::Censored { low, high } => Ok((low.into(), Some(high.into()))),
            Column::Histogram { .. } => crate::refuse!(
                Data,
                "fit_many takes rows, not a Histogram; pass the bins as Censored, with counts="
            ),
        };
        data.check_shape(&recipe.model)?;
        let nanos = recipe.nanos(data.len() / offsets.len().saturating_sub(1).max(1));
        let (columns, factors) = (
            data.columns.iter().map(owned).collect::<Result<_>>()?,
            [data.counts, data.weights].map(|x| x.map(Cow::from)),
        );
        Ok(Self { recipe, columns, factors, drop_missing: data.drop_missing, offsets: offsets.into(), nanos })
    }

    fn sets(&self, indices: Range<usize>) -> Sets<'_> {
        let rows = |lane: usize| {
            let index = (indices.start + lane).min(indices.end - 1);
            self.offsets[index]..self.offsets[index + 1]
        };
        let mut sets = Sets::new(&self.recipe.model, indices.len());
        for (low, high) in &self.columns {
            sets.columns.push(std::array::from_fn(|lane| match high {
                Some(high) => Column::Censored { low: &low[rows(lane)], high: &high[rows(lane)] },
                None => Column::Values(&low[rows(lane)]),
            }));
        }
        for (to, from) in sets.factors.iter_mut().zip(&self.factors) {
            *to = from.as_ref().map(|values| std::array::from_fn(|lane| &values[rows(lane)]));
        }
        sets.drop_missing = self.drop_missing;
        sets
    }
}

impl Job for Many<'_> {
    const NAME: &'static str = "many";
    type Output = Results;
    type Workspace = Fitter;

    fn units(&self) -> usize {
        (self.offsets.len() - 1).div_ceil(unit_size(self.nanos))
    }

    fn unit_nanos(&self) -> f64 {
        self.nanos * unit_size(self.nanos) as f64
    }

    fn workspace(&self) -> Fitter {
        Fitter::new(&self.recipe)
    }

    fn run(&self, fitter: &mut Fitter, unit: usize, control: &Control) -> Result<Results> {
        let (size, coordinates) = (unit_size(self.nanos), self.recipe.coordinates());
        let mut results = Results::with_capacity(size, self.recipe.width());
        let end = (self.offsets.len() - 1).min((unit + 1) * size);
        for first in (unit * size..end).step_by(LANES) {
            let sets = self.sets(first..end.min(first + LANES));
            // The next sets arrive while these are fitted.
            let next = self.offsets[first + sets.len];
            for (values, _) in &self.columns {
                let ahead =
                    &values[next..values.len().min(next + (next - self.offsets[first]).min(4 * BLOCK))];
                ahead.as_chunks().0.iter().for_each(|vector| crate::math::simd::prefetch(vector));
            }
            fitter.fit(&coordinates, &sets, &mut results, control)?;
        }
        Ok(results)
    }
}
