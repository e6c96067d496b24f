//! All that is learnt from some rows of a table, and the ordinary models that a choice makes of it.

use std::sync::Arc;

use super::choice::Choice;
use super::moments::Moments;
use super::table::{Rows, Table};
use super::transform;
use crate::classify::rare::spaced;
use crate::classify::{Class, Rule};
use crate::error::Result;
use crate::math::linalg::Matrix;
use crate::model::{Asinh, Model, ModelSpec};
use crate::parallel::Control;

pub(super) struct Sample<'a> {
    table: &'a Table,
    /// By class.
    pub rows: &'a [Rows],
    plain: Moments,
    /// `None` if no column needs a transform.
    transformed: Option<Moments>,
    /// By factor, class and level.
    pub counts: Vec<Vec<Vec<f64>>>,
}

impl<'a> Sample<'a> {
    pub fn new(table: &'a Table, rows: &'a [Rows], control: &Control) -> Result<Self> {
        let columns = &table.measurements;
        let choose = |(): &mut (), c: usize, control: &Control| {
            control.check()?;
            Ok(transform::choose(
                &columns[c],
                &rows.iter().map(|class| &class.numbers[c][..]).collect::<Vec<_>>(),
            ))
        };
        let transforms = control.map(columns.len(), 5e4 * columns.len() as f64, || (), choose)?;
        let moments = |transforms| Moments::new(columns, rows, transforms, control);
        let count = |factor: usize, class: &Rows| {
            let mut counts = vec![0.0; table.factors[factor].levels.len()];
            class.places[factor].iter().flatten().for_each(|&place| counts[usize::from(place)] += 1.0);
            counts
        };
        Ok(Self {
            table,
            rows,
            plain: moments(vec![None; columns.len()])?,
            transformed: transforms.iter().any(Option::is_some).then(|| moments(transforms)).transpose()?,
            counts: (0..table.factors.len())
                .map(|f| rows.iter().map(|class| count(f, class)).collect())
                .collect(),
        })
    }

    pub fn has_transforms(&self) -> bool {
        self.transformed.is_some()
    }

    pub fn moments(&self, is_transformed: bool) -> &Moments {
        self.transformed.as_ref().filter(|_| is_transformed).unwrap_or(&self.plain)
    }

    /// Over the `first` good rows.
    pub fn mean_log_jacobian(&self, moments: &Moments, first: usize) -> f64 {
        let of = |(transform, values): (&Option<Asinh>, &Vec<f64>)| {
            let known: Vec<f64> = values[..first].iter().copied().filter(|x| !x.is_nan()).collect();
            transform.map_or(0.0, |own| own.log_jacobian(&known) / known.len().max(1) as f64)
        };
        moments.transforms.iter().zip(&self.rows[0].numbers).map(of).sum()
    }

    /// The places of the levels of a factor that these rows have; of all, if that would leave no choice.
    fn seen(&self, factor: usize) -> Vec<usize> {
        let all = 0..self.table.factors[factor].levels.len();
        let seen: Vec<usize> =
            all.clone().filter(|&k| self.counts[factor].iter().any(|own| own[k] > 0.0)).collect();
        if seen.len() > 1 { seen } else { all.collect() }
    }

    /// The shares of those levels in a class. One that has no reading of the factor is like the others in it.
    fn shares(&self, factor: usize, side: usize) -> Vec<f64> {
        let (counts, seen) = (&self.counts[factor], self.seen(factor));
        let from = if counts[side].iter().any(|&count| count > 0.0) { &counts[side..=side] } else { counts };
        let counts: Vec<f64> = seen.iter().map(|&k| from.iter().map(|class| class[k]).sum()).collect();
        let total = counts.iter().sum::<f64>();
        counts.iter().map(|count| if total > 0.0 { count / total } else { 1.0 / seen.len() as f64 }).collect()
    }

    /// A class whose means and shares are free, and whose transforms and covariance are given.
    fn class(&self, side: usize, choice: &Choice) -> Result<Class> {
        let (moments, mut parts) = (self.moments(choice.is_transformed), Vec::new());
        let mut values = moments.classes[side].mean.clone();
        if !values.is_empty() {
            let Matrix { size, values: entries } = moments.covariance(side, choice.smoothing);
            let covariance: Vec<Vec<f64>> = entries.chunks(size).map(Vec::from).collect();
            let names = self.table.measurements.iter().map(|column| column.name.clone()).collect();
            parts.push((
                names,
                ModelSpec::multivariate_normal(
                    Vec::new(),
                    Some(&covariance),
                    None,
                    moments.transforms.clone(),
                )?,
            ));
        }
        for &f in &choice.factors {
            let factor = &self.table.factors[f];
            let levels: Vec<_> = self.seen(f).into_iter().map(|k| factor.levels[k].clone()).collect();
            parts.push((
                vec![factor.name.clone()],
                ModelSpec::Categorical { probs: vec![None; levels.len()], levels },
            ));
            values.extend(self.shares(f, side));
        }
        let model = Arc::new(Model::new(ModelSpec::Joint(parts))?);
        Ok(Class { values, rows: self.rows[side].len as f64, ..Class::new(model, None) })
    }

    pub fn rule(&self, choice: &Choice, guard: f64) -> Result<Rule> {
        let kind = |side: usize| Ok((self.class(side, choice)?, self.rows[side].len as f64));
        Rule::new(self.class(0, choice)?, (1..self.rows.len()).map(kind).collect::<Result<_>>()?, 0.0, guard)
    }

    /// Any `rows` of the table, in the columns of a choice's models.
    pub fn columns(&self, rows: &Rows, choice: &Choice) -> Vec<Vec<f64>> {
        let codes = |&f: &usize| {
            let codes: Vec<f64> = self.table.factors[f].levels.iter().map(|level| level.code()).collect();
            rows.places[f].iter().map(|place| place.map_or(f64::NAN, |k| codes[usize::from(k)])).collect()
        };
        rows.numbers.iter().cloned().chain(choice.factors.iter().map(codes)).collect()
    }

    /// A class's own rows, with each gap filled so that a fit to them has the class's means and shares.
    pub fn filled(&self, side: usize, choice: &Choice) -> Vec<Vec<f64>> {
        let (moments, mut columns) =
            (self.moments(choice.is_transformed), self.columns(&self.rows[side], choice));
        let class = &moments.classes[side];
        for (c, column) in columns.iter_mut().enumerate() {
            let gaps: Vec<usize> = (0..column.len()).filter(|&row| column[row].is_nan()).collect();
            let values = match c.checked_sub(class.mean.len()).map(|k| choice.factors[k]) {
                _ if gaps.is_empty() => continue,
                None => {
                    let means: Vec<f64> =
                        gaps.iter().map(|&row| class.mean[c] + class.residuals[c][row]).collect();
                    moments.transforms[c].map(|own| own.invert_all(&means)).unwrap_or(means)
                }
                Some(f) => {
                    let (picks, seen) = (spaced(&self.shares(f, side), gaps.len(), 0.5), self.seen(f));
                    picks.into_iter().map(|k| self.table.factors[f].levels[seen[k]].code()).collect()
                }
            };
            gaps.into_iter().zip(values).for_each(|(row, value)| column[row] = value);
        }
        columns
    }
}
