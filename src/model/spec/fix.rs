//! Copies of a model with some parameters fixed, or freed.

use rustc_hash::FxHashMap;

use super::formula::Node;
use super::{Slot, gaussian_names, level_name, part_prefix, path, weight_name};
use crate::error::{Result, show};
use crate::family;
use crate::model::{Definition, Formula, Model, ModelSpec, Param, Part};
use crate::real::Real;
use crate::refuse;

struct Values<'a>(FxHashMap<&'a str, f64>);

impl Values<'_> {
    fn node(&self, node: &mut Node, group: Option<&str>) {
        let value =
            |name: &str| self.0.get(name).or_else(|| self.0.get(group?)).map(|&x| Node::Number(Real(x)));
        let fixed = match node {
            Node::Param(param) => value(&param.name),
            Node::Lookup(lookup) => {
                return lookup
                    .entries
                    .iter_mut()
                    .for_each(|(_, entry)| self.node(entry, lookup.name.as_deref()));
            }
            Node::Pending(pending) => {
                let own =
                    self.0.iter().filter(|(name, _)| pending.may_have(name) || **name == pending.param.name);
                let own: Vec<_> = own.map(|(&name, &x)| (name.to_owned(), Real(x))).collect();
                pending.fixed.extend(own);
                pending.fixed.sort_by(|a, b| a.0.cmp(&b.0));
                value(&pending.param.name).filter(|_| pending.fixed.len() == 1)
            }
            _ => None,
        };
        if let Some(fixed) = fixed {
            *node = fixed;
        }
    }

    fn formula(&self, formula: &mut Formula) {
        formula.0.iter_mut().for_each(|node| self.node(node, None));
    }

    fn slot(&self, slot: &mut Slot, name: &str) {
        match slot {
            Some(formula) => self.formula(formula),
            None => *slot = self.0.get(name).map(|&value| Formula::number(value)),
        }
    }

    /// Marks each of a mixture's `dips` that these values make negative, so that it may stay so once fixed.
    fn mark(&self, spec: &mut ModelSpec, dips: &[usize]) {
        let components = match spec {
            ModelSpec::Truncated { spec, .. } => return self.mark(spec, dips),
            ModelSpec::Mixture { components, .. } => components,
            _ => return,
        };
        let is_negative = |node: &Node| matches!(node, Node::Param(param) if self.0.get(&*param.name).is_some_and(|&x| x < 0.0));
        for &k in dips {
            if let Some(amount) = &mut components[k].weight
                && amount.0.iter().any(is_negative)
                && !amount.is_fixed_dip()
            {
                self.formula(amount);
                *amount = amount.as_fixed_dip();
            }
        }
    }

    fn spec(&self, spec: &mut ModelSpec, prefix: &str, columns: &[String]) {
        match spec {
            ModelSpec::Family { name, args } => {
                for (slot, argument) in
                    args.iter_mut().zip(family::find(name).map_or(&[][..], |family| family.arguments()))
                {
                    self.slot(slot, &path(prefix, argument.name));
                }
            }
            ModelSpec::Categorical { levels, probs } => probs
                .iter_mut()
                .zip(levels)
                .for_each(|(slot, level)| self.slot(slot, &level_name(prefix, level))),
            ModelSpec::Density { logpdf, .. } => self.formula(logpdf),
            ModelSpec::Truncated { spec, .. } | ModelSpec::Selected { spec, .. } => {
                self.spec(spec, prefix, columns)
            }
            ModelSpec::Mixture { components, extended } => {
                for component in components {
                    self.spec(&mut component.spec, &path(prefix, &component.name), columns);
                    self.slot(&mut component.weight, &weight_name(prefix, &component.name, *extended));
                }
            }
            ModelSpec::MultivariateNormal { mu, sigma, corr, .. } => {
                for (slots, names) in [mu, sigma, corr].into_iter().zip(gaussian_names(prefix, columns)) {
                    slots.resize(names.len(), None);
                    slots.iter_mut().zip(names).for_each(|(slot, name)| self.slot(slot, &name));
                }
            }
            ModelSpec::Simultaneous(parts) => {
                for (name, spec) in parts {
                    self.spec(spec, name, &spec.own_columns().unwrap_or_default());
                }
            }
            ModelSpec::Joint(parts) => {
                for (names, spec) in parts {
                    self.spec(spec, &part_prefix(prefix, names, spec), names);
                }
            }
        }
    }
}

impl Formula {
    pub(super) fn fix(&mut self, values: &[(String, Real)]) {
        Values(values.iter().map(|(name, value)| (name.as_str(), value.0)).collect()).formula(self);
    }

    fn negated(self) -> Self {
        let mut nodes = self.0;
        nodes.push(Node::Apply("negative".into(), smallvec::smallvec![nodes.len() as u32 - 1]));
        Self(nodes)
    }

    /// The same value, in the form that marks a yield as fixed below zero: `-(5)`, or `-(-formula)`.
    fn as_fixed_dip(&self) -> Self {
        self.as_number().map_or_else(|| self.clone().negated(), |value| Self::number(-value)).negated()
    }

    /// The number that it is, if it is one in that form.
    fn as_dip(&self) -> Option<f64> {
        if let [Node::Number(depth), _] = self.0[..] { self.is_fixed_dip().then_some(-depth.0) } else { None }
    }

    pub(crate) fn is_fixed_dip(&self) -> bool {
        let is_negation = |node: &Node| matches!(node, Node::Apply(name, _) if name == "negative");
        matches!(&self.0[..], [.., inner, last] if is_negation(last) && (is_negation(inner) || matches!(inner, Node::Number(_))))
    }
}

/// Leaves out the numbers that a fit could find, and lists them by name.
fn release(
    spec: &mut ModelSpec,
    prefix: &str,
    columns: &[String],
    in_mixture: bool,
    found: &mut Vec<(String, f64)>,
) {
    let free = |slot: &mut Slot, name: String, found: &mut Vec<(String, f64)>| {
        found.extend(
            slot.take_if(|formula| formula.as_number().is_some())
                .and_then(|formula| Some((name, formula.as_number()?))),
        );
    };
    match spec {
        ModelSpec::Family { name, args } => {
            let Some(family) =
                family::find(name).filter(|own| !(in_mixture && own.unshifted().unwrap_or(*own).has_jumps()))
            else {
                return;
            };
            // A shift that was given stays so: with a location it is not identified, and without one it may have no maximum.
            let family = family.unshifted().unwrap_or(family);
            for (slot, argument) in
                args.iter_mut().zip(family.arguments()).filter(|(_, argument)| argument.domain.is_fitted())
            {
                free(slot, path(prefix, argument.name), found);
            }
        }
        ModelSpec::Categorical { levels, probs } => probs
            .iter_mut()
            .zip(levels)
            .for_each(|(slot, level)| free(slot, level_name(prefix, level), found)),
        ModelSpec::Density { .. } => {}
        ModelSpec::Truncated { spec, .. } | ModelSpec::Selected { spec, .. } => {
            release(spec, prefix, columns, in_mixture, found)
        }
        ModelSpec::Mixture { components, extended } => {
            let given = components.iter().map(|c| {
                c.weight.as_ref().map_or(0.0, |own| own.as_number().or(own.as_dip()).unwrap_or(f64::NAN))
            });
            let rest = 1.0 - given.sum::<f64>();
            for component in components {
                release(&mut component.spec, &path(prefix, &component.name), columns, true, found);
                component.weight.get_or_insert(Formula::number(rest));
                let name = weight_name(prefix, &component.name, *extended);
                if let Some(dip) = &mut component.weight
                    && let Some(value) = dip.as_dip()
                {
                    found.push((name.clone(), value));
                    let param = Param { lower: Some(Real(f64::NEG_INFINITY)), ..Param::named(name.clone()) };
                    dip.0 = [Node::Param(param.into())].into_iter().collect();
                }
                free(&mut component.weight, name, found);
            }
        }
        ModelSpec::MultivariateNormal { mu, sigma, corr, .. } => {
            for (slots, names) in [mu, sigma, corr].into_iter().zip(gaussian_names(prefix, columns)) {
                slots.iter_mut().zip(names).for_each(|(slot, name)| free(slot, name, found));
            }
        }
        ModelSpec::Simultaneous(parts) => parts.iter_mut().for_each(|(name, spec)| {
            release(spec, name, &spec.own_columns().unwrap_or_default(), in_mixture, found)
        }),
        ModelSpec::Joint(parts) => parts.iter_mut().for_each(|(names, spec)| {
            release(spec, &part_prefix(prefix, names, spec), names, in_mixture, found)
        }),
    }
}

impl Model {
    /// The model with its numbers left out where they can be fitted, and those numbers by name.
    pub fn freed(&self) -> Result<(Self, Vec<(String, f64)>)> {
        let (mut spec, mut found) = (self.definition.spec.clone(), Vec::new());
        release(&mut spec, "", &self.columns[..self.modelled], false, &mut found);
        Ok((Self::new(spec)?, found))
    }

    pub fn fix(&self, values: &[(String, f64)]) -> Result<Self> {
        let mut definition = self.definition.clone();
        let places: FxHashMap<&str, usize> =
            self.parameters.iter().map(|own| own.name.as_str()).zip(0..).collect();
        for (name, value) in values {
            let named =
                places.get(name.as_str()).map_or_else(|| self.parameters_named(name), |&i| Ok([i].into()))?;
            for parameter in named.into_iter().map(|i| &self.parameters[i]) {
                if !(parameter.lower..=parameter.upper).contains(value) {
                    let (value, lower, upper) = (show(*value), show(parameter.lower), show(parameter.upper));
                    refuse!(Model, "'{name}' is fixed at {value}; it must lie between {lower} and {upper}");
                }
            }
            definition.fixed.push((name.clone(), Real(*value)));
        }
        let values = Values(values.iter().map(|(name, value)| (name.as_str(), *value)).collect());
        for (factor, spec) in self.root.factors().iter().zip(definition.spec.factors_mut()) {
            if let Part::Mixture(mixture) = factor {
                values.mark(spec, &mixture.dips);
            }
        }
        values.spec(&mut definition.spec, "", &self.columns[..self.modelled]);
        Self::define(definition)
    }

    /// `values`, with a stand-in for each that is at a limit which its family does not admit. In a
    /// window or under censoring, a rate of 0 or an infinite scale is a proper law all the same.
    pub fn usable(&self, values: &[f64]) -> Vec<f64> {
        let usable = |(parameter, &value): (&crate::model::Parameter, &f64)| {
            let is_limit =
                parameter.transform == crate::model::Transform::Log && !parameter.transform.can_start(value);
            if is_limit && self.fix(&[(parameter.name.clone(), value)]).is_err() {
                value.clamp(1e-100, 1e100)
            } else {
                value
            }
        };
        self.parameters.iter().zip(values).map(usable).collect()
    }

    /// The model with every parameter fixed, and nothing of its data: no constraints and no range.
    pub fn at(&self, values: &[f64]) -> Result<Self> {
        let named: Vec<_> = self
            .parameters
            .iter()
            .zip(self.usable(values))
            .map(|(p, value)| (p.name.clone(), value))
            .collect();
        let fixed = self.fix(&named)?;
        if self.constraints.is_empty() && self.definition.ranges.is_empty() {
            return Ok(fixed);
        }
        Self::define(Definition { constraints: Vec::new(), ranges: Vec::new(), ..fixed.definition })
    }
}
