//! What a model with nothing free says of one column, as a model of its own.

use super::formula::Node;
use super::{Component, ModelSpec};
use crate::error::Result;
use crate::family::{Family, Normal};
use crate::model::{Arg, Model, Part};
use crate::real::Real;
use crate::refuse;

impl ModelSpec {
    /// What a distribution of `columns` says of the one at `place` among them.
    fn marginal(&self, columns: &[String], place: usize) -> Result<Self> {
        let name = &columns[place];
        Ok(match self {
            Self::Joint(parts) => {
                let found = parts
                    .iter()
                    .find_map(|(own, spec)| Some((own, spec, own.iter().position(|own| own == name)?)));
                let (columns, spec, place) = found.expect("some part models each column");
                spec.marginal(columns, place)?
            }
            Self::MultivariateNormal { mu, sigma, transforms, .. } => {
                match (transforms.get(place).copied().flatten(), mu[place].clone(), sigma[place].clone()) {
                    (Some(transform), Some(mu), Some(sigma)) => transform.of_normal(mu, sigma)?,
                    (_, mu, sigma) => Self::Family { name: Normal.name().into(), args: vec![mu, sigma] },
                }
            }
            Self::Mixture { components, extended } => {
                let narrowed = |own: &Component| {
                    let spec = own.spec.marginal(columns, place)?;
                    Ok(Component { name: own.name.clone(), spec, weight: own.weight.clone() })
                };
                let components = components.iter().map(narrowed).collect::<Result<_>>()?;
                let (mut mixture, mut is_tied) = (Self::Mixture { components, extended: *extended }, false);
                mixture.for_each_node(&mut |node| {
                    is_tied |= node.column().is_some_and(|other| columns.contains(other))
                });
                if is_tied {
                    refuse!(
                        Model,
                        "column '{name}' depends on another within a mixture's component, which no plot shows; compare the data with the model's sample"
                    );
                }
                mixture
            }
            _ => self.clone(),
        })
    }

    /// The components of a mixture of one column, each under the mixture's truncation.
    fn components(&self) -> Vec<(String, Self)> {
        match self {
            Self::Mixture { components, .. } => {
                components.iter().map(|own| (own.name.clone(), own.spec.clone())).collect()
            }
            Self::Truncated { spec, low, high } => {
                let cut =
                    |spec| Self::Truncated { spec: Box::new(spec), low: low.clone(), high: high.clone() };
                spec.components().into_iter().map(|(name, spec)| (name, cut(spec))).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Model {
    /// The distribution of one modelled column, given any columns that it depends on.
    pub fn marginal(&self, name: &str) -> Result<Self> {
        self.require_fixed()?;
        let columns = &self.columns[..self.modelled];
        let Some(place) = columns.iter().position(|own| own == name) else {
            refuse!(Model, "the model has no column '{name}'");
        };
        Self::new(self.definition.spec.marginal(columns, place)?)
    }

    /// The model where these covariates have these values.
    pub fn given(&self, values: &[(String, f64)]) -> Result<Self> {
        let mut spec = self.definition.spec.clone();
        spec.for_each_node(&mut |node| {
            let Some(&(_, value)) = values.iter().find(|(name, _)| node.column() == Some(name)) else {
                return;
            };
            match node {
                Node::Lookup(lookup) => {
                    if let Some((_, entry)) = lookup.entries.iter().find(|(level, _)| level.code() == value) {
                        *node = entry.clone();
                    }
                }
                _ => *node = Node::Number(Real(value)),
            }
        });
        Self::new(spec)
    }

    /// The name, share and distribution of each component, if it is a mixture whose shares do not vary by row.
    pub fn components(&self) -> Result<Vec<(String, f64, Self)>> {
        self.require_fixed()?;
        let Part::Mixture(mixture) = &self.root else { return Ok(Vec::new()) };
        if mixture.given().any(|weight| weight.columns().count() > 0) {
            return Ok(Vec::new());
        }
        let shared = self.definition.spec.components().into_iter().zip(self.component_shares(mixture, &[]));
        shared.map(|((name, spec), share)| Ok((name, share, Self::new(spec)?))).collect()
    }

    /// The covariates along which a curve runs: not those that only give a normal distribution's errors.
    pub fn curve_covariates(&self) -> Vec<&String> {
        let mean: Option<&Arg> = match &self.root {
            Part::Leaf(leaf) if leaf.family.name() == Normal.name() => leaf.args.first(),
            _ => None,
        };
        let in_mean: Vec<usize> = mean.into_iter().flat_map(Arg::columns).collect();
        let is_along = |column: &usize| in_mean.is_empty() || in_mean.contains(column);
        (self.modelled..self.columns.len()).filter(is_along).map(|column| &self.columns[column]).collect()
    }
}
