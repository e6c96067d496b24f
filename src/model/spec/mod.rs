//! A model as the user wrote it.

pub(crate) mod constraint;
pub(crate) mod display;
pub(crate) mod draft;
pub(crate) mod fix;
pub(crate) mod formula;
mod levels;
pub(crate) mod lookup;
mod marginal;
mod shift;

use serde::{Deserialize, Serialize};

use self::formula::Node;
use super::{Asinh, Formula};
use crate::data::Level;
use crate::error::{Result, show};
use crate::real::Real;
use crate::refuse;

/// The deepest nesting of mixtures and joint models.
const MAX_DEPTH: usize = 16;

/// An argument: `None` if it was left out.
pub type Slot = Option<Formula>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ModelSpec {
    Family {
        name: String,
        args: Vec<Slot>,
    },
    Density {
        logpdf: Formula,
        support: [Real; 2],
    },
    /// A probability for each level. With none, it learns its levels from the data.
    Categorical {
        levels: Vec<Level>,
        probs: Vec<Slot>,
    },
    /// `None` leaves a side open.
    Truncated {
        spec: Box<ModelSpec>,
        low: Option<Formula>,
        high: Option<Formula>,
    },
    Mixture {
        components: Vec<Component>,
        extended: bool,
    },
    /// Each list is empty if it is all left out. Correlations run (0,1), (0,2), ..., (1,2), ...
    MultivariateNormal {
        mu: Vec<Slot>,
        sigma: Vec<Slot>,
        corr: Vec<Slot>,
        shrink: Option<Shrink>,
        /// The arguments are those of the columns under these.
        transforms: Vec<Option<Asinh>>,
    },
    /// Distributions of named columns, each given those before it.
    Joint(Vec<(Vec<String>, ModelSpec)>),
    /// Named parts, each with rows of its own.
    Simultaneous(Vec<(String, ModelSpec)>),
    /// A mixture under limits that differ by row. They select from the whole, so its weights are the
    /// population's, where `Truncated` cuts each component on its own.
    Selected {
        spec: Box<ModelSpec>,
        low: Option<Formula>,
        high: Option<Formula>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    pub name: String,
    pub spec: ModelSpec,
    pub weight: Slot,
}

/// The share that a fit takes off each correlation of a multivariate normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shrink {
    /// The one that gives them the least squared error, as the rows estimate it.
    Auto,
    By(Real),
}

impl Shrink {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self::By(Real(share)) if !(0.0..=1.0).contains(&share) => {
                refuse!(
                    Model,
                    "MultivariateNormal's shrink is {}; it must be 'auto', or lie between 0 and 1",
                    show(share)
                )
            }
            _ => Ok(()),
        }
    }
}

impl ModelSpec {
    /// A multivariate normal from its means and its covariance matrix, either of which may be absent.
    pub fn multivariate_normal(
        mu: Vec<Slot>,
        cov: Option<&[Vec<f64>]>,
        shrink: Option<Shrink>,
        transforms: Vec<Option<Asinh>>,
    ) -> Result<Self> {
        transforms.iter().flatten().try_for_each(|own| own.check())?;
        let transforms = if transforms.iter().any(Option::is_some) { transforms } else { Vec::new() };
        if cov.is_some() && shrink.is_some() {
            refuse!(
                Model,
                "MultivariateNormal's shrink acts on a fitted covariance, and cannot go with a given cov"
            );
        }
        shrink.map_or(Ok(()), Shrink::check)?;
        let Some(cov) = cov else {
            return Ok(Self::MultivariateNormal { mu, sigma: vec![], corr: vec![], shrink, transforms });
        };
        let size = cov.len();
        if size == 0 || cov.iter().any(|row| row.len() != size) || !(mu.is_empty() || mu.len() == size) {
            refuse!(Model, "MultivariateNormal's cov must be a square matrix with a row for each mean");
        }
        let sigma: Vec<f64> = (0..size).map(|i| cov[i][i].sqrt()).collect();
        let mut corr = Vec::new();
        for (i, j) in pairs(size) {
            if !((cov[i][j] - cov[j][i]).abs() <= 1e-10 * sigma[i] * sigma[j]) {
                let (a, b) = (show(cov[i][j]), show(cov[j][i]));
                refuse!(
                    Model,
                    "MultivariateNormal's cov has {a} at [{i}, {j}] and {b} at [{j}, {i}]; it must be symmetric and positive definite"
                );
            }
            corr.push(Some(Formula::number(cov[i][j] / sigma[i] / sigma[j])));
        }
        Ok(Self::MultivariateNormal {
            mu,
            sigma: sigma.into_iter().map(|s| Some(Formula::number(s))).collect(),
            corr,
            shrink,
            transforms,
        })
    }

    pub fn truncate(&self, low: Option<Formula>, high: Option<Formula>) -> Result<Self> {
        let open = |limit: Option<Formula>, end: f64| limit.filter(|limit| limit.as_number() != Some(end));
        let (low, high) = (open(low, f64::NEG_INFINITY), open(high, f64::INFINITY));
        let (spec, low, high) = match self {
            Self::Truncated { spec, low: was_low, high: was_high }
            | Self::Selected { spec, low: was_low, high: was_high } => {
                (spec.clone(), tighter(low, was_low, "maximum")?, tighter(high, was_high, "minimum")?)
            }
            _ => (Box::new(self.clone()), low, high),
        };
        Ok(
            match matches!(*spec, Self::Mixture { extended: false, .. })
                && low.iter().chain(&high).any(Formula::has_columns)
            {
                true => Self::Selected { spec, low, high },
                false => Self::Truncated { spec, low, high },
            },
        )
    }

    /// The number of columns that it models, unless that is left to its place in a `Model`.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Family { .. } | Self::Density { .. } | Self::Categorical { .. } => Some(1),
            Self::Mixture { components, .. } if components.is_empty() => Some(1),
            Self::Truncated { spec, .. } | Self::Selected { spec, .. } => spec.width(),
            Self::Mixture { components, .. } => {
                components.iter().find_map(|component| component.spec.width())
            }
            Self::MultivariateNormal { mu, sigma, transforms, .. } => {
                Some(mu.len().max(sigma.len()).max(transforms.len())).filter(|&width| width > 0)
            }
            Self::Joint(parts) => Some(parts.iter().map(|(names, _)| names.len()).sum()),
            Self::Simultaneous(parts) => Some(parts.iter().filter_map(|(_, spec)| spec.width()).sum()),
        }
    }

    /// The columns that it names.
    pub fn column_names(&self) -> Option<Vec<String>> {
        match self {
            Self::Joint(parts) => Some(parts.iter().flat_map(|(names, _)| names.clone()).collect()),
            Self::Simultaneous(_) => self.own_columns().ok(),
            Self::Truncated { spec, .. } | Self::Selected { spec, .. } => spec.column_names(),
            Self::Mixture { components, .. } => {
                components.iter().find_map(|component| component.spec.column_names())
            }
            _ => None,
        }
    }

    /// The columns that it models where it stands alone. A lone distribution's has an empty name.
    pub(super) fn own_columns(&self) -> Result<Vec<String>> {
        if let Self::Simultaneous(parts) = self {
            let mut columns = Vec::new();
            for (name, spec) in parts {
                columns.extend(spec.own_columns()?.iter().map(|column| column_path(name, column)));
            }
            return Ok(columns);
        }
        Ok(match (self.column_names(), self.width()) {
            (Some(names), _) if names.is_empty() => refuse!(Model, "a Model needs at least one column"),
            (Some(names), _) if names.contains(&String::new()) => refuse!(Model, "a column's name is empty"),
            (Some(names), _) => names,
            (None, Some(1)) => vec![String::new()],
            (None, Some(width)) => (0..width).map(|i| format!("x{i}")).collect(),
            (None, None) => refuse!(Model, "name its columns: Model({{('a', 'b'): MultivariateNormal()}})"),
        })
    }

    /// What was written for each of a model's factors.
    pub(super) fn factors(&self) -> Vec<&Self> {
        match self {
            Self::Joint(parts) => parts.iter().map(|(_, spec)| spec).collect(),
            Self::Simultaneous(parts) => parts.iter().flat_map(|(_, spec)| spec.factors()).collect(),
            _ => vec![self],
        }
    }

    fn factors_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Joint(parts) => parts.iter_mut().map(|(_, spec)| spec).collect(),
            Self::Simultaneous(parts) => parts.iter_mut().flat_map(|(_, spec)| spec.factors_mut()).collect(),
            _ => vec![self],
        }
    }

    /// Calls `visit` on each node of each expression in it.
    fn for_each_node(&mut self, visit: &mut impl FnMut(&mut Node)) {
        self.for_each_formula(&mut |formula| formula.0.iter_mut().for_each(&mut *visit));
    }

    fn for_each_formula(&mut self, visit: &mut dyn FnMut(&mut Formula)) {
        let formulas: Vec<&mut Formula> = match self {
            Self::Family { args, .. } | Self::Categorical { probs: args, .. } => {
                args.iter_mut().flatten().collect()
            }
            Self::Density { logpdf, .. } => vec![logpdf],
            Self::Truncated { spec, low, high } | Self::Selected { spec, low, high } => {
                spec.for_each_formula(visit);
                low.iter_mut().chain(high).collect()
            }
            Self::Mixture { components, .. } => {
                components.iter_mut().for_each(|own| own.spec.for_each_formula(visit));
                components.iter_mut().filter_map(|own| own.weight.as_mut()).collect()
            }
            Self::MultivariateNormal { mu, sigma, corr, .. } => {
                mu.iter_mut().chain(sigma).chain(corr).flatten().collect()
            }
            Self::Joint(_) | Self::Simultaneous(_) => {
                return self.factors_mut().into_iter().for_each(|spec| spec.for_each_formula(visit));
            }
        };
        formulas.into_iter().for_each(visit);
    }

    pub fn check_depth(&self, above: usize) -> Result<()> {
        if above > MAX_DEPTH {
            refuse!(Model, "the model is nested too deeply; the limit is {MAX_DEPTH} levels");
        }
        match self {
            Self::Truncated { spec, .. } | Self::Selected { spec, .. } => spec.check_depth(above + 1),
            Self::Mixture { components, .. } => {
                components.iter().try_for_each(|c| c.spec.check_depth(above + 1))
            }
            Self::Joint(parts) => parts.iter().try_for_each(|(_, spec)| spec.check_depth(above + 1)),
            Self::Simultaneous(parts) => parts.iter().try_for_each(|(_, spec)| spec.check_depth(above + 1)),
            _ => Ok(()),
        }
    }
}

/// The tighter of two limits of a truncation; `by` is "maximum" for lower limits.
pub(super) fn tighter(new: Option<Formula>, old: &Option<Formula>, by: &str) -> Result<Option<Formula>> {
    let (Some(a), Some(b)) = (&new, old) else { return Ok(new.or(old.clone())) };
    Ok(Some(match (a.as_number(), b.as_number()) {
        (Some(a), Some(b)) if !a.is_nan() => {
            Formula::number(if (by == "maximum") == (a > b) { a } else { b })
        }
        _ => Formula::apply(by, [a.clone(), b.clone()])?,
    }))
}

/// The pairs `i < j` in the order of a multivariate normal's correlations.
pub fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |i| (i + 1..size).map(move |j| (i, j)))
}

/// Where the pair `i < j` stands among the [`pairs`].
pub fn pair_place(size: usize, i: usize, j: usize) -> usize {
    i * (2 * size - i - 1) / 2 + (j - i - 1)
}

/// The pair that stands at a `place` among the [`pairs`].
pub fn pair_at(size: usize, place: usize) -> (usize, usize) {
    // Counted from the end, the rows hold 1, 2, 3, ... pairs.
    let back = size * (size - 1) / 2 - 1 - place;
    let row = ((8 * back + 1).isqrt() - 1) / 2;
    (size - 2 - row, size - 1 - (back - row * (row + 1) / 2))
}

/// The name of a left-out argument, or the prefix of what lies under `part`.
pub(super) fn path(prefix: &str, part: &str) -> String {
    if prefix.is_empty() { part.into() } else { [prefix, ".", part].concat() }
}

/// The name in a simultaneous model of a column of one of its parts.
pub(super) fn column_path(part: &str, column: &str) -> String {
    if column.is_empty() { part.into() } else { path(part, column) }
}

/// The names of a multivariate normal's means, sigmas and correlations.
pub(super) fn gaussian_names(prefix: &str, columns: &[String]) -> [Vec<String>; 3] {
    let each = |what| columns.iter().map(|column| path(&path(prefix, column), what)).collect();
    let corr =
        pairs(columns.len()).map(|(i, j)| path(prefix, &format!("{}:{}.corr", columns[i], columns[j])));
    [each("mu"), each("sigma"), corr.collect()]
}

/// The prefix for a joint model's part. A distribution of several columns names its parameters by them itself.
pub(super) fn part_prefix(prefix: &str, columns: &[String], spec: &ModelSpec) -> String {
    match (columns, spec) {
        (_, ModelSpec::MultivariateNormal { .. }) | ([_, _, ..], _) => prefix.into(),
        _ => path(prefix, &columns.concat()),
    }
}

pub(super) fn level_name(prefix: &str, level: &Level) -> String {
    path(prefix, &format!("p[{level}]"))
}

pub(super) fn weight_name(prefix: &str, component: &str, extended: bool) -> String {
    path(&path(prefix, component), if extended { "yield" } else { "weight" })
}
