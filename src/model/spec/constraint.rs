//! Outside measurements of parameters. Each stands for one more row of data, and is never a prior.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::Censoring;
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::family::{Family, Measurement, Normal, Side};
use crate::model::{Arg, Definition, Formula, Leaf, Model, ModelSpec, Part, Scope, compiled};
use crate::real::Real;
use crate::refuse;

/// The names of the parameters that one constraint measures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measured(pub Vec<String>);

#[derive(Clone)]
pub struct Constraint {
    /// What is measured: parameters, or the numbers at which they are fixed.
    pub of: Vec<Arg>,
    /// The distribution that the user gave, with a column for each of those.
    pub spec: Arc<Model>,
    /// Where the law's constants begin among the model's.
    pub(crate) first_constant: usize,
}

impl Measured {
    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn label(&self) -> String {
        self.names().iter().map(|name| format!("'{name}'")).collect::<Vec<_>>().join(", ")
    }
}

impl Hash for Constraint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.of, &self.spec.key, self.first_constant).hash(state);
    }
}

impl Constraint {
    fn leaf(&self) -> Option<&Leaf> {
        if let Part::Leaf(leaf) = &self.spec.root { Some(leaf) } else { None }
    }

    /// What its law says was measured. Only a fit from a file of format 1 can have a law that says nothing.
    pub fn measurement(&self) -> Option<Measurement> {
        if let Part::Gaussian(_) = self.spec.root {
            return Some(Measurement::Value);
        }
        let leaf = self.leaf().filter(|leaf| leaf.truncation == [None, None])?;
        leaf.family.measurement().filter(|&kind| kind != Measurement::Count || self.argument(0) >= 1.0)
    }

    fn argument(&self, k: usize) -> f64 {
        self.leaf().map_or(f64::NAN, |leaf| self.spec.value(&leaf.args[k], &[]))
    }

    /// Whether a count's exposure is given as its inverse.
    fn has_scale(&self) -> bool {
        self.leaf().is_some_and(|leaf| leaf.family.arguments()[1].name == "scale")
    }

    /// For a count: the events that were seen, and the exposure.
    pub fn count(&self) -> [f64; 2] {
        [self.argument(0) - 1.0, if self.has_scale() { 1.0 / self.argument(1) } else { self.argument(1) }]
    }

    /// Whether its error has ends, which bound the parameter and move with the reading.
    pub fn has_ends(&self) -> bool {
        self.leaf().is_some_and(|leaf| leaf.family.has_jumps())
    }

    /// The values that could have given its reading.
    pub(crate) fn range(&self) -> [f64; 2] {
        match self.measurement() {
            Some(Measurement::Value) if self.has_ends() => [self.argument(0), self.argument(1)],
            Some(Measurement::Logarithm | Measurement::Count) => [0.0, f64::INFINITY],
            _ => [f64::NEG_INFINITY, f64::INFINITY],
        }
    }

    /// The law that would have been written for the measurement after its `moves`.
    fn moved(&self, moves: &[f64]) -> ModelSpec {
        let mut spec = self.spec.definition.spec.clone();
        // Rounding must not take a count below none.
        let least = if self.measurement() == Some(Measurement::Count) { 1.0 } else { f64::MIN };
        let shift = |slot: &mut Option<Formula>, arg: &Arg, by: f64| {
            *slot = Some(Formula::number((self.spec.value(arg, &[]) + by).max(least)));
        };
        match (&mut spec, &self.spec.root) {
            (ModelSpec::MultivariateNormal { mu, .. }, Part::Gaussian(gaussian)) => {
                (0..moves.len()).for_each(|k| shift(&mut mu[k], &gaussian.mu[k], moves[k]));
            }
            (ModelSpec::Family { args, .. }, Part::Leaf(leaf)) => {
                self.readings().for_each(|k| shift(&mut args[k], &leaf.args[k], moves[0]));
            }
            _ => {}
        }
        spec
    }

    /// The arguments of its family that hold what was read: the last but one, or both ends.
    fn readings(&self) -> std::ops::Range<usize> {
        match self.leaf() {
            _ if self.has_ends() => 0..2,
            Some(leaf) if leaf.args.len() > 1 => leaf.args.len() - 2..leaf.args.len() - 1,
            _ => 0..0,
        }
    }

    /// The parameters at which its log-likelihood has a corner.
    pub fn corner_params(&self) -> impl Iterator<Item = usize> {
        let is_so = self.leaf().is_some_and(|leaf| leaf.family.corner().is_some());
        self.of.iter().filter_map(Arg::as_param).filter(move |_| is_so)
    }
}

impl<'g> Scope<'g> {
    /// The log-likelihood of the outside measurements. Each reading adds an input to the data tier, by
    /// which a simulation moves it.
    pub fn constraints(&self, model: &Model) -> Expr<'g> {
        let terms = model.constraints.iter().map(|constraint| {
            let moves = self.graph.inputs(Tier::Data, constraint.of.len());
            self.constraint(constraint, &self.args(&constraint.of), &moves)
        });
        self.graph.terms(terms.collect::<Vec<_>>())
    }

    /// The scope of a constraint's law.
    fn of_spec(&self, constraint: &Constraint) -> Self {
        Scope::bare(self.graph, self.constants[constraint.first_constant..].to_vec(), Vec::new())
    }

    /// The medians of a constraint's law, as starts for what it measures.
    pub fn centres(&self, constraint: &Constraint) -> Vec<Expr<'g>> {
        let own = self.of_spec(constraint);
        match &constraint.spec.root {
            Part::Gaussian(gaussian) => own.args(&gaussian.mu),
            Part::Leaf(leaf) => {
                vec![leaf.family.quantile(self.number(0.5), &own.args(&leaf.args), Side::Lower)]
            }
            _ => Vec::new(),
        }
    }

    /// The values that make a constraint's readings likeliest.
    fn as_read(&self, constraint: &Constraint, moves: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let centres = self.centres(constraint);
        match (constraint.leaf(), constraint.measurement()) {
            (_, Some(Measurement::Logarithm)) => vec![centres[0] * moves[0].exp()],
            (Some(leaf), Some(Measurement::Count)) => {
                let args = self.of_spec(constraint).args(&leaf.args);
                vec![
                    (args[0] - 1.0 + moves[0])
                        * if constraint.has_scale() { args[1] } else { args[1].recip() },
                ]
            }
            _ => centres.into_iter().zip(moves).map(|(centre, &by)| centre + by).collect(),
        }
    }

    /// The log-likelihood of one constraint's readings, at these `values` of what it measures.
    fn constraint(&self, constraint: &Constraint, values: &[Expr<'g>], moves: &[Expr<'g>]) -> Expr<'g> {
        let mut own = self.of_spec(constraint);
        (own.differentiable, own.smoothing) = (self.differentiable, self.smoothing);
        own.kinds = vec![Censoring::Exact; values.len()];
        let (Some(leaf), Some(kind @ (Measurement::Logarithm | Measurement::Count))) =
            (constraint.leaf(), constraint.measurement())
        else {
            // A symmetric density reads the same with the value and the reading exchanged.
            own.columns = values.iter().zip(moves).map(|(&value, &by)| value - by).collect();
            return own.log_probability(&constraint.spec.root);
        };
        let (value, args) = (values[0], own.args(&leaf.args));
        if kind == Measurement::Logarithm {
            return Normal.logpdf(args[0] + moves[0], &[value.ln(), args[1]]);
        }
        // The Poisson mass of k, whole or not, is the density of its mean under a unit gamma of shape k + 1.
        let mean = if constraint.has_scale() { value / args[1] } else { value * args[1] };
        let shape = (args[0] - 1.0 + moves[0]) + 1.0;
        let is_none = shape.equals(1.0);
        let some = leaf.family.logpdf(is_none.select(1.0, mean), &[shape, self.number(1.0)]);
        is_none.select(-mean, some)
    }
}

impl Model {
    /// The model with these constraints in place of its own.
    pub fn constrained(&self, mut constraints: Vec<(Measured, ModelSpec)>) -> Result<Self> {
        // Two fits of the same measurements then share each toy's readings.
        constraints.sort_by_cached_key(|(Measured(names), _)| (names.len() > 1, names.clone()));
        let model = Self::define(Definition { constraints, ..self.definition.clone() })?;
        model.check_constraints()?;
        Ok(model)
    }

    /// Refuses a constraint that stands for no measurement.
    pub fn check_constraints(&self) -> Result<()> {
        for (constraint, (measured, spec)) in self.constraints.iter().zip(&self.definition.constraints) {
            if constraint.measurement().is_none() {
                refuse!(
                    Model,
                    "the constraint on {} is {spec}, which does not say what was measured. Use a symmetric family for a value, LogNormal(log(m), s) for a logarithm, or Gamma(k + 1, rate=t) for k >= 0 events in exposure t. Any other measurement is a part of a Simultaneous, with a row of its own",
                    measured.label()
                );
            }
        }
        Ok(())
    }

    /// The model with the outside measurements of `truth`. One of a parameter that it lacks is a constant.
    pub fn constrained_like(&self, truth: &Self, values: &[f64]) -> Result<Self> {
        let (mut definition, (_, numbers)) = (self.definition.clone(), self.freed()?);
        for (constraint, (measured, _)) in truth.constraints.iter().zip(&truth.definition.constraints) {
            for (of, name) in constraint.of.iter().zip(measured.names()) {
                if self.parameter(name).is_ok() || definition.fixed.iter().any(|(own, _)| own == name) {
                    continue;
                }
                let value = match numbers.iter().find(|(own, _)| own == name) {
                    Some(&(_, number)) => number,
                    None if constraint.of.len() == 1 => truth.value(of, values),
                    None => refuse!(
                        Model,
                        "the fit's constraint measures {} together, and the model to fit has no '{name}'",
                        measured.label()
                    ),
                };
                definition.fixed.push((name.clone(), Real(value)));
            }
        }
        definition.constraints.clone_from(&truth.definition.constraints);
        Self::define(definition)
    }

    /// The model whose constraints hold a toy's readings.
    pub fn remeasured(&self, mut moves: &[f64]) -> Result<Self> {
        let mut definition = self.definition.clone();
        for (constraint, (_, spec)) in self.constraints.iter().zip(&mut definition.constraints) {
            *spec = constraint.moved(moves.split_off(..constraint.of.len()).unwrap_or(&[0.0]));
        }
        Self::define(definition)
    }

    /// Twice the log-likelihood that the outside measurements lose at `values`, after their `moves`.
    pub fn deviance_of_readings(&self, values: &[f64], moves: &[f64]) -> f64 {
        let tape = compiled(&[self], "readings", || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, self);
            let losses = self.constraints.iter().map(|own| {
                let moves = graph.inputs(Tier::Constant, own.of.len());
                scope.constraint(own, &scope.as_read(own, &moves), &moves)
                    - scope.constraint(own, &scope.args(&own.of), &moves)
            });
            Tape::new(&graph, &[graph.terms(losses.collect::<Vec<_>>()) * 2.0], &[])
        });
        let mut inputs = [&self.inputs(values), moves].concat();
        inputs.resize(inputs.len() - moves.len() + self.readings(), 0.0);
        Machine::new(&tape, &inputs).output(0)[0]
    }

    /// The parameters that have an outside measurement.
    pub fn measured_params(&self) -> impl Iterator<Item = usize> {
        self.constraints.iter().flat_map(|constraint| &constraint.of).filter_map(Arg::as_param)
    }

    /// The readings of its outside measurements.
    pub fn readings(&self) -> usize {
        self.constraints.iter().map(|constraint| constraint.of.len()).sum()
    }
}
