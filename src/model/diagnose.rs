//! Finds out why a result is not finite. Fast paths check nothing, and come here only if it is not.

use std::sync::Arc;

use super::{Model, Scope, compiled};
use crate::data::{Censoring, Dataset, Schema, Table};
use crate::error::{Error, Result, show};
use crate::expr::{BLOCK, Expr, Graph, Machine, Tape};
use crate::refuse;

/// Row outputs in pairs, a test and a value, and what to say where a test fails.
struct Tests<T> {
    tape: Arc<Tape>,
    about: Vec<T>,
}

impl<T> Tests<T> {
    fn new<'g>(graph: &'g Graph, tests: impl IntoIterator<Item = (Expr<'g>, Expr<'g>, T)>) -> Self {
        let (outputs, about): (Vec<_>, _) =
            tests.into_iter().map(|(holds, value, about)| ([holds, value], about)).unzip();
        Self { tape: Arc::new(Tape::new(graph, &[], outputs.as_flattened())), about }
    }

    /// The first failure, as its row in the group, its value and its description.
    fn failure(&self, inputs: &[f64], group: &Table) -> Option<(usize, f64, &T)> {
        let (mut machine, rows) = (Machine::new(&self.tape, inputs), group.rows());
        (0..group.len).step_by(BLOCK).take_while(|_| !self.about.is_empty()).find_map(|start| {
            let block = machine.block(&rows, start);
            let failures = self.about.iter().enumerate().filter_map(|(k, about)| {
                let at = block.values(2 * k).iter().position(|&holds| holds == 0.0)?;
                Some((start + at, block.values(2 * k + 1)[at], about))
            });
            failures.min_by_key(|failure| failure.0)
        })
    }
}

impl Model {
    /// The constants and then `values` of the parameters: the constant tier of a [`Scope::new`].
    pub fn inputs(&self, values: &[f64]) -> Vec<f64> {
        [&self.constants[..], values].concat()
    }

    /// Refuses missing and infinite values.
    pub fn check_finite(&self, data: &Dataset) -> Result<()> {
        for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
            for c in (0..self.columns.len()).filter(|&c| kinds.get(c) != Some(&Censoring::Absent)) {
                if let Some(at) = group.columns[c].iter().position(|x| !x.is_finite()) {
                    let (value, row) = (group.columns[c][at], group.row_number(at));
                    if value.is_nan() {
                        return Err(self.missing(c, row));
                    }
                    refuse!(
                        Data,
                        "{} has {} at row {row}; values must be finite",
                        self.label(c),
                        show(value)
                    );
                }
            }
        }
        Ok(())
    }

    /// Refuses arguments that are not valid at `values` of the parameters, in any row of `group`.
    pub fn check_arguments(&self, values: &[f64], group: &Table) -> Result<()> {
        let tests = compiled(&[self], "arguments", || {
            let graph = Graph::default();
            let conditions = Scope::new(&graph, self).conditions(&self.root);
            Tests::new(
                &graph,
                conditions
                    .into_iter()
                    .map(|c| (c.holds, c.value, (c.holds.varies(), c.column, c.what, c.rule))),
            )
        });
        let Some((at, value, (varies, column, what, rule))) = tests.failure(&self.inputs(values), group)
        else {
            return Ok(());
        };
        let within = if self.is_table() { format!("in {}, ", self.label(*column)) } else { String::new() };
        let row = if *varies { format!(" at row {}", group.row_number(at)) } else { String::new() };
        refuse!(Model, "{within}{what} is {}{row}; it must be {rule}", show(value))
    }

    /// Refuses rows whose probability is zero, or whose density is infinite, at `values`.
    pub fn check_possible(&self, values: &[f64], data: &Dataset) -> Result<()> {
        for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
            let tests = compiled(&[self], ("possible", kinds), || {
                let graph = Graph::default();
                let scope = Scope::new(&graph, self).on(0, kinds);
                let logs = self.root.factors().iter().map(|part| scope.log_probability(part));
                Tests::new(&graph, logs.enumerate().map(|(k, log)| (log.within(f64::MIN, f64::MAX), log, k)))
            });
            let Some((at, log, &k)) = tests.failure(&self.inputs(values), group) else { continue };
            let part = &self.root.factors()[k];
            let c = part.columns()[0];
            let first = show(group.columns[c][at]);
            let value = match kinds[c] {
                Censoring::Above => format!("a value above {first}"),
                Censoring::Below => format!("a value of at most {first}"),
                Censoring::Between => format!("a value from {first} to {}", show(group.upper(c)[at])),
                _ => first,
            };
            let (label, row, spec) = (self.label(c), group.row_number(at), self.factor_law(k));
            if log == f64::INFINITY {
                refuse!(Data, "{label} has {value} at row {row}, where the density of {spec} is infinite");
            }
            if let Some(levels) = self.levels(c) {
                match levels.iter().find(|level| level.code() == group.columns[c][at]) {
                    Some(level) => refuse!(
                        Data,
                        "{label} has '{level}' at row {row}, which has no probability under {spec}"
                    ),
                    None => {
                        refuse!(Data, "{label} has a level at row {row} that is not among those of {spec}")
                    }
                }
            }
            let whole = if self.is_discrete(c) { " (its values are whole numbers)" } else { "" };
            refuse!(Data, "{label} has {value} at row {row}, which is outside the support of {spec}{whole}");
        }
        Ok(())
    }

    /// What the user wrote for factor `k` of the root.
    pub fn factor_law(&self, k: usize) -> &super::ModelSpec {
        self.definition.spec.factors()[k]
    }

    /// The error behind a NaN.
    pub fn explain_nan(&self, values: &[f64], data: &Dataset) -> Error {
        let found = self
            .check_finite(data)
            .and_then(|()| data.groups.iter().try_for_each(|group| self.check_arguments(values, group)));
        found.err().unwrap_or_else(|| {
            Error::Model(format!(
                "{} cannot be computed at these values: its arithmetic overflows or gives NaN",
                self.definition.spec
            ))
        })
    }
}
