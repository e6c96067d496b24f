//! How simulated data sets are made: from what truth, how large, and how observed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::censoring::{CensoringScheme, Side};
use super::counted::Counted;
use super::draw::{Toy, splits};
use crate::data::{Censoring, Column, Dataset, Observations};
use crate::error::{Result, show};
use crate::model::Model;
use crate::parallel::Control;
use crate::refuse;

/// The most values in one simulated data set.
const MAX_VALUES: f64 = 1e8;
/// From this many rows on, a toy is a frequency table where it can be, even if the data were not.
const MANY_ROWS: f64 = 1e5;

/// How a modelled column is observed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Limits {
    pub(crate) censoring: CensoringScheme,
    /// A histogram's edges, the [`splits`] of its bins, and its total count. Under an extended mixture, that
    /// is the share of its rows that the bins hold.
    pub(crate) bins: Option<(Vec<f64>, Vec<Vec<f64>>, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ToySpec {
    pub truth: Arc<Model>,
    pub values: Vec<f64>,
    /// The rows, or their mean if the truth is extended.
    pub rows: f64,
    pub given: Vec<(String, Vec<f64>)>,
    pub limits: Vec<Limits>,
    /// Set if the toys are frequency tables.
    pub(crate) counted: Option<Counted>,
    /// The designs of the parts of a simultaneous truth, which do the drawing; otherwise none.
    pub(crate) parts: Vec<ToySpec>,
}

/// The place of a column among those of a toy, or among the covariates.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Origin {
    Drawn(usize),
    Given(usize),
}

impl ToySpec {
    /// `rows` may be absent for an extended truth, or where `given` or the limits tell it.
    pub fn new(
        truth: Arc<Model>,
        values: Vec<f64>,
        rows: Option<f64>,
        given: Vec<(String, Vec<f64>)>,
        limits: Vec<Limits>,
    ) -> Result<Self> {
        Self::checked(truth, values, rows, given, limits)?.sized(None)
    }

    fn checked(
        truth: Arc<Model>,
        values: Vec<f64>,
        rows: Option<f64>,
        given: Vec<(String, Vec<f64>)>,
        limits: Vec<Limits>,
    ) -> Result<Self> {
        let values = truth.usable(&values);
        let lengths = given.iter().map(|(name, x)| (format!("given column '{name}'"), x.len()));
        let censored = limits
            .iter()
            .flat_map(|own| own.censoring.sides())
            .map(|side| &side.limits)
            .filter(|x| x.len() > 1);
        let lengths: Vec<_> = lengths.chain(censored.map(|x| ("censor".into(), x.len()))).collect();
        let rows = match (truth.expected_rows(&values), rows.or(lengths.first().map(|(_, len)| *len as f64)))
        {
            (Some(_), _) if !lengths.is_empty() => refuse!(
                Model,
                "an extended mixture has a random number of rows, so it cannot go with {}",
                lengths[0].0
            ),
            (Some(mean), Some(n)) if (n - mean).abs() > 1.0 => {
                refuse!(
                    Argument,
                    "n is {n}, but an extended mixture draws its own number of rows, {} on average; pass n=None",
                    show(mean)
                )
            }
            (Some(rows), _) | (None, Some(rows)) => rows,
            (None, None) => refuse!(Argument, "n is None; give the number of rows in each data set"),
        };
        if let Some((what, len)) = lengths.iter().find(|(_, len)| *len as f64 != rows) {
            refuse!(Data, "{what} has {len} rows and n is {rows}; they must be equal");
        }
        if limits.iter().flat_map(|limits| &limits.censoring.right.limits).any(|limit| limit.is_nan()) {
            refuse!(Data, "censor has a missing value; use inf for a row with no limit");
        }
        truth.check_constraints()?;
        Ok(Self { truth, values, rows, given, limits, counted: None, parts: Vec::new() })
    }

    /// Lets each row stand for its count, if there are `counts`: in a table if that pays, or else repeated.
    fn sized(mut self, counts: Option<Vec<f64>>) -> Result<Self> {
        if let Some(counts) = counts.as_ref().filter(|_| self.truth.extended().is_none()) {
            self.rows = counts.iter().sum();
        }
        let are_alike = self.given.is_empty()
            && self.limits.iter().flat_map(|own| own.censoring.sides()).all(|side| side.limits.len() <= 1);
        let units = match are_alike {
            true => (counts.is_some() || self.rows >= MANY_ROWS).then(|| vec![self.rows]),
            false => counts,
        };
        if let Some(units) = &units
            && self.count(units)?
        {
            return Ok(self);
        }
        if self.has_rows() && !(self.rows * self.truth.modelled as f64 <= MAX_VALUES) {
            refuse!(
                Argument,
                "each simulated data set would have {} rows; the limit is {MAX_VALUES:e} values",
                show(self.rows)
            );
        }
        if let Some(units) = &units {
            self.repeat_rows(units);
        }
        Ok(self)
    }

    /// Repeats each row's covariates and limits so many `times`.
    pub(crate) fn repeat_rows(&mut self, times: &[f64]) {
        let repeated = |values: &[f64]| {
            values.iter().zip(times).flat_map(|(&x, &times)| std::iter::repeat_n(x, times as usize)).collect()
        };
        self.given.iter_mut().for_each(|(_, values)| *values = repeated(values));
        for Limits { censoring, .. } in &mut self.limits {
            censoring.left.regroup(repeated);
            censoring.right.regroup(repeated);
        }
    }

    /// Data sets like a fit's own. `others` are further fits of the same rows, whose covariates are
    /// needed too; `censor` gives right-censoring limits in place of the data's.
    pub fn like(
        fits: &[(&Arc<Model>, &Observations)],
        values: &[f64],
        censor: Vec<Vec<f64>>,
        control: &Control,
    ) -> Result<Self> {
        let (truth, data) = fits[0];
        if data.weights.is_some() {
            refuse!(
                Model,
                "a fit with event weights cannot be simulated, since the model says nothing of the weights"
            );
        }
        if truth.is_simultaneous() {
            return Self::like_channels(fits, values, &censor, control);
        }
        let sorted = Dataset::new(truth, data)?;
        let mut kept: Vec<usize> =
            sorted.groups.iter().flat_map(|group| (0..group.len).map(|row| group.row_number(row))).collect();
        kept.sort_unstable();
        let in_kept = |values: &[f64]| -> Result<Vec<f64>> {
            if values.len() != data.len() {
                refuse!(Data, "{} values cannot go with the data's {} rows", values.len(), data.len());
            }
            Ok(kept.iter().map(|&row| values[row]).collect())
        };
        let mut given = Vec::<(String, Vec<f64>)>::new();
        for (model, data) in fits {
            for (name, column) in model.columns.iter().zip(&data.columns).skip(model.modelled) {
                if let Some([values, _]) =
                    column.limits().filter(|_| given.iter().all(|(known, _)| known != name))
                {
                    given.push((name.clone(), in_kept(values)?));
                }
            }
        }
        let mut limits = Vec::new();
        for (c, censor) in censor.into_iter().enumerate() {
            let mut own = match data.columns[c] {
                Column::Histogram { counts, edges } => {
                    Limits::of_histogram(truth, &truth.usable(values), data, c, (counts, edges), control)?
                }
                _ => Limits { censoring: CensoringScheme::of(truth, &sorted, c)?, bins: None },
            };
            if !censor.is_empty() {
                own.censoring.right = Side::at(if censor.len() == 1 { censor } else { in_kept(&censor)? });
            }
            limits.push(own);
        }
        let rows = if data.is_empty() { sorted.size } else { kept_rows(data, &sorted) };
        let counts = data.counts.map(in_kept).transpose()?;
        Self::checked(
            truth.clone(),
            values.into(),
            truth.extended().is_none().then_some(rows),
            given,
            limits,
        )?
        .sized(counts)
    }

    /// `model` as it is fitted to these data sets: with their outside measurements, and their bins' range.
    pub fn adapt(&self, model: Arc<Model>) -> Result<Arc<Model>> {
        let model = if model.has_levels() {
            model.learning(|name| self.truth.levels_of(name))?.into()
        } else {
            model
        };
        let model = match self.truth.constraints.is_empty() {
            true => model,
            false => model.constrained_like(&self.truth, &self.values)?.into(),
        };
        let blank = Toy { columns: vec![Default::default(); self.truth.modelled], ..Toy::default() };
        Ok(self.observe(&blank, &model)?.model_for(&model)?.map_or(model, Arc::new))
    }

    /// Whether its toys are frequency tables, at least in part.
    pub(crate) fn has_counts(&self) -> bool {
        self.counted.is_some() || self.parts.iter().any(Self::has_counts)
    }

    pub(crate) fn covariate(&self, name: &str) -> Result<usize> {
        match self.given.iter().position(|(known, _)| known == name) {
            Some(at) => Ok(at),
            None => refuse!(Model, "column '{name}' is not drawn by the truth; pass its values in given="),
        }
    }

    /// Where each of `model`'s columns comes from.
    pub(crate) fn origins(&self, model: &Model) -> Result<Vec<Origin>> {
        // Counts run through the parts in turn.
        if !self.truth.channels_in(model)?.is_sorted() && self.has_counts() {
            refuse!(
                Model,
                "the toys are frequency tables, so both models must list their parts in one order"
            );
        }
        let drawn = &self.truth.columns[..self.truth.modelled];
        let origin = |(c, name): (usize, &String)| {
            let is_only = c == 0 && drawn.len() == 1 && (name.is_empty() || drawn[0].is_empty());
            match drawn.iter().position(|own| own == name).or(is_only.then_some(0)) {
                Some(at) => Ok(Origin::Drawn(at)),
                None if c < model.modelled => {
                    refuse!(Model, "the model to fit needs {}, which the truth does not draw", model.label(c))
                }
                None => self.covariate(name).map(Origin::Given),
            }
        };
        model.columns.iter().enumerate().map(origin).collect()
    }

    #[inline]
    pub(crate) fn column<'a>(&'a self, toy: &'a Toy, origin: Origin) -> Column<'a> {
        let (limits, [low, high]) = match origin {
            Origin::Given(at) => return Column::Values(toy.given.get(at).unwrap_or(&self.given[at].1)),
            Origin::Drawn(at) => (&self.limits[at], &toy.columns[at]),
        };
        match &limits.bins {
            Some((edges, ..)) => Column::Histogram { counts: low, edges },
            None if limits.censoring.is_none() => Column::Values(low),
            None => Column::Censored { low, high },
        }
    }

    /// A toy as the data of `model`.
    pub fn observe<'a>(&'a self, toy: &'a Toy, model: &Model) -> Result<Observations<'a>> {
        let columns = self.origins(model)?.into_iter().map(|origin| self.column(toy, origin)).collect();
        Ok(Observations {
            columns,
            counts: self.has_counts().then_some(&toy.counts),
            ..Observations::default()
        })
    }
}

/// The rows that count, as apart from those in histograms.
fn kept_rows(data: &Observations, sorted: &Dataset) -> f64 {
    let c = data.columns.iter().position(|column| column.limits().is_some()).unwrap_or(0);
    let own = sorted
        .groups
        .iter()
        .zip(&sorted.layout.groups)
        .filter(|(_, kinds)| kinds.get(c) != Some(&Censoring::Absent));
    own.map(|(group, _)| group.len as f64).sum()
}

impl Limits {
    pub fn right(limits: Vec<f64>) -> Self {
        Self { censoring: CensoringScheme { left: Side::default(), right: Side::at(limits) }, bins: None }
    }

    fn of_histogram(
        model: &Model,
        values: &[f64],
        data: &Observations,
        c: usize,
        (counts, edges): (&[f64], &[f64]),
        control: &Control,
    ) -> Result<Self> {
        let (ones, mut full) = (
            vec![1.0; counts.len()],
            Observations { columns: data.columns.iter().copied().collect(), ..Observations::default() },
        );
        full.columns[c] = Column::Histogram { counts: &ones, edges };
        let (sorted, mut logs) = (Dataset::new(model, &full)?, vec![f64::NEG_INFINITY; counts.len() + 1]);
        for (table, group) in sorted
            .groups
            .iter()
            .enumerate()
            .filter(|(table, _)| sorted.layout.groups[*table][c] != Censoring::Absent)
        {
            model
                .log_probabilities(values, &sorted, table, control)?
                .into_iter()
                .enumerate()
                .for_each(|(row, log)| logs[group.row_number(row)] = log);
        }
        logs.pop();
        let top = logs.iter().copied().fold(f64::MIN, f64::max);
        let chances: Vec<f64> = logs.into_iter().map(|log| pxfm::f_exp(log - top)).collect();
        let total = match model.extended().is_some_and(|mixture| mixture.parts[0].columns() == [c]) {
            true if model.range_of(c).is_some() => pxfm::f_exp(top) * chances.iter().sum::<f64>(),
            true => 1.0,
            false => counts.iter().sum(),
        };
        Ok(Self { censoring: Default::default(), bins: Some((edges.into(), splits(chances), total)) })
    }
}
