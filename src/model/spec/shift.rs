//! The law of `X + by`. A shift goes down to the families, each of which has a shifted form.

use super::formula::Node;
use super::{Component, Slot};
use crate::error::Result;
use crate::family::{self, SHIFTED};
use crate::model::{Formula, ModelSpec};
use crate::real::Real;
use crate::refuse;

impl Formula {
    /// The sum, which is a number if both are.
    pub(crate) fn plus(&self, other: &Self) -> Result<Self> {
        match self.as_number().zip(other.as_number()) {
            Some((a, b)) => Ok(Self::number(a + b)),
            None => Self::apply("add", [self.clone(), other.clone()]),
        }
    }

    /// A `Density`'s shape at `x - by`.
    fn at_shifted_x(&self, by: &Self) -> Result<Self> {
        let mut nodes = Self::apply("subtract", [Self::x(), by.clone()])?.0;
        let (shifted, mut places) = (nodes.len() as u32 - 1, Vec::new());
        for mut node in self.0.iter().cloned() {
            if let Node::Apply(_, args) = &mut node {
                args.iter_mut().for_each(|arg| *arg = places[*arg as usize]);
            }
            let known = if node == Node::X {
                Some(shifted)
            } else {
                (0..).zip(&nodes).find(|(_, own)| **own == node).map(|(at, _)| at)
            };
            places.push(known.unwrap_or(nodes.len() as u32));
            nodes.extend(known.is_none().then_some(node));
        }
        Ok(Self(nodes))
    }
}

fn shift_family(name: &str, args: &[Slot], by: &Formula) -> Result<ModelSpec> {
    let Some(family) = family::find(name).filter(|family| family.arguments().len() == args.len()) else {
        refuse!(Model, "there is no family {name} of {} arguments", args.len());
    };
    let (mut args, last) = (args.to_vec(), [args.len() - 1]);
    let moved = if family.unshifted().is_some() { &last } else { family.locations() };
    // A location that was left out has no name yet, so it is added to once the model is resolved.
    if moved.is_empty() || moved.iter().any(|&k| args[k].is_none()) {
        args.push(Some(by.clone()));
        return Ok(ModelSpec::Family { name: [name, SHIFTED].concat(), args });
    }
    for &k in moved {
        args[k] = args[k].as_ref().map(|location| location.plus(by)).transpose()?;
    }
    Ok(ModelSpec::Family { name: name.into(), args })
}

impl ModelSpec {
    pub fn shift(&self, by: &Formula) -> Result<Self> {
        Ok(match self {
            Self::Family { name, args } => shift_family(name, args, by)?,
            Self::Density { logpdf, support } => {
                let number = by.as_number().or(support.iter().all(|end| end.0.is_infinite()).then_some(0.0));
                let Some(number) = number else {
                    refuse!(
                        Model,
                        "a Density's ends are numbers, so it can be shifted only by a number; write a threshold into its formula with np.where"
                    );
                };
                Self::Density {
                    logpdf: logpdf.at_shifted_x(by)?,
                    support: support.map(|end| Real(end.0 + number)),
                }
            }
            Self::Truncated { spec, low, high } | Self::Selected { spec, low, high } => {
                if by.has_params() {
                    refuse!(
                        Model,
                        "the limits of truncate cannot be fitted, and a shift would move them; shift first, and then truncate"
                    );
                }
                let [low, high] =
                    [low, high].map(|limit| limit.as_ref().map(|limit| limit.plus(by)).transpose());
                let (spec, low, high) = (Box::new(spec.shift(by)?), low?, high?);
                if matches!(self, Self::Selected { .. }) {
                    Self::Selected { spec, low, high }
                } else {
                    Self::Truncated { spec, low, high }
                }
            }
            Self::Mixture { components, extended } => {
                let shifted = |own: &Component| Ok(Component { spec: own.spec.shift(by)?, ..own.clone() });
                Self::Mixture {
                    components: components.iter().map(shifted).collect::<Result<_>>()?,
                    extended: *extended,
                }
            }
            _ => refuse!(Model, "only a distribution of one column of numbers can be shifted"),
        })
    }
}
