//! A user's expression, kept flat so that neither depth nor sharing costs anything.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::error::{Result, show};
use crate::model::probability::ufunc::{self, UFUNCS};
use crate::real::Real;
use crate::refuse;

/// The most distinct operations and operands in one expression.
pub const MAX_NODES: usize = 5000;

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
    /// A function, and the positions of its operands among the earlier nodes. Each operation copies its
    /// operands' nodes, so these allocate nothing.
    Apply(Cow<'static, str>, SmallVec<[u32; 4]>),
}

/// Nodes in order of evaluation; the last is the value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula(pub(crate) Vec<Node>);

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
        let mut operands = operands.into_iter();
        let mut nodes = operands.next().map_or(Vec::new(), |first| first.0);
        let mut roots: SmallVec<_> = smallvec![nodes.len().wrapping_sub(1) as u32];
        for operand in operands {
            let known: FxHashMap<&Node, u32> = nodes.iter().zip(0..).collect();
            let (mut moved, mut added) = (Vec::<u32>::new(), Vec::new());
            for mut node in operand.0 {
                if let Node::Apply(_, args) = &mut node {
                    args.iter_mut().for_each(|arg| *arg = moved[*arg as usize]);
                }
                let found = known.get(&node).copied();
                moved.push(found.unwrap_or((nodes.len() + added.len()) as u32));
                added.extend(found.is_none().then_some(node));
            }
            nodes.append(&mut added);
            roots.extend(moved.last().copied());
        }
        let name =
            ufunc::find(function).map_or_else(|| function.to_owned().into(), |i| UFUNCS[i].name.into());
        nodes.push(Node::Apply(name, roots));
        let formula = Self(nodes);
        formula.check_calls_from(formula.0.len() - 1)?;
        Ok(formula)
    }

    /// Refuses a formula that is too long, or malformed as one read from a file may be.
    pub fn check(&self) -> Result<()> {
        self.check_calls_from(0)
    }

    /// The same, where the calls before node `first` are known to be sound.
    fn check_calls_from(&self, first: usize) -> Result<()> {
        if self.0.is_empty() || self.0.len() > MAX_NODES {
            refuse!(Model, "an expression has {} distinct terms; the limit is {MAX_NODES}", self.0.len());
        }
        for (at, node) in self.0.iter().enumerate() {
            match node {
                Node::Number(Real(x)) if x.is_nan() => refuse!(Model, "an expression holds NaN"),
                Node::Apply(name, args) if at >= first => match ufunc::find(name) {
                    Some(i) if UFUNCS[i].arity == args.len() && args.iter().all(|&a| (a as usize) < at) => {}
                    Some(_) => refuse!(Model, "an expression calls {name} with the wrong operands"),
                    None => {
                        let known: Vec<_> = UFUNCS.iter().map(|ufunc| ufunc.name).collect();
                        refuse!(Model, "an expression cannot use {name}; it can use {}", known.join(", "))
                    }
                },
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
        self.0.iter().any(|node| matches!(node, Node::Param(_)))
    }

    pub(crate) fn has_columns(&self) -> bool {
        self.0.iter().any(|node| matches!(node, Node::Column(_)))
    }
}
