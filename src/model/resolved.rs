//! A model with its names resolved and its numbers set apart, so that like models share tapes.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::density::Density;
use super::probability::asinh::Asinh;
use super::probability::selection::Truncation;
use super::probability::ufunc::UFUNCS;
use super::{Constraint, Measured, ModelSpec, Pending, Shrink};
use crate::data::{Channel, Level};
use crate::error::{Error, Result};
use crate::family::{Categorical, Family};
use crate::real::Real;
use crate::refuse;

/// Everything that defines a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub spec: ModelSpec,
    /// Outside measurements of parameters.
    pub constraints: Vec<(Measured, ModelSpec)>,
    /// What `fix` has taken out of it.
    pub fixed: Vec<(String, Real)>,
    /// For each extended mixture: the outer edges of a histogram that holds only some of its rows. It stops at
    /// the last that has any.
    pub ranges: Vec<Option<[Real; 2]>>,
}

impl Definition {
    pub fn of(spec: ModelSpec) -> Self {
        Self { spec, constraints: Vec::new(), fixed: Vec::new(), ranges: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Model {
    pub definition: Definition,
    pub root: Part,
    pub constraints: Vec<Constraint>,
    /// The definition's `ranges`.
    pub ranges: Vec<Truncation>,
    pub constants: Vec<f64>,
    pub parameters: Vec<Parameter>,
    /// The modelled columns, then the covariates. A lone distribution's column has an empty name.
    pub columns: Vec<String>,
    /// The categorical ones among them, each with its levels.
    pub(super) levels: Vec<(usize, Vec<Level>)>,
    pub modelled: usize,
    /// The parts of a `Simultaneous`; otherwise none.
    pub channels: Vec<Channel>,
    /// The parts whose parameters only data can list.
    pub pending: Vec<Pending>,
    /// The names that stand for a parameter of each level.
    pub(super) by_level: Vec<String>,
    /// Equal for models that differ only in names and constants.
    pub(super) key: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub transform: Transform,
    pub start: Option<f64>,
    /// The user's bounds, narrowed to the domain's.
    pub lower: f64,
    pub upper: f64,
    /// How many arguments and expressions use it.
    pub uses: usize,
}

/// The coordinate in which a fit moves a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    Linear,
    Log,
    Logit,
    Reciprocal,
    /// One of the free weights of a mixture, or probabilities of a `Categorical`. They are scaled to add up to what the others leave.
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Constant(u32),
    Param(u32),
    Column(u32),
    X,
    /// A whole power of an earlier step.
    Power(u32, i32),
    /// A ufunc's index, and the earlier steps that are its operands.
    Apply(u8, [u32; 3]),
    /// The value whose code is that of the step `key`. From `first` on stand `count` codes, rising, and then as
    /// many values. All of those are constants or parameters.
    Pick {
        key: u32,
        first: u32,
        count: u32,
    },
}

/// A resolved expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Arg(pub(super) SmallVec<[Step; 1]>);

#[derive(Clone, Hash)]
pub enum Part {
    Leaf(Leaf),
    Gaussian(Gaussian),
    Mixture(Mixture),
    Joint(Vec<Part>),
}

/// A law of one column that is not a mixture.
#[derive(Clone, Hash)]
pub struct Leaf {
    pub column: usize,
    pub family: Shape,
    pub args: Vec<Arg>,
    pub truncation: Truncation,
}

#[derive(Clone)]
pub enum Shape {
    Family(&'static dyn Family),
    Density(Arc<Density>),
    /// With how each probability is set.
    Categorical(Arc<Categorical>, Vec<Weight>),
}

#[derive(Clone)]
pub struct Gaussian {
    pub columns: Vec<usize>,
    pub mu: Vec<Arg>,
    pub sigma: Vec<Arg>,
    pub corr: Vec<Arg>,
    /// `None` if there are no free correlations, or they are to stay as they are found.
    pub shrink: Option<Shrink>,
    /// One for each column, or empty if no column has any.
    pub transforms: Vec<Option<Asinh>>,
}

#[derive(Clone, Hash)]
pub struct Mixture {
    pub parts: Vec<Part>,
    pub weights: Vec<Weight>,
    pub extended: bool,
    /// Limits that select rows from the whole mixture, so that its weights are the population's.
    pub truncation: Truncation,
    /// The components whose yields or weights may be negative.
    pub dips: Vec<usize>,
}

#[derive(Clone, Hash)]
pub enum Weight {
    Given(Arg),
    /// A parameter of transform `Share`.
    Share(usize),
    /// What the others leave.
    Rest,
}

impl Deref for Shape {
    type Target = dyn Family;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Family(family) => *family,
            Self::Density(density) => &**density,
            Self::Categorical(family, _) => &**family,
        }
    }
}

impl Hash for Gaussian {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.columns, &self.mu, &self.sigma, self.shrink, &self.transforms).hash(state);
        // There may be half a million correlations, nearly always numbered in a row.
        let follows = |a: &Arg, b: &Arg| match (&a.0[..], &b.0[..]) {
            ([Step::Param(a)], [Step::Param(b)]) | ([Step::Constant(a)], [Step::Constant(b)]) => a + 1 == *b,
            _ => false,
        };
        self.corr.chunk_by(follows).for_each(|run| (&run[0], run.len()).hash(state));
    }
}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
        match self {
            Self::Family(_) => {}
            Self::Density(density) => density.hash(state),
            Self::Categorical(family, weights) => {
                weights.iter().map(|weight| weight.share().is_some()).collect::<Vec<_>>().hash(state);
                family.codes().iter().for_each(|code| code.to_bits().hash(state));
            }
        }
    }
}

impl Step {
    /// The earlier steps that it reads.
    pub(super) fn operands(self) -> Vec<usize> {
        match self {
            Self::Power(base, _) => vec![base as usize],
            Self::Apply(ufunc, args) => {
                args[..UFUNCS[ufunc as usize].arity].iter().map(|&at| at as usize).collect()
            }
            Self::Pick { key, first, count } => {
                [key].into_iter().chain(first..first + 2 * count).map(|at| at as usize).collect()
            }
            _ => vec![],
        }
    }

    /// Whether it calls one of these functions.
    pub(super) fn calls(self, names: &[&str]) -> bool {
        matches!(self, Self::Apply(i, _) if names.contains(&UFUNCS[usize::from(i)].name))
    }

    /// The operands that place its kink, if it has one as `maximum` has.
    pub(super) fn kinks(self) -> Vec<usize> {
        let mut operands = self.operands();
        if !self.calls(&["absolute", "fabs", "maximum", "minimum", "fmax", "fmin"]) {
            operands.truncate(usize::from(self.calls(&["where"])));
        }
        operands
    }
}

impl Arg {
    pub fn as_param(&self) -> Option<usize> {
        if let [Step::Param(index)] = self.0[..] { Some(index as usize) } else { None }
    }

    /// The parameters that it is in some row: the one that it is, or those of a column's levels.
    pub fn bare_params(&self) -> impl Iterator<Item = usize> {
        let steps = match self.0[self.0.len() - 1] {
            Step::Pick { first, count, .. } => &self.0[(first + count) as usize..][..count as usize],
            _ if self.0.len() == 1 => &self.0[..],
            _ => &[],
        };
        steps
            .iter()
            .filter_map(|step| if let Step::Param(index) = step { Some(*index as usize) } else { None })
    }

    /// Whether it is a plain number, and so was checked when the model was made.
    pub fn is_constant(&self) -> bool {
        matches!(self.0[..], [Step::Constant(_)])
    }

    /// Its place among the model's constants, if it is a plain number.
    pub fn as_constant(&self) -> Option<usize> {
        if let [Step::Constant(index)] = self.0[..] { Some(index as usize) } else { None }
    }

    pub fn params(&self) -> impl Iterator<Item = usize> {
        self.0
            .iter()
            .filter_map(|step| if let Step::Param(index) = step { Some(*index as usize) } else { None })
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.0
            .iter()
            .filter_map(|step| if let Step::Column(index) = step { Some(*index as usize) } else { None })
    }
}

impl Part {
    /// Calls `visit` on it and on each part under it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        if let Self::Mixture(Mixture { parts, .. }) | Self::Joint(parts) = self {
            parts.iter().for_each(|part| part.walk(visit));
        }
    }

    pub fn leaves(&self) -> Vec<&Leaf> {
        let mut found = Vec::new();
        self.walk(&mut |part| found.extend(if let Self::Leaf(leaf) = part { Some(leaf) } else { None }));
        found
    }

    pub fn mixtures(&self) -> Vec<&Mixture> {
        let mut found = Vec::new();
        self.walk(&mut |part| {
            found.extend(if let Self::Mixture(mixture) = part { Some(mixture) } else { None })
        });
        found
    }

    /// The weights of each mixture and the probabilities of each `Categorical`, where some are free shares of 1.
    pub fn simplexes(&self) -> Vec<&[Weight]> {
        let mut found = Vec::new();
        self.walk(&mut |part| {
            let weights = match part {
                Self::Mixture(Mixture { weights, .. })
                | Self::Leaf(Leaf { family: Shape::Categorical(_, weights), .. }) => &weights[..],
                _ => &[],
            };
            found.extend(weights.iter().any(|weight| weight.share().is_some()).then_some(weights));
        });
        found
    }

    /// The parts whose log-densities add up to its own.
    pub fn factors(&self) -> &[Self] {
        if let Self::Joint(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// The columns that it models.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Leaf(leaf) => vec![leaf.column],
            Self::Gaussian(gaussian) => gaussian.columns.clone(),
            Self::Mixture(mixture) => mixture.parts[0].columns(),
            Self::Joint(parts) => parts.iter().flat_map(Self::columns).collect(),
        }
    }

    /// Every expression in it.
    pub fn args(&self) -> Vec<&Arg> {
        let mut found = Vec::new();
        self.walk(&mut |part| match part {
            Self::Leaf(leaf) => found.extend(leaf.args.iter().chain(leaf.truncation.iter().flatten())),
            Self::Gaussian(g) => found.extend(g.mu.iter().chain(&g.sigma).chain(&g.corr)),
            Self::Mixture(mixture) => {
                found.extend(mixture.given().chain(mixture.truncation.iter().flatten()))
            }
            Self::Joint(_) => {}
        });
        found
    }
}

impl Weight {
    /// The parameter that it is, if it is a free share.
    pub fn share(&self) -> Option<usize> {
        if let Self::Share(i) = self { Some(*i) } else { None }
    }

    pub fn given(&self) -> Option<&Arg> {
        if let Self::Given(arg) = self { Some(arg) } else { None }
    }
}

impl Leaf {
    /// Its family and how each probability is set, if it is a `Categorical`.
    pub fn categorical(&self) -> Option<(&Categorical, &[Weight])> {
        if let Shape::Categorical(family, weights) = &self.family { Some((family, weights)) } else { None }
    }
}

impl Model {
    /// Whether its data is a table, and not one bare column.
    pub fn is_table(&self) -> bool {
        !self.columns[0].is_empty()
    }

    /// How messages speak of a column.
    pub fn label(&self, column: usize) -> String {
        if self.columns[column].is_empty() {
            "the data".into()
        } else {
            format!("column '{}'", self.columns[column])
        }
    }

    pub fn is_discrete(&self, column: usize) -> bool {
        self.root.leaves().iter().any(|leaf| leaf.column == column && leaf.family.is_discrete())
    }

    /// Its extended mixtures, of which each part of a simultaneous model may have one.
    pub fn all_extended(&self) -> SmallVec<[&Mixture; 1]> {
        let factors = self.root.factors().iter();
        factors
            .filter_map(|part| if let Part::Mixture(m) = part { m.extended.then_some(m) } else { None })
            .collect()
    }

    /// The first of those, if it has any.
    pub fn extended(&self) -> Option<&Mixture> {
        self.all_extended().first().copied()
    }

    /// The parameters that move a kink of a `Density`.
    pub fn kink_params(&self) -> Vec<usize> {
        let of = |leaf: &Leaf| match &leaf.family {
            Shape::Density(shape) => shape.kink_args().filter_map(|k| leaf.args[k].as_param()).collect(),
            Shape::Family(_) | Shape::Categorical(..) => Vec::new(),
        };
        self.root.leaves().into_iter().flat_map(of).collect()
    }

    /// The parameters inside the components of mixtures.
    pub fn component_params(&self) -> Vec<usize> {
        self.root
            .mixtures()
            .iter()
            .flat_map(|mixture| &mixture.parts)
            .flat_map(Part::args)
            .flat_map(Arg::params)
            .collect()
    }

    pub fn has_density(&self) -> bool {
        self.root.leaves().iter().any(|leaf| leaf.family.density().is_some())
    }

    /// Whether it has components with parameters, all with a start. The maximum beside that is then meant.
    pub fn has_started_shapes(&self, start: &[Option<f64>]) -> bool {
        let shapes = self.component_params();
        !shapes.is_empty() && shapes.iter().all(|&i| start[i].is_some())
    }

    /// The parameters, less one for each set of free shares, which must add up to 1.
    pub fn degrees_of_freedom(&self) -> usize {
        self.parameters.len() - self.root.simplexes().len()
    }

    /// The names of some parameters, for a message.
    pub fn names(&self, indices: impl IntoIterator<Item = usize>) -> String {
        let mut names: Vec<_> =
            indices.into_iter().take(13).map(|i| format!("'{}'", self.parameters[i].name)).collect();
        if names.len() == 13 {
            names[12] = "...".into();
        }
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }

    pub fn parameter(&self, name: &str) -> Result<usize> {
        self.parameters.iter().position(|p| p.name == name).ok_or_else(|| {
            let known = self.names(0..self.parameters.len());
            Error::Model(format!("the model has no free parameter '{name}'; its free parameters are {known}"))
        })
    }

    /// Refuses a model with anything free.
    pub fn require_fixed(&self) -> Result<()> {
        self.require_expanded()?;
        let is_blank = |leaf: &&Leaf| leaf.categorical().is_some_and(|(_, weights)| weights.is_empty());
        if self.has_levels() && self.root.leaves().iter().any(is_blank) {
            refuse!(
                Model,
                "Categorical() has no levels yet; give it probabilities, or fit it and use the fit's .model"
            );
        }
        if !self.parameters.is_empty() {
            let free = self.names(0..self.parameters.len());
            refuse!(
                Model,
                "the model has free parameters ({free}); give them values, or fit it and use the fit's .model"
            );
        }
        Ok(())
    }
}

impl Serialize for Model {
    fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        self.definition.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        Self::define(Definition::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}
