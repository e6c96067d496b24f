//! Toys of a simultaneous model. Each part is drawn as it would be alone.

use std::sync::Arc;

use super::draw::Drawer;
use crate::data::Observations;
use crate::error::{Error, Result};
use crate::model::{Independent, Model};
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::{Limits, ToySpec};

impl ToySpec {
    /// Joins what `design` makes of each part, from its number, its model and its true values.
    fn by_channel(
        truth: &Arc<Model>,
        values: &[f64],
        design: impl Fn(usize, &Independent, Vec<f64>) -> Result<Self>,
    ) -> Result<Self> {
        truth.check_constraints()?;
        let values = truth.usable(values);
        let part = |(k, own): (usize, &Independent)| {
            let blame = |text| format!("in part '{}', {text}", truth.channels[k].name);
            design(k, own, own.values(&values)).map_err(|error| match error {
                Error::Data(text) => Error::Data(blame(text)),
                Error::Argument(text) => Error::Argument(blame(text)),
                other => other,
            })
        };
        let parts: Vec<Self> = truth.channel_models()?.iter().enumerate().map(part).collect::<Result<_>>()?;
        Ok(Self {
            truth: truth.clone(),
            rows: parts.iter().map(|own| own.rows).sum(),
            given: parts.iter().flat_map(|own| own.given.clone()).collect(),
            limits: parts.iter().flat_map(|own| own.limits.clone()).collect(),
            counted: None,
            values,
            parts,
        })
    }

    /// [`ToySpec::new`], with the `rows` of each part.
    pub fn of_channels(
        truth: &Arc<Model>,
        values: &[f64],
        rows: &[Option<f64>],
        given: &[(String, Vec<f64>)],
        limits: &[Limits],
    ) -> Result<Self> {
        Self::by_channel(truth, values, |k, Independent { model, columns, .. }, values| {
            let prefix = format!("{}.", truth.channels[k].name);
            let given = given.iter().filter(|(name, _)| name.starts_with(&prefix)).cloned().collect();
            let limits = columns[..model.modelled].iter().map(|&c| limits[c].clone()).collect();
            Self::new(model.clone(), values, rows.get(k).copied().flatten(), given, limits)
        })
    }

    /// [`ToySpec::like`], part by part.
    pub(super) fn like_channels(
        fits: &[(&Arc<Model>, &Observations)],
        values: &[f64],
        censor: &[Vec<f64>],
        control: &Control,
    ) -> Result<Self> {
        let truth = fits[0].0;
        let mut apart = Vec::new();
        for (model, data) in fits {
            apart.push((truth.channels_in(model)?, model.channel_models()?, data.split(&model.channels)));
        }
        Self::by_channel(truth, values, |k, Independent { model, columns, .. }, values| {
            let fits: Vec<_> =
                apart.iter().map(|(at, models, data)| (&models[at[k]].model, &data[at[k]])).collect();
            let censor =
                columns[..model.modelled].iter().map(|&c| censor.get(c).cloned().unwrap_or_default());
            Self::like(&fits, &values, censor.collect(), control)
        })
    }

    /// Draws each part's toys, and lays them side by side.
    pub(super) fn draw_channels(&self, drawer: &mut Drawer, seed: Seed, control: &Control) -> Result<()> {
        let Drawer { toys, parts, .. } = drawer;
        for (k, (design, own)) in self.parts.iter().zip(&mut *parts).enumerate() {
            design.draw(own, seed.child("part").nth(k as u64), 0, control)?;
        }
        for (lane, whole) in toys.iter_mut().enumerate() {
            let mut columns = whole.columns.iter_mut();
            whole.counts.clear();
            whole.given.clear();
            for (design, own) in self.parts.iter().zip(&mut *parts) {
                let toy = &mut own.toys[lane];
                if design.counted.is_some() {
                    whole.counts.extend(&toy.counts);
                    whole.given.append(&mut toy.given);
                } else if self.has_counts() {
                    if design.limits.iter().all(|limits| limits.bins.is_none()) {
                        whole.counts.extend(toy.columns[0][0].iter().map(|_| 1.0));
                    }
                    whole.given.extend(design.given.iter().map(|(_, values)| values.clone()));
                }
                toy.columns.iter_mut().zip(&mut columns).for_each(|(own, whole)| std::mem::swap(own, whole));
            }
        }
        Ok(())
    }
}
