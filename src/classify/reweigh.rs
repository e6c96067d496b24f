//! What misclassified rows would weigh under other values of some parameters.

use crate::data::Censoring;
use crate::error::Result;
use crate::expr::{Machine, Rows};
use crate::model::{Independent, Model};
use crate::parallel::Control;
use crate::random::Seed;

/// Reweighs events by one part of their law.
pub(super) struct Reweigher<'a> {
    pub model: &'a Model,
    /// The part's own, as the events were drawn.
    pub values: Vec<f64>,
    machine: Machine,
    rows: Rows<'a>,
    weights: &'a [f64],
    /// Each row's log-probability as it was drawn.
    base: Vec<f64>,
    gaps: Vec<f64>,
}

impl<'a> Reweigher<'a> {
    /// `values` and `columns` are those of the whole model.
    pub fn new(
        part: &'a Independent,
        values: &[f64],
        columns: &'a [Vec<f64>],
        control: &Control,
    ) -> Result<Self> {
        let (model, weights) = (&*part.model, &columns[columns.len() - 1]);
        let values: Vec<f64> = part.params.iter().map(|&i| values[i]).collect();
        let mut machine = model.logpdf_machine(&values, &vec![Censoring::Exact; model.modelled].into());
        let rows = Rows::new(part.columns.iter().map(|&c| &columns[c][..]), weights.len());
        let mut base = vec![0.0; rows.len()];
        machine.fill(&rows, Seed(0), &mut [&mut base], control)?;
        Ok(Self { model, values, machine, rows, weights, gaps: base.clone(), base })
    }

    /// The rate's relative change at other `values` of the part, NaN if they leave the model; and the
    /// change in each row's log-probability.
    pub fn gain(&mut self, values: &[f64], control: &Control) -> Result<(f64, &[f64])> {
        control.check()?;
        self.machine.bind(&self.model.inputs(values));
        self.machine.fill(&self.rows, Seed(0), &mut [&mut self.gaps], control)?;
        let (mut gain, mut total) = (0.0, 0.0);
        for ((gap, base), weight) in self.gaps.iter_mut().zip(&self.base).zip(self.weights) {
            let d = if base.is_finite() { *gap - base } else { 0.0 };
            // Most moves are small, and the series is several times quicker than the exponential.
            let change = match d.abs() < 0.05 {
                true => d * (1.0 + d * (0.5 + d * (1.0 / 6.0 + d / 24.0))),
                false => pxfm::f_expm1(d),
            };
            (gain, total, *gap) = (gain + weight * change, total + weight, d);
        }
        Ok((gain / total, &self.gaps))
    }
}
