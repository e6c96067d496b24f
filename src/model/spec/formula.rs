//! A user's expression, kept flat so that neither depth nor sharing costs anything.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::draft::Draft;
use super::lookup::{Key, Lookup, Pending};
use crate::error::{Result, show};
use crate::model::probability::ufunc::{self, UFUNCS};
use crate::real::Real;
use crate::refuse;

/// The most distinct operations and operands in one expression: ten for each of the most parameters.
pub const MAX_NODES: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    pub start: Option<Real>,
    pub lower: Option<Real>,
    pub upper: Option<Real>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Node {
    Number(Real),
    Param(Box<Param>),
    Column(String),
    /// The variable of a `Density`.
    X,
    /// A function, and the positions of its operands among the earlier nodes.
    Apply(Cow<'static, str>, SmallVec<[u32; 4]>),
    Lookup(Box<Lookup>),
    Pending(Box<Pending>),
}

impl Node {
    /// The positions of the earlier nodes that it reads.
    pub(super) fn operands_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Apply(_, args) => args,
            Self::Lookup(lookup) => match &mut lookup.key {
                Key::Node(at) => std::slice::from_mut(at),
                Key::Column(_) => &mut [],
            },
            _ => &mut [],
        }
    }

    /// The column that it reads by name.
    pub(super) fn column(&self) -> Option<&String> {
        match self {
            Self::Column(name) => Some(name),
            Self::Lookup(lookup) => {
                if let Key::Column(name) = &lookup.key {
                    Some(name)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    pub(super) fn has_params(&self) -> bool {
        match self {
            Self::Lookup(lookup) => lookup.entries.iter().any(|(_, entry)| entry.has_params()),
            other => matches!(other, Self::Param(_) | Self::Pending(_)),
        }
    }
}

/// Nodes in order of evaluation; the last is the value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula(pub(crate) Vec<Node>);

/// The name of a function that expressions know, and that takes this many operands.
pub(super) fn checked_call(name: &str, operands: Option<usize>) -> Result<&'static str> {
    match ufunc::find(name) {
        Some(i) if Some(UFUNCS[i].arity) == operands => Ok(UFUNCS[i].name),
        Some(_) => refuse!(Model, "an expression calls {name} with the wrong operands"),
        None => {
            let known: Vec<_> = UFUNCS.iter().map(|ufunc| ufunc.name).collect();
            refuse!(Model, "an expression cannot use {name}; it can use {}", known.join(", "))
        }
    }
}

impl Param {
    pub fn named(name: String) -> Self {
        Self { name, start: None, lower: None, upper: None }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let name = &self.name;
        let (lower, upper) =
            (self.lower.map_or(f64::NEG_INFINITY, |x| x.0), self.upper.map_or(f64::INFINITY, |x| x.0));
        if name.is_empty() {
            refuse!(Model, "a parameter's name is empty");
        }
        if !(lower < upper) {
            refuse!(
                Model,
                "parameter '{name}' has lower={} and upper={}; lower must be less",
                show(lower),
                show(upper)
            );
        }
        match self.start {
            Some(Real(start)) if !(start.is_finite() && lower <= start && start <= upper) => {
                refuse!(
                    Model,
                    "parameter '{name}' has start={}; it must be finite and within its bounds",
                    show(start)
                )
            }
            _ => Ok(()),
        }
    }
}

impl Formula {
    pub fn number(value: f64) -> Self {
        Self(vec![Node::Number(Real(value))])
    }

    pub fn param(param: Param) -> Result<Self> {
        param.check()?;
        Ok(Self(vec![Node::Param(Box::new(param))]))
    }

    pub fn column(name: String) -> Self {
        Self(vec![Node::Column(name)])
    }

    pub fn x() -> Self {
        Self(vec![Node::X])
    }

    pub fn apply(function: &str, operands: impl IntoIterator<Item = Self>) -> Result<Self> {
        Draft::apply(function, operands.into_iter().map(Draft::from))?.finish()
    }

    /// Refuses a formula that is too long, or malformed as one read from a file may be.
    pub fn check(&self) -> Result<()> {
        if self.0.is_empty() || self.0.len() > MAX_NODES {
            refuse!(Model, "an expression has {} distinct terms; the limit is {MAX_NODES}", self.0.len());
        }
        for (at, node) in self.0.iter().enumerate() {
            match node {
                Node::Number(Real(x)) if x.is_nan() => refuse!(Model, "an expression holds NaN"),
                Node::Apply(name, args) => {
                    checked_call(name, args.iter().all(|&arg| (arg as usize) < at).then_some(args.len()))?;
                }
                Node::Lookup(lookup) => lookup.check(at)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn as_number(&self) -> Option<f64> {
        if let [Node::Number(x)] = self.0[..] { Some(x.0) } else { None }
    }

    /// Whether, as a log-density, it has a branch of minus infinity or the logarithm of a branch of 0.
    pub(crate) fn may_vanish(&self) -> bool {
        let is = |at: &u32, value: f64| matches!(self.0[*at as usize], Node::Number(x) if x.0 == value);
        self.0.iter().any(|node| match node {
            Node::Apply(name, args) if ["where", "maximum", "fmax"].contains(&&**name) => {
                args.iter().any(|at| is(at, f64::NEG_INFINITY) || is(at, 0.0))
            }
            _ => false,
        })
    }

    pub(crate) fn has_params(&self) -> bool {
        self.0.iter().any(Node::has_params)
    }

    pub(crate) fn has_columns(&self) -> bool {
        self.0.iter().any(|node| node.column().is_some() || matches!(node, Node::Pending(_)))
    }
}
