//! Up to eight data sets for one model.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::data::{Column, Dataset, Observations};
use crate::error::Result;
use crate::fit::{Problem, Request};
use crate::math::simd::LANES;
use crate::model::{Constraint, Independent, Model};
use crate::parallel::Control;

/// Each array has an entry for each lane, and those beyond `len` repeat the last set's.
pub(super) struct Sets<'a> {
    pub model: &'a Model,
    pub len: usize,
    pub columns: SmallVec<[[Column<'a>; LANES]; 1]>,
    /// The counts and the weights.
    pub factors: [Option<[&'a [f64]; LANES]>; 2],
    pub drop_missing: bool,
    /// The moves of the constraints.
    pub moves: [&'a [f64]; LANES],
    /// Made only when asked for, since that costs as much as a small fit.
    sorted: OnceCell<Vec<OnceCell<Result<Dataset<'a>>>>>,
    remeasured: OnceCell<Vec<Result<Model>>>,
}

impl<'a> Sets<'a> {
    /// With no columns yet.
    #[inline]
    pub fn new(model: &'a Model, len: usize) -> Self {
        let (columns, sorted, remeasured) = Default::default();
        Self {
            model,
            len,
            columns,
            factors: [None; 2],
            drop_missing: false,
            moves: [&[]; LANES],
            sorted,
            remeasured,
        }
    }

    /// The same sets, in the columns of one part of the model.
    pub fn of_part<'b>(&self, part: &'b Independent) -> Sets<'b>
    where
        'a: 'b,
    {
        let mut sets = Sets::new(&part.model, self.len);
        sets.columns.extend(part.columns.iter().map(|&c| self.columns[c]));
        sets.factors = self.factors;
        sets
    }

    /// The same sets, in the columns and the rows of part `k` of a simultaneous model.
    pub fn of_channel<'b>(&self, k: usize, part: &'b Independent) -> Sets<'b>
    where
        'a: 'b,
    {
        let mut sets = self.of_part(part);
        if self.factors.iter().any(Option::is_some) {
            let own: [_; LANES] =
                std::array::from_fn(|lane| self.given(lane).split(&self.model.channels).swap_remove(k));
            let each = |factor: fn(&Observations<'a>) -> Option<&'a [f64]>| {
                factor(&own[0]).map(|_| own.each_ref().map(|own| factor(own).unwrap_or_default()))
            };
            sets.factors = [each(|own| own.counts), each(|own| own.weights)];
        }
        sets
    }

    pub fn is_weighted(&self) -> bool {
        self.factors.iter().any(Option::is_some)
            || self.columns.iter().any(|column| column[0].limits().is_none())
    }

    /// Whether the columns can be used as they are.
    pub fn is_plain(&self) -> bool {
        let is_complete = |column: &Column| matches!(column, Column::Values(x) if !(self.drop_missing && x.iter().any(|x| x.is_nan())));
        !self.is_weighted() && !self.model.is_simultaneous() && self.columns.iter().flatten().all(is_complete)
    }

    /// A column of plain sets.
    #[inline]
    pub fn values(&self, c: usize, lane: usize) -> &'a [f64] {
        self.columns[c][lane].limits().map_or(&[], |[values, _]| values)
    }

    /// The single fit of a lane.
    pub fn problem<'p>(
        &'p self,
        lane: usize,
        request: &'p Request,
        control: &'p Control,
    ) -> Result<Problem<'p>> {
        // A reading that bounds its parameter needs a model of its own.
        if self.model.constraints.iter().any(Constraint::has_ends) {
            let own =
                self.remeasured.get_or_init(|| self.moves.map(|moves| self.model.remeasured(moves)).into());
            return Ok(Problem::new(
                own[lane].as_ref().map_err(Clone::clone)?,
                self.sorted(lane)?,
                request,
                control,
            ));
        }
        let problem = Problem::new(self.model, self.sorted(lane)?, request, control);
        Ok(Problem { setting: [&[0.0], self.moves[lane]].concat(), ..problem })
    }

    fn given(&self, lane: usize) -> Observations<'a> {
        let columns = self.columns.iter().map(|column| column[lane]).collect();
        let [counts, weights] = self.factors.each_ref().map(|all| all.as_ref().map(|all| all[lane]));
        Observations { columns, counts, weights, drop_missing: self.drop_missing }
    }

    pub fn sorted(&self, lane: usize) -> Result<&Dataset<'a>> {
        let sort = || Dataset::new(self.model, &self.given(lane));
        self.sorted.get_or_init(|| vec![OnceCell::new(); LANES])[lane]
            .get_or_init(sort)
            .as_ref()
            .map_err(Clone::clone)
    }
}
