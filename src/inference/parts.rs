//! A model's fit as inference sees it. Where the likelihood factorises, refits and toys leave alone the parts
//! that hold no parameter in question.

use super::refit::profiled_parameters;
use super::{Fitted, FittedModel, ModelRefit, Profiler, Sampling};
use crate::error::Result;
use crate::model::{Independent, Parameter};
use crate::parallel::Control;
use crate::simulate::Simulation;

struct Part<'a> {
    fit: FittedModel<'a>,
    refit: ModelRefit<'a>,
    /// Where its parameters stand in the whole.
    params: &'a [usize],
    /// Its log-likelihood at the fit, once that is needed.
    top: Option<f64>,
}

struct Parts<'a> {
    whole: FittedModel<'a>,
    parts: Vec<Part<'a>>,
    /// For each parameter of the whole: its part, and its place there.
    owners: Vec<(usize, usize)>,
    control: &'a Control<'a>,
}

impl FittedModel<'_> {
    /// Lends `work` a profiler that refits in the cheapest way.
    pub fn profile<T>(self, control: &Control, work: impl FnOnce(&mut Profiler) -> Result<T>) -> Result<T> {
        let (FittedModel { model, estimates, data, given }, count) = (self, self.estimates.values.len());
        let mut independent = model.all_independent_parts()?;
        if independent.is_empty() {
            let (params, columns) = ((0..count).collect(), (0..model.columns.len()).collect());
            independent.push(Independent { model: model.clone(), params, columns });
        }
        let own_data = |own: &Independent| {
            let columns: Vec<_> = own.columns.iter().map(|&c| given.columns[c]).collect();
            let table = data.narrowed(&own.columns, own.model.modelled);
            let estimates = (own.params.len() < count).then(|| estimates.restricted(&own.params));
            (table, columns, estimates)
        };
        let tables: Vec<_> = independent.iter().map(own_data).collect();
        let tied: Vec<_> =
            tables.iter().zip(&independent).map(|(table, own)| table.0.tied(&own.model)).collect();
        let mut fit = Parts { whole: self, parts: vec![], owners: vec![(0, 0); count], control };
        let mut parameters: Vec<Parameter> = model.parameters.clone();
        for (k, Independent { model, params, .. }) in independent.iter().enumerate() {
            let (data, columns, own) = &tables[k];
            let (estimates, merged) = (own.as_ref().unwrap_or(estimates), tied[k].as_ref().unwrap_or(data));
            let top = (independent.len() == 1).then_some(estimates.loglik);
            let refit = ModelRefit::of(model, merged, estimates, control);
            fit.parts.push(Part {
                fit: FittedModel { model, estimates, data, given: given.with_columns(columns) },
                refit,
                params,
                top,
            });
            for (place, own) in profiled_parameters(model, data, estimates, control)?.into_iter().enumerate()
            {
                (fit.owners[params[place]], parameters[params[place]]) = ((k, place), own);
            }
        }
        work(&mut Profiler { parameters: &parameters, estimates, fit: &mut fit })
    }
}

impl Part<'_> {
    fn top(&mut self) -> Result<f64> {
        let top = self.top.map_or_else(|| self.refit.loglik_of_fit(), Ok)?;
        Ok(*self.top.insert(top))
    }
}

impl<'a> Parts<'a> {
    /// Each part with something held, and what that is in its own terms.
    fn touched(&self, held: &[(usize, f64)]) -> Vec<(usize, Vec<(usize, f64)>)> {
        let mut parts: Vec<usize> = held.iter().map(|&(i, _)| self.owners[i].0).collect();
        parts.sort_unstable();
        parts.dedup();
        let own = |k: usize| held.iter().filter(move |&&(i, _)| self.owners[i].0 == k);
        parts
            .into_iter()
            .map(|k| (k, own(k).map(|&(i, value)| (self.owners[i].1, value)).collect()))
            .collect()
    }

    /// The whole log-likelihood, given that of each part with something held.
    fn add_up(
        &mut self,
        held: &[(usize, f64)],
        mut loglik: impl FnMut(&mut ModelRefit, &[(usize, f64)]) -> Result<f64>,
    ) -> Result<f64> {
        let mut total = self.whole.estimates.loglik;
        for (k, own) in self.touched(held) {
            total = total - self.parts[k].top()? + loglik(&mut self.parts[k].refit, &own)?;
        }
        Ok(total)
    }

    /// The part that has all of these parameters, if one has.
    fn owner(&self, params: &[usize]) -> Option<&Part<'a>> {
        let k = self.owners[*params.first()?].0;
        params.iter().all(|&i| self.owners[i].0 == k).then(|| &self.parts[k])
    }
}

impl Fitted for Parts<'_> {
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

    fn held_values(&mut self, held: &[(usize, f64)]) -> Result<Option<Vec<f64>>> {
        let mut values = self.whole.estimates.values.clone();
        for (k, own) in self.touched(held) {
            let Some(found) = self.parts[k].refit.held_values(&own)? else { return Ok(None) };
            self.parts[k].params.iter().zip(found).for_each(|(&i, value)| values[i] = value);
        }
        Ok(Some(values))
    }

    fn sampling(&self, params: &[usize]) -> Sampling {
        let Some(part) = self.owner(params) else { return self.whole.sampling(params) };
        let mut sampling = part.fit.sampling(&Vec::from_iter(params.iter().map(|&i| self.owners[i].1)));
        sampling.pivot.iter_mut().for_each(|pivot| pivot.scale = pivot.scale.map(|place| part.params[place]));
        sampling
    }

    fn simulation(&self, params: &[usize], truth: &[f64]) -> Result<Simulation<'_>> {
        let Some(part) = self.owner(params) else { return self.whole.simulation(truth, self.control) };
        let mut simulation =
            part.fit.simulation(&Vec::from_iter(part.params.iter().map(|&i| truth[i])), self.control)?;
        simulation.moved.iter_mut().for_each(|own| own.index = part.params[own.index]);
        Ok(simulation)
    }
}
