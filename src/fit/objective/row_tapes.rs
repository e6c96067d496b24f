//! The tapes of a wide model, which differentiate each row's term only as far as the predictors.

use std::sync::Arc;

use super::likelihood::{Goal, Inputs, Output, Plan};
use crate::data::{Censoring, Field};
use crate::expr::{Differentiator, Expr, Graph, Tape, Tier};
use crate::math::linalg::packed;
use crate::model::{Model, Part, Predictors, Purpose};

/// A tape of a value, its derivative in each variable, and those second derivatives that are not zero.
pub struct Expansion {
    pub tape: Arc<Tape>,
    /// The variables: some of the predictors, and then some of the coordinates.
    pub predictors: Vec<usize>,
    pub coordinates: Vec<usize>,
    /// The variables of each second derivative, the later one first.
    pub pairs: Vec<[usize; 2]>,
}

pub struct RowTapes {
    pub predictors: Arc<Predictors>,
    /// For each table, the expansion of a row's term, as row outputs.
    pub tables: Vec<Expansion>,
    /// That of the terms which belong to no row, such as constraints.
    pub rest: Expansion,
}

impl Expansion {
    fn new<'g>(value: Expr<'g>, predictors: &[Expr<'g>], x: &[Expr<'g>], by_row: bool) -> Self {
        Self::with(value, [predictors, x], by_row, |differentiator| {
            let (gradient, hessian) = differentiator.second_order(value);
            (value, gradient, hessian)
        })
    }

    /// `expand` gives the value, the gradient and the packed Hessian, in the variables that `source` reads.
    fn with<'g>(
        source: Expr<'g>,
        candidates: [&[Expr<'g>]; 2],
        by_row: bool,
        expand: impl FnOnce(&mut Differentiator<'g>) -> (Expr<'g>, Vec<Expr<'g>>, Vec<Expr<'g>>),
    ) -> Self {
        let (graph, [predictors, coordinates]) = (source.graph, candidates.map(|own| source.reads(own)));
        let variables = predictors.iter().map(|&k| candidates[0][k]);
        let variables: Vec<_> = variables.chain(coordinates.iter().map(|&k| candidates[1][k])).collect();
        let (value, gradient, hessian) = expand(&mut Differentiator::new(graph, &variables));
        let all = (0..variables.len()).flat_map(|a| (0..=a).map(move |b| [a, b]));
        let pairs: Vec<_> = all.filter(|&[a, b]| hessian[packed(a, b)].as_number() != Some(0.0)).collect();
        let mut outputs = [&[value], &gradient[..]].concat();
        outputs.extend(pairs.iter().map(|&[a, b]| hessian[packed(a, b)]));
        let tape = if by_row { Tape::new(graph, &[], &outputs) } else { Tape::new(graph, &outputs, &[]) };
        Self { tape: Arc::new(tape), predictors, coordinates, pairs }
    }
}

impl Plan {
    /// The expansion of a row's term in one table. `reduced` is the model in terms of its predictors.
    fn expand_rows(
        &self,
        (model, reduced): (&Model, &Model),
        predictors: &Predictors,
        table: usize,
    ) -> Expansion {
        let graph = Graph::default();
        let Inputs { scope, x, factor, width, .. } = self.inputs(&graph, model);
        let etas: Vec<_> = (0..predictors.terms.len()).map(|k| graph.supplied(k)).collect();
        let mut scope = predictors.bind(&scope.on(0, &self.layout.groups[table]), &etas);
        let is_likelihood = self.goal == Goal::Likelihood && self.output == Output::Derivatives;
        scope.painstaking = is_likelihood && self.purpose == Purpose::Careful;
        scope.trusting = is_likelihood && !scope.painstaking;
        let is_present = |part: &&Part| part.columns().iter().any(|&c| scope.kinds[c] != Censoring::Absent);
        let valid = reduced.root.factors().iter().filter(is_present).map(|part| scope.valid(part));
        let invalidity = valid.fold(graph.number(1.0), Expr::and).select(0.0, f64::NAN);
        let term = match (self.output, self.goal) {
            (Output::Scores, _) => {
                let term = scope.row_term(&reduced.root);
                return Expansion::with(term, [&etas, &x], true, |differentiator| {
                    let (scores, zero) = (differentiator.gradient(term), graph.number(0.0));
                    let weighted = |a: usize| {
                        if self.layout.weighted {
                            scores[a] * scope.field(0, Field::Variance)
                        } else {
                            scores[a]
                        }
                    };
                    let pairs = (0..scores.len()).flat_map(|a| (0..=a).map(move |b| (a, b)));
                    (zero, vec![zero; scores.len()], pairs.map(|(a, b)| weighted(a) * scores[b]).collect())
                });
            }
            (Output::Barrier | Output::Shortfall, _) => {
                let held = [&self.held[..], &vec![false; etas.len()]].concat();
                let terms =
                    reduced.margins(&held).into_iter().map(|own| self.margin_term(own.slack(&scope), width));
                // A limit that is the same for all the rows counts once.
                terms.fold(graph.number(0.0), |sum, term| {
                    sum + if term.varies() { term } else { term / graph.count(0) }
                })
            }
            (_, Goal::Match) => {
                (scope.row_term(&reduced.root) - scope.field(0, Field::Target)).square() * 0.5 + invalidity
            }
            (_, Goal::Likelihood) => {
                // A function of a covariate might hide that it is not finite.
                let (term, covariates) = (scope.row_term(&reduced.root), &scope.columns[model.modelled..]);
                let finite =
                    term.reads(covariates).into_iter().map(|c| covariates[c].within(f64::MIN, f64::MAX));
                let term =
                    term + invalidity + finite.fold(graph.number(1.0), Expr::and).select(0.0, f64::NAN);
                scope.weights(&self.layout, 0).map_or(term, |weights| term * weights) * -factor
            }
        };
        Expansion::new(term, &etas, &x, true)
    }

    fn expand_rest(&self, model: &Model) -> Expansion {
        let graph = Graph::default();
        let inputs = self.inputs(&graph, model);
        let measured = -inputs.scope.constraints(model);
        let value = match (self.output, self.goal) {
            (Output::Barrier | Output::Shortfall, _) => graph.number(0.0),
            // An outside measurement varies as much as it informs.
            (Output::Scores, _) => measured,
            (_, Goal::Match) => inputs.penalty,
            (_, Goal::Likelihood) => measured + inputs.penalty,
        };
        Expansion::new(value, &[], &inputs.x, false)
    }

    /// `None` if a row's term depends on the other rows.
    pub(super) fn compile_rows(&self, model: &Model, predictors: Arc<Predictors>) -> Option<RowTapes> {
        let mut reduced = model.clone();
        reduced.root = predictors.root().clone();
        let tables: Vec<_> = (0..self.layout.groups.len())
            .map(|table| self.expand_rows((model, &reduced), &predictors, table))
            .collect();
        let is_local = |own: &Expansion| !own.tape.reads_rows(Tier::Data) && !own.tape.reads_rows(Tier::Step);
        tables.iter().all(is_local).then(|| RowTapes { predictors, tables, rest: self.expand_rest(model) })
    }
}
