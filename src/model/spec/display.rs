//! Models and expressions, printed as the Python that makes them.

use std::fmt::{self, Display, Formatter};

use super::Shrink;
use super::Slot;
use super::formula::Node;
use crate::data::Level;
use crate::error::show;
use crate::family;
use crate::model::{Asinh, Formula, ModelSpec};

/// Shared terms can make the text of an expression exponentially long.
const MAX_TEXT: usize = 400;

/// A family's name as users know it, without the mark of a variant.
pub(crate) fn title(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

impl Display for Formula {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        // Each node's text, and how tightly it binds.
        let mut texts: Vec<(String, u8)> = Vec::new();
        for node in &self.0 {
            let operand = |at: u32, least: u8| match &texts[at as usize] {
                (text, binding) if *binding < least => format!("({text})"),
                (text, _) => text.clone(),
            };
            let (text, binding) = match node {
                Node::Number(x) => (show(x.0), if x.0 < 0.0 { 3 } else { 5 }),
                Node::Param(param) => (format!("Param('{}')", param.name), 5),
                Node::Column(name) => (format!("col('{name}')"), 5),
                Node::X => ("x".into(), 5),
                Node::Lookup(lookup) => (lookup.text(|at| operand(at, 0)), 5),
                Node::Pending(pending) => (pending.to_string(), 5),
                Node::Apply(name, args) => {
                    let infix = |sign, [left, own, right]: [u8; 3]| {
                        (format!("{} {sign} {}", operand(args[0], left), operand(args[1], right)), own)
                    };
                    match &**name {
                        "add" => infix("+", [1, 1, 2]),
                        "subtract" => infix("-", [1, 1, 2]),
                        "multiply" => infix("*", [2, 2, 3]),
                        "divide" => infix("/", [2, 2, 3]),
                        "power" => infix("**", [5, 4, 3]),
                        "negative" => (format!("-{}", operand(args[0], 4)), 3),
                        _ => (format!("{name}({})", list(args.iter().map(|&at| operand(at, 0)))), 5),
                    }
                }
            };
            texts.push(if text.len() > MAX_TEXT { ("...".into(), 5) } else { (text, binding) });
        }
        f.write_str(texts.last().map_or("", |(text, _)| text))
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn slot(slot: &Slot) -> String {
    slot.as_ref().map_or("None".into(), Formula::to_string)
}

fn literal(level: &Level) -> String {
    match level {
        Level::Text(text) if text.contains(['\'', '\\', '\n']) => format!("{text:?}"),
        Level::Text(text) => format!("'{text}'"),
        _ => level.to_string(),
    }
}

fn is_identifier(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || c == '_') && name.starts_with(|c: char| !c.is_numeric())
}

impl Display for ModelSpec {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Family { name, args } if name.ends_with(family::SHIFTED) && !args.is_empty() => {
                let (name, own) =
                    (name.trim_end_matches(family::SHIFTED).into(), args[..args.len() - 1].into());
                write!(f, "{}.shift({})", Self::Family { name, args: own }, slot(&args[args.len() - 1]))
            }
            Self::Family { name, args } => {
                let names = family::find(name).map_or(&[][..], |family| family.arguments());
                let given = names
                    .iter()
                    .zip(args)
                    .filter_map(|(a, slot)| Some(format!("{}={}", a.name, slot.as_ref()?)));
                write!(f, "{}({})", title(name), list(given))
            }
            Self::Categorical { levels, .. } if levels.is_empty() => f.write_str("Categorical()"),
            Self::Categorical { levels, probs } => {
                let entries =
                    levels.iter().zip(probs).map(|(level, p)| format!("{}: {}", literal(level), slot(p)));
                write!(f, "Categorical({{{}}})", list(entries))
            }
            Self::Density { logpdf, support: [low, high] } => {
                write!(f, "Density(lambda x: {logpdf}, support=({}, {}))", show(low.0), show(high.0))
            }
            Self::Truncated { spec, low, high } | Self::Selected { spec, low, high } => {
                write!(f, "{spec}.truncate({}, {})", slot(low), slot(high))
            }
            Self::Mixture { components, extended } => {
                let weights = list(
                    components.iter().filter_map(|c| Some(format!("'{}': {}", c.name, c.weight.as_ref()?))),
                );
                let parts = components.iter().map(|c| format!("{}={}", c.name, c.spec));
                let options = [
                    (!weights.is_empty()).then(|| format!("weights={{{weights}}}")),
                    extended.then(|| "extended=True".into()),
                ];
                write!(f, "Mixture({})", list(parts.chain(options.into_iter().flatten())))
            }
            Self::MultivariateNormal { mu, sigma, corr, shrink, transforms } => {
                const SHOWN: usize = 66;
                let show_all = |(name, all): (&str, &Vec<Slot>)| {
                    let shown =
                        all.iter().take(SHOWN).map(slot).chain((all.len() > SHOWN).then(|| "...".into()));
                    all.iter().any(Option::is_some).then(|| format!("{name}=[{}]", list(shown)))
                };
                let shrink = shrink.filter(|_| corr.iter().all(Option::is_none)).map(|shrink| match shrink {
                    Shrink::Auto => "shrink='auto'".into(),
                    Shrink::By(share) => format!("shrink={}", show(share.0)),
                });
                let given = [("mean", mu), ("sigma", sigma), ("corr", corr)].into_iter().filter_map(show_all);
                let transform = |own: &Option<Asinh>| {
                    own.map_or("None".into(), |own| format!("Asinh({})", list(own.numbers().map(show))))
                };
                let more = (transforms.len() > SHOWN).then(|| "...".into());
                let shown = list(transforms.iter().take(SHOWN).map(transform).chain(more));
                let transforms = (!transforms.is_empty()).then(|| format!("transforms=[{shown}]"));
                write!(f, "MultivariateNormal({})", list(given.chain(shrink).chain(transforms)))
            }
            Self::Simultaneous(parts) if parts.iter().all(|(name, _)| is_identifier(name)) => {
                write!(f, "Simultaneous({})", list(parts.iter().map(|(name, spec)| format!("{name}={spec}"))))
            }
            Self::Simultaneous(parts) => {
                write!(
                    f,
                    "Simultaneous({{{}}})",
                    list(parts.iter().map(|(name, spec)| format!("'{name}': {spec}")))
                )
            }
            Self::Joint(parts)
                if parts.iter().all(|(names, _)| names.len() == 1 && is_identifier(&names[0])) =>
            {
                write!(f, "Model({})", list(parts.iter().map(|(names, spec)| format!("{}={spec}", names[0]))))
            }
            Self::Joint(parts) => {
                let entry = |(names, spec): &(Vec<String>, ModelSpec)| match list(
                    names.iter().map(|name| format!("'{name}'")),
                ) {
                    key if names.len() == 1 => format!("{key}: {spec}"),
                    key => format!("({key}): {spec}"),
                };
                write!(f, "Model({{{}}})", list(parts.iter().map(entry)))
            }
        }
    }
}
