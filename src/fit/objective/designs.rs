//! The design of a model's predictors on one table.

use std::borrow::Cow;

use crate::design::{Block, Design};
use crate::error::Result;
use crate::expr::{Graph, Machine, Tape};
use crate::model::{Covariate, Model, Predictors, Scope, Table, Term, compiled};
use crate::parallel::Control;
use crate::random::Seed;

/// The values of some of the covariates that are functions of the columns.
fn compute(
    (model, predictors): (&Model, &Predictors),
    wanted: &[usize],
    table: &Table,
    control: &Control,
) -> Result<Vec<Vec<f64>>> {
    let mut columns: Vec<Vec<f64>> = wanted.iter().map(|_| vec![0.0; table.len]).collect();
    if !wanted.is_empty() {
        let tape = compiled(&[model], ("covariates", wanted), || {
            let graph = Graph::default();
            let all = predictors.computed(&Scope::new(&graph, model));
            Tape::new(&graph, &[], &wanted.iter().map(|&k| all[k]).collect::<Vec<_>>())
        });
        let mut out: Vec<&mut [f64]> = columns.iter_mut().map(Vec::as_mut_slice).collect();
        Machine::new(&tape, &model.constants).fill(&table.rows(), Seed(0), &mut out, control)?;
    }
    Ok(columns)
}

/// A design with a column for each of `terms`, and then `spare` ones that have no block. It borrows the table's
/// own columns.
pub fn design_of<'a>(
    source: (&Model, &Predictors),
    (terms, spare): (&[&Term], usize),
    table: &'a Table,
    control: &Control,
) -> Result<Design<'a>> {
    let computed = |term: &&Term| if let Covariate::Computed(k) = term.covariate { Some(k) } else { None };
    let mut computed =
        compute(source, &Vec::from_iter(terms.iter().filter_map(computed)), table, control)?.into_iter();
    let block = |(term, column): (&&Term, u32)| {
        let values = match term.covariate {
            Covariate::Ones => None,
            Covariate::Column(c) => Some(Cow::Borrowed(&*table.columns[c])),
            Covariate::Computed(_) => computed.next().map(Cow::Owned),
        };
        Block { values, shift: 0.0, codes: None, columns: vec![column] }
    };
    let blocks = terms.iter().zip(0..).map(block).collect();
    Ok(Design { rows: table.len, names: vec![String::new(); terms.len() + spare].into(), blocks })
}

/// Whether a computed covariate is not finite in some row, as the logarithm of a dose of 0 is not.
pub fn has_poles(design: &Design) -> bool {
    let is_finite = |values: &[f64]| values.iter().fold(true, |all, x| all & x.is_finite());
    design.blocks.iter().any(|block| matches!(&block.values, Some(Cow::Owned(values)) if !is_finite(values)))
}
