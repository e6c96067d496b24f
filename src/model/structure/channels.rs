//! The parts of a simultaneous model, each as a model of its own.

use super::parts::Independent;
use crate::data::Channel;
use crate::error::Result;
use crate::model::{Definition, Model, ModelSpec};
use crate::refuse;

impl Model {
    /// Whether its columns have rows of their own. With one part, it is a model of a table like any other.
    pub fn is_simultaneous(&self) -> bool {
        self.channels.len() > 1
    }

    /// Whether two columns are in the same rows.
    pub fn share_rows(&self, a: usize, b: usize) -> bool {
        self.channels.iter().find(|own| own.columns.contains(&a)).is_none_or(|own| own.columns.contains(&b))
    }

    /// Each part with its names as they are in the whole, and with no constraints. Its parameters may be shared,
    /// and each counts its uses in the whole.
    pub fn channel_models(&self) -> Result<Vec<Independent>> {
        let ModelSpec::Simultaneous(parts) = &self.definition.spec else { return Ok(Vec::new()) };
        let extended = self.all_extended();
        let model = |(part, channel): (&(String, ModelSpec), &Channel)| {
            let own = extended.iter().position(|mixture| channel.columns.contains(&mixture.column()));
            let range = own.and_then(|k| *self.definition.ranges.get(k)?);
            let spec = ModelSpec::Simultaneous(vec![part.clone()]);
            let mut model = Self::define(Definition {
                ranges: range.map(Some).into_iter().collect(),
                ..Definition::of(spec)
            })?;
            let params: Vec<usize> =
                model.parameters.iter().map(|own| self.parameter(&own.name)).collect::<Result<_>>()?;
            for (own, &i) in model.parameters.iter_mut().zip(&params) {
                own.uses =
                    self.parameters[i].uses + self.measured_params().filter(|&other| other == i).count();
            }
            Ok(Independent { model: model.into(), params, columns: channel.columns.clone() })
        };
        parts.iter().zip(&self.channels).map(model).collect()
    }

    /// For each of its parts, the place of that part in `other`, which must have the same ones.
    pub fn channels_in(&self, other: &Self) -> Result<Vec<usize>> {
        if !(self.is_simultaneous() || other.is_simultaneous()) {
            return Ok(Vec::new());
        }
        let [ours, theirs] =
            [self, other].map(|model| Vec::from_iter(model.channels.iter().map(|own| &own.name)));
        let places = ours.iter().map(|name| theirs.iter().position(|other| other == name));
        match places.collect::<Option<Vec<_>>>() {
            Some(places) if places.len() == theirs.len() => Ok(places),
            _ => refuse!(
                Model,
                "one model has the parts {ours:?} and the other {theirs:?}; they must have the same"
            ),
        }
    }
}

impl Independent {
    /// Its own among the `values` of the whole's parameters.
    pub fn values(&self, values: &[f64]) -> Vec<f64> {
        self.params.iter().map(|&i| values[i]).collect()
    }
}
