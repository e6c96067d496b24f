//! Fits of each of a user's data sets.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::fitter::Fitter;
use super::{Recipe, Results};
use crate::error::Result;
use crate::expr::{BLOCK, prefetch};
use crate::math::simd::LANES;
use crate::model::{Column, Dataset, Observations};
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

    /// Points a plain data set at the rows of another, which saves building one.
    fn reuse<'s>(&'s self, set: &mut Result<Dataset<'s>>, index: usize) -> bool {
        let rows = self.offsets[index]..self.offsets[index + 1];
        let is_plain = !self.drop_missing && self.columns.iter().all(|(_, high)| high.is_none());
        let Some(data) = set
            .as_mut()
            .ok()
            .filter(|data| is_plain && data.layout.is_plain() && !data.is_empty() && !rows.is_empty())
        else {
            return false;
        };
        (data.size, data.groups[0].len) = (rows.len() as f64, rows.len());
        for (column, (values, _)) in data.groups[0].columns.iter_mut().zip(&self.columns) {
            *column = Cow::Borrowed(&values[rows.clone()]);
        }
        true
    }

    fn set(&self, index: usize) -> Result<Dataset<'_>> {
        let rows = || self.offsets[index]..self.offsets[index + 1];
        let columns = self.columns.iter().map(|(low, high)| match high {
            Some(high) => Column::Censored { low: &low[rows()], high: &high[rows()] },
            None => Column::Values(&low[rows()]),
        });
        let [counts, weights] =
            self.factors.each_ref().map(|values| values.as_ref().map(|values| &values[rows()]));
        Dataset::new(
            &self.recipe.model,
            &Observations { columns: columns.collect(), counts, weights, drop_missing: self.drop_missing },
        )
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
        let (size, mut results, mut sets) =
            (unit_size(self.nanos), Results::default(), Vec::with_capacity(LANES));
        results.figures.reserve(size * self.recipe.width());
        let end = (self.offsets.len() - 1).min((unit + 1) * size);
        for first in (unit * size..end).step_by(LANES) {
            sets.truncate(end - first);
            for (lane, index) in (first..end.min(first + LANES)).enumerate() {
                match sets.get_mut(lane) {
                    Some((set, _)) => {
                        if !self.reuse(set, index) {
                            *set = self.set(index)
                        }
                    }
                    None => sets.push((self.set(index), &[][..])),
                }
            }
            // The next sets arrive while these are fitted.
            let next = self.offsets[first + sets.len()];
            for (values, _) in &self.columns {
                let ahead =
                    &values[next..values.len().min(next + (next - self.offsets[first]).min(4 * BLOCK))];
                ahead.chunks(BLOCK).for_each(|block| prefetch(block.as_ptr()));
            }
            fitter.fit(&self.recipe.model, &sets, &mut results, control)?;
        }
        Ok(results)
    }
}
