//! Checks what the user wrote, and resolves its names.

mod categorical;
mod channels;
mod lookup;
mod names;
mod parts;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::resolved::{Definition, Step};
use super::{
    Arg, Constraint, Formula, Measured, Model, ModelSpec, Param, Parameter, Part, Pending, Transform, cache,
};
use crate::data::Level;
use crate::error::Result;
use crate::real::Real;
use crate::refuse;
use parts::Site;

/// The most columns, components and free parameters in one model.
const MAX_PARTS: usize = 2000;

#[derive(Default)]
struct Resolver {
    constants: Vec<f64>,
    parameters: Vec<Parameter>,
    declared: Vec<Param>,
    by_name: FxHashMap<String, usize>,
    columns: Vec<String>,
    levels: Vec<(usize, Vec<Level>)>,
    /// The columns whose values stand in expressions as numbers.
    numeric: Vec<usize>,
    pending: Vec<Pending>,
    by_level: Vec<String>,
    /// For each modelled column, whether its law has been passed, so that `col` may name it.
    passed: Vec<bool>,
    /// The name of the part of a `Simultaneous` that it is in, if any.
    channel: String,
    parts: usize,
    /// The means, sigmas and correlations of multivariate normals, which have a limit of their own.
    moments: usize,
    extended: bool,
    /// The parameters that are given yields or weights.
    amounts: Vec<usize>,
}

impl Model {
    pub fn new(spec: ModelSpec) -> Result<Self> {
        Self::define(Definition::of(spec))
    }

    pub fn define(definition: Definition) -> Result<Self> {
        let spec = &definition.spec;
        spec.check_depth(0)?;
        if let ModelSpec::Simultaneous(parts) = spec {
            channels::check_names(parts)?;
        }
        let columns = spec.own_columns()?;
        let modelled = columns.len();
        if modelled > MAX_PARTS {
            refuse!(Model, "the model has {modelled} columns; the limit is {MAX_PARTS}");
        }
        let mut this = Resolver { columns, passed: vec![false; modelled], ..Resolver::default() };
        let all: Vec<usize> = (0..modelled).collect();
        let site = Site { prefix: "", columns: &all, truncation: [&None, &None], in_mixture: false };
        let (mut root, channels) = match spec {
            ModelSpec::Simultaneous(parts) => this.channels(parts)?,
            _ => (this.part(spec, site)?, Vec::new()),
        };
        let constraints =
            definition.constraints.iter().map(|(name, spec)| this.constraint(name, spec, &definition));
        let constraints = constraints.collect::<Result<Vec<_>>>()?;
        let mut limit = |edge: Real| edge.0.is_finite().then(|| Arg(smallvec![this.constant(edge.0)]));
        let ranges: Vec<_> = definition
            .ranges
            .iter()
            .map(|range| range.map_or([None, None], |edges| edges.map(&mut limit)))
            .collect();
        this.mark_dips(&mut root);
        this.apply_bounds()?;
        this.check_numeric()?;
        let Resolver { constants, parameters, columns, levels, pending, by_level, .. } = this;
        let runs = parameters.chunk_by(|a, b| a.transform == b.transform);
        let transforms: Vec<(Transform, usize)> = runs.map(|run| (run[0].transform, run.len())).collect();
        let key =
            cache::transcribe((&root, &constraints, &ranges, transforms, constants.len(), columns.len()));
        let mut model = Self {
            definition,
            root,
            constraints,
            ranges,
            constants,
            parameters,
            columns,
            levels,
            pending,
            by_level,
            modelled,
            channels,
            key,
        };
        model.imply_bounds();
        Ok(model)
    }

    /// Resolves an expression of this model's parameters, and returns it with the constants it needs.
    pub fn resolve(parameters: &[String], formula: &Formula) -> Result<(Arg, Vec<f64>)> {
        let mut this = Resolver { moments: parameters.len(), ..Resolver::default() };
        for name in parameters {
            this.param(&Param::named(name.clone()))?;
        }
        let arg = this.formula(formula, false)?;
        match (this.parameters.get(parameters.len()), this.columns.first()) {
            (Some(extra), _) => {
                refuse!(Model, "the fit has no parameter '{}'; it has {}", extra.name, parameters.join(", "))
            }
            (_, Some(column)) => {
                refuse!(Model, "the expression uses col('{column}'); it may use only parameters")
            }
            _ => Ok((arg, this.constants)),
        }
    }
}

impl Resolver {
    fn constraint(
        &mut self,
        measured: &Measured,
        spec: &ModelSpec,
        definition: &Definition,
    ) -> Result<Constraint> {
        let (names, label) = (measured.names(), measured.label());
        let mut of = Vec::new();
        for (k, name) in names.iter().enumerate() {
            let fixed = definition.fixed.iter().find(|(fixed, _)| fixed == name);
            of.push(Arg(smallvec![match (self.by_name.get(name), fixed) {
                _ if names[..k].contains(name) => refuse!(Model, "a constraint names '{name}' twice"),
                (Some(&index), _) => Step::Param(index as u32),
                (None, Some((_, value))) => self.constant(value.0),
                (None, None) =>
                    refuse!(Model, "constraints names '{name}', which is not a parameter of the model"),
            }]));
        }
        let is_fixed = |spec: &Model| spec.parameters.is_empty() && spec.columns.len() == spec.modelled;
        let Some(spec) = Model::new(spec.clone()).ok().filter(is_fixed) else {
            refuse!(
                Model,
                "the constraint on {label} must be a distribution with nothing free, and no col()"
            );
        };
        if matches!(&spec.root, Part::Gaussian(gaussian) if !gaussian.transforms.is_empty()) {
            refuse!(
                Model,
                "the constraint on {label} has transforms, which a measurement's error cannot have"
            );
        }
        if spec.modelled != names.len() {
            refuse!(
                Model,
                "the constraint on {label} is a distribution of {} column(s); one name takes one, and a tuple of names a MultivariateNormal of as many",
                spec.modelled
            );
        }
        let constraint = Constraint { of, first_constant: self.constants.len(), spec: Arc::new(spec) };
        self.constants.extend(&constraint.spec.constants);
        if let Some(parameter) = constraint.of[0].as_param().map(|i| &mut self.parameters[i]) {
            let [lower, upper] = constraint.range();
            (parameter.lower, parameter.upper) = (parameter.lower.max(lower), parameter.upper.min(upper));
        }
        Ok(constraint)
    }
}
