//! Refits of a model whose likelihood factorises, which leave alone the parts that hold no parameter.

use super::{ModelRefit, Refit};
use crate::error::Result;
use crate::fit::Estimates;
use crate::model::{Dataset, Model};
use crate::parallel::Control;

struct Part<'a> {
    refit: ModelRefit<'a>,
    /// Where its parameters stand in the whole.
    params: &'a [usize],
    /// Its log-likelihood at the fit, once that is needed.
    top: Option<f64>,
}

struct PartsRefit<'a> {
    parts: Vec<Part<'a>>,
    /// For each parameter of the whole: its part, and its place there.
    owners: Vec<(usize, usize)>,
    loglik: f64,
}

/// Lends `work` the cheapest way to refit a model.
pub fn with_refit<T>(
    model: &Model,
    data: &Dataset,
    fit: &Estimates,
    control: &Control,
    work: impl FnOnce(&mut dyn Refit) -> Result<T>,
) -> Result<T> {
    let independent = model.all_independent_parts()?;
    if independent.is_empty() {
        let tied = data.tied(model);
        return work(&mut ModelRefit::of(model, tied.as_ref().unwrap_or(data), fit, control));
    }
    let tables: Vec<_> =
        independent.iter().map(|own| data.narrowed(&own.columns, own.model.modelled)).collect();
    let tied: Vec<_> = tables.iter().zip(&independent).map(|(table, own)| table.tied(&own.model)).collect();
    let mut whole = PartsRefit { parts: vec![], owners: vec![(0, 0); fit.values.len()], loglik: fit.loglik };
    for (k, own) in independent.iter().enumerate() {
        let table = tied[k].as_ref().unwrap_or(&tables[k]);
        let refit = ModelRefit::of(&own.model, table, &fit.restricted(&own.params), control);
        whole.parts.push(Part { refit, params: &own.params, top: None });
        own.params.iter().enumerate().for_each(|(place, &i)| whole.owners[i] = (k, place));
    }
    work(&mut whole)
}

impl Part<'_> {
    fn top(&mut self) -> Result<f64> {
        let top = self.top.map_or_else(|| self.refit.loglik_of_fit(), Ok)?;
        Ok(*self.top.insert(top))
    }
}

impl PartsRefit<'_> {
    /// The whole log-likelihood, given that of each part with something held.
    fn add_up(
        &mut self,
        held: &[(usize, f64)],
        mut loglik: impl FnMut(&mut ModelRefit, &[(usize, f64)]) -> Result<f64>,
    ) -> Result<f64> {
        let mut touched: Vec<usize> = held.iter().map(|&(i, _)| self.owners[i].0).collect();
        touched.sort_unstable();
        touched.dedup();
        let mut total = self.loglik;
        for k in touched {
            let own = held.iter().filter(|&&(i, _)| self.owners[i].0 == k);
            let own: Vec<_> = own.map(|&(i, value)| (self.owners[i].1, value)).collect();
            total += loglik(&mut self.parts[k].refit, &own)? - self.parts[k].top()?;
        }
        Ok(total)
    }
}

impl Refit for PartsRefit<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        self.add_up(held, |refit, own| refit.loglik(own))
    }

    fn second_look(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        self.add_up(held, |refit, own| match refit.second_look(own)? {
            // The other part may still have another maximum.
            none if none.is_nan() && own.len() < held.len() => refit.loglik(own),
            found => Ok(found),
        })
    }

    fn follow(&mut self, maximum: &[f64]) {
        for part in &mut self.parts {
            part.refit.follow(&Vec::from_iter(part.params.iter().map(|&i| maximum[i])));
        }
    }

    fn freedom(&self, parameter: usize) -> f64 {
        let (k, place) = self.owners[parameter];
        self.parts[k].refit.freedom(place)
    }
}
