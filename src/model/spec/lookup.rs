//! Parts of an expression that depend on the levels of a column: lookups, and what awaits the data.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::formula::{Node, Param};
use crate::data::Level;
use crate::design::basis::listed;
use crate::error::Result;
use crate::model::Formula;
use crate::real::Real;
use crate::refuse;

/// What says which level a row has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    Column(String),
    /// An earlier node, whose values are the levels.
    Node(u32),
}

/// A number or a parameter for each level.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lookup {
    pub key: Key,
    pub(crate) entries: Vec<(Level, Node)>,
    /// The name that stands for all its parameters, if they were made by `Param(by=)`.
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// A parameter for each level of this column.
    Column(String),
    /// The coefficients of this formula, which Python expands.
    Formula(String),
}

/// Parameters that only the data can list. Until then they count as the one `param`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pending {
    pub param: Param,
    pub origin: Origin,
    /// Those of them that have been fixed already.
    pub fixed: Vec<(String, Real)>,
}

/// Whether `name` is that of one level's parameter in a `group`.
pub fn is_level_of(group: &str, name: &str) -> bool {
    name.strip_prefix(group).is_some_and(|rest| rest.starts_with('[') && rest.ends_with(']'))
}

impl Lookup {
    /// Refuses one that is malformed, as one read from a file may be. It stands at node `at`.
    pub(super) fn check(&self, at: usize) -> Result<()> {
        let is_entry = |(_, node): &(Level, Node)| match node {
            Node::Number(x) => !x.0.is_nan(),
            other => matches!(other, Node::Param(_)),
        };
        let has_key = !matches!(self.key, Key::Node(key) if key as usize >= at);
        if !(has_key && !self.entries.is_empty() && self.entries.iter().all(is_entry)) {
            refuse!(Model, "a lookup needs a key, and a number or a parameter for each of its levels");
        }
        Ok(())
    }

    /// Its text, given that of a key which is a node.
    pub(super) fn text(&self, node: impl Fn(u32) -> String) -> String {
        let key = match &self.key {
            Key::Column(column) => match &self.name {
                Some(name) if self.entries.iter().all(|(_, own)| matches!(own, Node::Param(_))) => {
                    return format!("Param('{name}', by='{column}')");
                }
                _ => format!("col('{column}')"),
            },
            Key::Node(at) => node(*at),
        };
        const SHOWN: usize = 6;
        let entry = |(level, own): &(Level, Node)| match (level, Formula(vec![own.clone()])) {
            (Level::Text(_), value) => format!("'{level}': {value}"),
            (_, value) => format!("{level}: {value}"),
        };
        let more = (self.entries.len() > SHOWN).then(|| "...".into());
        format!(
            "{{{}}}[{key}]",
            self.entries.iter().take(SHOWN).map(entry).chain(more).collect::<Vec<_>>().join(", ")
        )
    }
}

impl Pending {
    /// Whether `name` may be one of its parameters.
    pub fn may_have(&self, name: &str) -> bool {
        match self.origin {
            Origin::Column(_) => is_level_of(&self.param.name, name),
            Origin::Formula(_) => {
                name.strip_prefix(&self.param.name).is_some_and(|rest| rest.starts_with('.'))
            }
        }
    }

    /// Refuses a parameter that it has fixed, and that is not among the `names` which the data have given.
    pub(super) fn check_fixed(&self, names: &[String]) -> Result<()> {
        match self.fixed.iter().find(|(name, _)| *name != self.param.name && !names.contains(name)) {
            Some((name, _)) => {
                let own = listed(names.iter().filter(|own| self.may_have(own)));
                refuse!(Model, "'{name}' is fixed, but in these data {self} has only {own}")
            }
            None => Ok(()),
        }
    }

    /// A parameter for each of a column's `levels`, with the start and the bounds of them all.
    pub(super) fn by_level(&self, column: &str, levels: &[Level]) -> Formula {
        let entry = |level: &Level| {
            let param = Param { name: format!("{}[{level}]", self.param.name), ..self.param };
            (level.clone(), Node::Param(param.into()))
        };
        let (key, name) = (Key::Column(column.into()), Some(self.param.name.clone()));
        Formula(vec![Node::Lookup(Lookup { key, entries: levels.iter().map(entry).collect(), name }.into())])
    }
}

impl Display for Pending {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.origin {
            Origin::Column(column) => write!(f, "Param('{}', by='{column}')", self.param.name),
            Origin::Formula(text) => write!(f, "linear('{text}', '{}')", self.param.name),
        }
    }
}

impl Formula {
    pub(super) fn param_names(&self) -> impl Iterator<Item = &String> {
        let entries =
            self.0.iter().flat_map(|node| if let Node::Lookup(own) = node { &own.entries[..] } else { &[] });
        let nodes = self.0.iter().chain(entries.map(|(_, entry)| entry));
        nodes.filter_map(|node| if let Node::Param(own) = node { Some(&own.name) } else { None })
    }

    pub fn pending(param: Param, origin: Origin) -> Result<Self> {
        param.check()?;
        Ok(Self(vec![Node::Pending(Pending { param, origin, fixed: Vec::new() }.into())]))
    }

    /// Ends it with a lookup of these entries, each of which is a number or a parameter.
    pub fn push_lookup(&mut self, key: Key, entries: impl Iterator<Item = (Level, Self)>) -> Result<()> {
        let entries = entries.filter_map(|(level, mut value)| Some((level, value.0.pop()?))).collect();
        self.0.push(Node::Lookup(Lookup { key, entries, name: None }.into()));
        self.check()
    }
}
