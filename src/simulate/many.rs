//! Fits of each of a user's data sets.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fitter::Fitter;
use super::interleaved::MAX_ROWS;
use super::sets::Sets;
use super::{FitSpec, Results};
use crate::data::{Column, Observations};
use crate::error::Result;
use crate::expr::BLOCK;
use crate::math::simd::LANES;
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
    /// Where each data set begins, and where the last ends: among the counts and weights, and then in each
    /// part of a simultaneous model.
    offsets: Vec<Cow<'a, [usize]>>,
    /// Which of those go with each column.
    lists: Vec<usize>,
    nanos: f64,
}

/// The fits in a unit of work: whole sets of eight, that take about a tenth of a millisecond.
pub(super) fn unit_size(nanos: f64) -> usize {
    LANES * (1e5 / nanos / LANES as f64).clamp(1.0, 16.0) as usize
}

impl<'a> Many<'a> {
    /// `offsets` must rise, and stay within the data. A simultaneous model has a list for each part, end to end,
    /// and its counts and weights run through the parts within each data set.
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
        let (mut lists, mut offsets) = (vec![0; data.columns.len()], vec![Cow::from(offsets)]);
        if let channels @ [_, _, ..] = &fit_spec.model.channels[..] {
            let all = offsets.remove(0);
            let len = all.len() / channels.len();
            let totals = (0..len).map(|k| all[k..].iter().step_by(len).sum()).collect();
            offsets = [totals].into_iter().chain(all.chunks(len).map(|own| own.to_vec().into())).collect();
            (1..).zip(channels).for_each(|(k, own)| own.columns.iter().for_each(|&c| lists[c] = k));
        }
        let (count, drop_missing) = (offsets[0].len().saturating_sub(1), data.drop_missing);
        let rows = offsets[0].last().unwrap_or(&0) / count.max(1);
        let mut this = Self { fit_spec, columns, factors, drop_missing, offsets, lists, nanos: 0.0 };
        if count >= 4 * PILOTS && rows <= MAX_ROWS {
            this.fit_spec.guesses = this.guess(control)?;
        }
        this.nanos = this.fit_spec.nanos(rows);
        Ok(this)
    }

    /// The data sets.
    pub fn count(&self) -> usize {
        self.offsets[0].len() - 1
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
        let rows = |list: usize, lane: usize| {
            let index = (indices.start + lane).min(indices.end - 1);
            self.offsets[list][index]..self.offsets[list][index + 1]
        };
        let mut sets = Sets::new(&self.fit_spec.model, indices.len());
        for ((low, high), &list) in self.columns.iter().zip(&self.lists) {
            sets.columns.push(std::array::from_fn(|lane| match high {
                Some(high) => Column::Censored { low: &low[rows(list, lane)], high: &high[rows(list, lane)] },
                None => Column::Values(&low[rows(list, lane)]),
            }));
        }
        for (to, from) in sets.factors.iter_mut().zip(&self.factors) {
            *to = from.as_ref().map(|values| std::array::from_fn(|lane| &values[rows(0, lane)]));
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
        self.count().div_ceil(unit_size(self.nanos))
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
        let end = (self.count()).min((unit + 1) * size);
        for first in (unit * size..end).step_by(LANES) {
            let sets = self.sets(first..end.min(first + LANES));
            // The next sets arrive while these are fitted. A burst of requests is partly dropped, so each is made twice.
            for ((values, _), &list) in self.columns.iter().zip(&self.lists) {
                let [start, next] = [first, first + sets.len].map(|k| self.offsets[list][k]);
                let ahead = &values[next..values.len().min(next + (2 * (next - start)).min(8 * BLOCK))];
                ahead.as_chunks().0.iter().for_each(|vector| crate::math::simd::prefetch(vector));
            }
            fitter.fit(&coordinates, &sets, &mut results, control)?;
        }
        Ok(results)
    }

    fn part(&self, units: Range<usize>) -> Option<Self> {
        let (size, count) = (unit_size(self.nanos), self.count());
        let offsets = |list: usize| &self.offsets[list][units.start * size..=count.min(units.end * size)];
        let cut = |values: &[f64], list| {
            Cow::Owned(values[offsets(list)[0]..offsets(list)[offsets(list).len() - 1]].to_vec())
        };
        let columns = self.columns.iter().zip(&self.lists);
        let from_zero = |own: &[usize]| own.iter().map(|offset| offset - own[0]).collect();
        Some(Self {
            fit_spec: self.fit_spec.clone(),
            columns: columns
                .map(|((low, high), &list)| (cut(low, list), high.as_ref().map(|x| cut(x, list))))
                .collect(),
            factors: self.factors.each_ref().map(|values| values.as_ref().map(|x| cut(x, 0))),
            offsets: (0..self.offsets.len()).map(offsets).map(from_zero).collect(),
            lists: self.lists.clone(),
            ..*self
        })
    }
}
