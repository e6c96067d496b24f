//! Copies of a model with some parameters fixed, or with constraints.

use rustc_hash::FxHashMap;

use super::formula::Node;
use super::law::{Slot, gaussian_names, part_prefix, path, weight_name};
use super::{Formula, Law, Model};
use crate::error::{Result, show};
use crate::real::Real;
use crate::{family, refuse};

struct Values<'a>(FxHashMap<&'a str, f64>);

impl Values<'_> {
    fn formula(&self, formula: &mut Formula) {
        for node in &mut formula.0 {
            if let Node::Param(param) = node
                && let Some(&value) = self.0.get(param.name.as_str())
            {
                *node = Node::Number(Real(value));
            }
        }
    }

    fn slot(&self, slot: &mut Slot, name: &str) {
        match slot {
            Some(formula) => self.formula(formula),
            None => *slot = self.0.get(name).map(|&value| Formula::number(value)),
        }
    }

    fn law(&self, law: &mut Law, prefix: &str, columns: &[String]) {
        match law {
            Law::Family { name, args } => {
                for (slot, argument) in
                    args.iter_mut().zip(family::find(name).map_or(&[][..], |family| family.arguments()))
                {
                    self.slot(slot, &path(prefix, argument.name));
                }
            }
            Law::Density { logpdf, .. } => self.formula(logpdf),
            Law::Truncated { law, .. } => self.law(law, prefix, columns),
            Law::Mixture { components, extended } => {
                for component in components {
                    self.law(&mut component.law, &path(prefix, &component.name), columns);
                    self.slot(&mut component.weight, &weight_name(prefix, &component.name, *extended));
                }
            }
            Law::MultivariateNormal { mu, sigma, corr } => {
                for (slots, names) in [mu, sigma, corr].into_iter().zip(gaussian_names(prefix, columns)) {
                    slots.resize(names.len(), None);
                    slots.iter_mut().zip(names).for_each(|(slot, name)| self.slot(slot, &name));
                }
            }
            Law::Joint(parts) => {
                for (names, law) in parts {
                    self.law(law, &part_prefix(prefix, names, law), names);
                }
            }
        }
    }
}

impl Model {
    pub fn fix(&self, values: &[(String, f64)]) -> Result<Self> {
        let mut definition = self.definition.clone();
        for (name, value) in values {
            let parameter = &self.parameters[self.parameter(name)?];
            if !(parameter.lower..=parameter.upper).contains(value) {
                let (value, lower, upper) = (show(*value), show(parameter.lower), show(parameter.upper));
                refuse!(Model, "'{name}' is fixed at {value}; it must lie between {lower} and {upper}");
            }
            definition.fixed.push((name.clone(), Real(*value)));
        }
        let values = Values(values.iter().map(|(name, value)| (name.as_str(), *value)).collect());
        values.law(&mut definition.law, "", &self.columns[..self.modelled]);
        Self::define(definition)
    }

    /// The model with every parameter fixed, and no constraints.
    pub fn at(&self, values: &[f64]) -> Result<Self> {
        let named: Vec<_> =
            self.parameters.iter().zip(values).map(|(p, &value)| (p.name.clone(), value)).collect();
        let fixed = self.fix(&named)?;
        if self.constraints.is_empty() { Ok(fixed) } else { fixed.constrained(Vec::new()) }
    }

    pub fn constrained(&self, constraints: Vec<(String, Law)>) -> Result<Self> {
        Self::define(super::structure::Definition { constraints, ..self.definition.clone() })
    }

    /// The model with one column's law truncated.
    pub fn truncated(&self, column: usize, low: Option<Formula>, high: Option<Formula>) -> Result<Self> {
        let mut definition = self.definition.clone();
        let law = match &mut definition.law {
            Law::Joint(parts) => {
                parts.iter_mut().find(|(names, _)| names.contains(&self.columns[column])).map(|(_, law)| law)
            }
            law => Some(law),
        };
        if let Some(law) = law {
            *law = law.truncate(low, high)?;
        }
        Self::define(definition)
    }
}
