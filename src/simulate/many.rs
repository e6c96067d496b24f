//! Fits of each of a user's data sets.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fitter::Fitter;
use super::interleaved::MAX_ROWS;
use super::sets::Sets;
use super::{FitSpec, Results};
use crate::error::Result;
use crate::expr::BLOCK;
use crate::math::simd::LANES;
use crate::model::{Column, Observations};
use crate::parallel::{Control, Job};

/// The data sets that are fitted first, to give the rest their starts.
const PILOTS: usize = 5;

/// A column's values, or its lower and upper limits.
type OwnedColumn<'a> = (Cow<'a, [f64]>, Option<Cow<'a, [f64]>>);

#[derive(Serialize, Deserialize)]
pub struct Many<'a> {
    fit_spec: FitSpec,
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
    pub fn new(
        fit_spec: FitSpec,
        data: &Observations<'a>,
        offsets: &'a [usize],
        control: &Control,
    ) -> Result<Self> {
        let owned = |column: &Column<'a>| match *column {
            Column::Values(values) => Ok((values.into(), None)),
            Column::Censored { low, high } => Ok((low.into(), Some(high.into()))),
            Column::Histogram { .. } => crate::refuse!(
                Data,
                "fit_many takes rows, not a Histogram; pass the bins as Censored, with counts="
            ),
        };
        data.check_shape(&fit_spec.model)?;
        let (columns, factors) = (
            data.columns.iter().map(owned).collect::<Result<_>>()?,
            [data.counts, data.weights].map(|x| x.map(Cow::from)),
        );
        let (count, drop_missing) = (offsets.len().saturating_sub(1), data.drop_missing);
        let mut this = Self { fit_spec, columns, factors, drop_missing, offsets: offsets.into(), nanos: 0.0 };
        let rows = data.len() / count.max(1);
        if count >= 4 * PILOTS && rows <= MAX_ROWS {
            this.fit_spec.guesses = this.guess(control)?;
        }
        this.nanos = this.fit_spec.nanos(rows);
        Ok(this)
    }

    /// The median estimates, in the first few sets, of the parameters whose starts would need a search.
    fn guess(&self, control: &Control) -> Result<Vec<(usize, f64)>> {
        let (fit_spec, wanted, mut pilots) = (&self.fit_spec, self.fit_spec.guessable(), Results::default());
        if !wanted.is_empty() {
            Fitter::new(fit_spec).fit(
                &fit_spec.coordinates(),
                &self.sets(0..PILOTS),
                &mut pilots,
                control,
            )?;
        }
        let median = |i: usize| {
            let estimates = pilots.figures.chunks(fit_spec.width()).map(|figures| figures[1 + i]);
            let mut usable: Vec<f64> =
                estimates.filter(|&x| fit_spec.model.parameters[i].transform.can_start(x)).collect();
            usable.sort_by(f64::total_cmp);
            Some((i, *usable.get(usable.len() / 2)?))
        };
        Ok(wanted.into_iter().filter_map(median).collect())
    }

    fn sets(&self, indices: Range<usize>) -> Sets<'_> {
        let rows = |lane: usize| {
            let index = (indices.start + lane).min(indices.end - 1);
            self.offsets[index]..self.offsets[index + 1]
        };
        let mut sets = Sets::new(&self.fit_spec.model, indices.len());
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
        Fitter::new(&self.fit_spec)
    }

    fn run(&self, fitter: &mut Fitter, unit: usize, control: &Control) -> Result<Results> {
        let (size, coordinates) = (unit_size(self.nanos), self.fit_spec.coordinates());
        let mut results = Results::with_capacity(size, self.fit_spec.width());
        let end = (self.offsets.len() - 1).min((unit + 1) * size);
        for first in (unit * size..end).step_by(LANES) {
            let sets = self.sets(first..end.min(first + LANES));
            // The next sets arrive while these are fitted. A burst of requests is partly dropped, so each is made twice.
            let next = self.offsets[first + sets.len];
            for (values, _) in &self.columns {
                let ahead =
                    &values[next..values.len().min(next + (2 * (next - self.offsets[first])).min(8 * BLOCK))];
                ahead.as_chunks().0.iter().for_each(|vector| crate::math::simd::prefetch(vector));
            }
            fitter.fit(&coordinates, &sets, &mut results, control)?;
        }
        Ok(results)
    }

    fn part(&self, units: Range<usize>) -> Option<Self> {
        let (size, count) = (unit_size(self.nanos), self.offsets.len() - 1);
        let offsets = &self.offsets[units.start * size..=count.min(units.end * size)];
        let rows = offsets[0]..offsets[offsets.len() - 1];
        let cut = |values: &Cow<[f64]>| Cow::Owned(values[rows.clone()].to_vec());
        Some(Self {
            fit_spec: self.fit_spec.clone(),
            columns: self.columns.iter().map(|(low, high)| (cut(low), high.as_ref().map(cut))).collect(),
            factors: self.factors.each_ref().map(|values| values.as_ref().map(cut)),
            offsets: offsets.iter().map(|offset| offset - rows.start).collect(),
            ..*self
        })
    }
}
