//! Tells whether a search has stopped because a moving end of the support has met a row.

use crate::error::Result;
use crate::expr::{Graph, Machine, Tape, Tier};
use crate::family::End;
use crate::fit::{Problem, representative};
use crate::model::{Scope, compiled};

/// An end that is nearer to a row than this share of the column's range has closed on it.
const TOUCHING: f64 = 1e-7;
/// The range counts as at least this share of the values' size, since an end can come no nearer than floats do.
const LEAST_RANGE: f64 = 1e-6;

/// Whether some moving end has closed on a row.
pub fn is_touching(problem: &Problem, values: &[f64]) -> Result<bool> {
    let model = problem.model;
    let tape = compiled(&[model], "clearance", || {
        let graph = Graph::default();
        let (scope, mut nearest) = (Scope::new(&graph, model), graph.number(f64::INFINITY));
        for leaf in model.lone_leaves() {
            let (x, ends) = (scope.columns[leaf.column], leaf.family.support(&scope.args(&leaf.args)));
            for (end, _) in ends.into_iter().zip(leaf.family.ends()).filter(|(_, kind)| *kind == End::Moving)
            {
                let range = (x.greatest() - x.least()).max(x.abs().greatest() * LEAST_RANGE);
                nearest = nearest.min((x - end).abs().least() / range);
            }
        }
        Tape::new(&graph, &[nearest], &[])
    });
    let (mut machine, is_weighted) =
        (Machine::new(&tape, &model.inputs(values)), !problem.data.layout.is_plain());
    machine.run(Tier::Data, &[representative(model, problem.data, is_weighted).rows()], problem.control)?;
    Ok(machine.output(0)[0] < TOUCHING)
}
