//! What follows a start at which the likelihood has no value.

use super::curve::Curves;
use super::single::maximize_once;
use super::{Outset, Search};
use crate::data::Censoring;
use crate::error::{Error, Result};
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::fit::local::maximize_from;
use crate::fit::start::{clearing_moves, free_thresholds};
use crate::fit::{Problem, Solution};
use crate::model::{Leaf, Part, Scope, Transform, compiled};
use crate::optimize::Effort;
use crate::refuse;

/// After a start with no value: blames the data if they are at fault, and else tries broader starts.
pub(super) fn recover(problem: &Problem, failed: Solution, outset: Outset) -> Result<Solution> {
    let (model, known) = (problem.model, outset.known);
    model.check_finite(problem.data)?;
    let scaled = |factor: f64| {
        let mut values = failed.values.clone();
        for (i, parameter) in model.parameters.iter().enumerate().filter(|(i, _)| !failed.held[*i]) {
            let is_correlation = (parameter.lower, parameter.upper) == (-1.0, 1.0) && !known[i];
            let factor =
                if parameter.transform == Transform::Log { factor } else { f64::from(!is_correlation) };
            values[i] = (values[i] * factor).clamp(parameter.lower, parameter.upper);
        }
        values
    };
    for factor in [1.0, 30.0, 0.03, 1e6, 1e-6].into_iter().filter(|_| failed.held.contains(&false)) {
        problem.work.add_starts(1);
        let found =
            maximize_from(problem, Solution { values: scaled(factor), ..failed.clone() }, Effort::Full)?;
        if !found.loglik.is_nan() {
            return Ok(found);
        }
    }
    if let Some(found) = clear_thresholds(problem, &failed, outset)? {
        return Ok(found);
    }
    for group in &problem.data.groups {
        model.check_arguments(&failed.values, group).map_err(|error| match failed.held.contains(&false) {
            true => Error::Model(format!(
                "at the start ({}), {error}; pass start= with values that are valid",
                model.describe(&failed.values)
            )),
            false => error,
        })?;
    }
    let thresholds = free_thresholds(problem, &failed);
    if !thresholds.is_empty()
        && is_in_support(problem, &failed.values)?
        && !problem.value(&failed.values)?.is_finite()
    {
        refuse!(
            Fit(NoConvergence),
            "no convergence: some rows have no probability at the start ({}); pass start= with values of {} that leave every row possible",
            model.describe(&failed.values),
            model.names(thresholds)
        );
    }
    // A value at the very end of the support has a finite density for one shape alone.
    model.check_possible(&scaled(0.9), problem.data)?;
    refuse!(
        Fit(NoConvergence),
        "no convergence: the likelihood or its derivatives are not finite at the start ({}); pass start= with other values",
        model.describe(&failed.values)
    )
}

/// The maximum from a start whose thresholds are clear of the rows, after one that has `failed`.
fn clear_thresholds(problem: &Problem, failed: &Solution, outset: Outset) -> Result<Option<Solution>> {
    for moves in clearing_moves(problem, &free_thresholds(problem, failed)) {
        let (mut start, mut known) = (failed.clone(), outset.known.to_vec());
        for &(i, place) in &moves {
            let parameter = &problem.model.parameters[i];
            (start.values[i], known[i]) = (place.clamp(parameter.lower, parameter.upper), true);
        }
        if problem.value(&start.values)?.is_finite() {
            let first = maximize_once(problem, start.clone(), &known)?;
            let first = if first.loglik.is_nan() {
                maximize_from(problem, start.clone(), Effort::Full)?
            } else {
                first
            };
            let found = Curves.improve(problem, Outset { blank: &start, known: &known, ..outset }, first)?;
            if !found.loglik.is_nan() {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

/// Whether every exact value lies in the support that its law declares, if no parameter moves that.
pub(super) fn is_in_support(problem: &Problem, values: &[f64]) -> Result<bool> {
    let model = problem.model;
    for (rows, kinds) in problem.data.tables().into_iter().zip(&problem.data.layout.groups) {
        let tape = compiled(&[model], ("in support", kinds), || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, model).on(0, kinds);
            let holds = |part: &Part| {
                let exact = part.leaves().into_iter().filter(|leaf| kinds[leaf.column] == Censoring::Exact);
                let is_inside = |leaf: &Leaf| match () {
                    () if leaf.edge_params().count() > 0 => graph.number(1.0),
                    () if leaf.family.has_moving_end() => {
                        // An end that a parameter moves is then NaN, and rules nothing out.
                        let params = vec![graph.number(f64::NAN); values.len()];
                        let [low, high] =
                            leaf.family.support(&Scope { params, ..scope.clone() }.args(&leaf.args));
                        scope.columns[leaf.column].lt(low).or(high.lt(scope.columns[leaf.column])).negated()
                    }
                    () => scope.in_support(leaf),
                };
                exact.map(is_inside).reduce(Expr::or)
            };
            let all = model.root.factors().iter().filter_map(holds).fold(graph.number(1.0), Expr::and);
            Tape::new(&graph, &[all.least()], &[])
        });
        let mut machine = Machine::new(&tape, &model.inputs(values));
        machine.run(Tier::Data, &[rows], problem.control)?;
        if machine.output(0)[0] == 0.0 {
            return Ok(false);
        }
    }
    Ok(true)
}
