//! A classifier's classes from a labelled table.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::arrays::{Floats, Vector, vector};
use super::classify::PyHeldOut;
use super::definition::PyDefinition;
use super::run::{Options, run};
use crate::classify::train::{self, Given, Labelled, Trained, TrainedClass};
use crate::data::Level;
use crate::random::Seed;

/// The fields of [`Labelled`], with a tuple for each column.
type Table<'py> =
    (Vec<(String, Floats<'py>, Option<Vec<Level>>)>, bool, PyReadonlyArray1<'py, u32>, Vec<String>);
/// A class's model, the rows to fit it to, and their cross-validated scores.
type Class<'py> = (PyDefinition, Vec<Vector<'py>>, PyHeldOut);
/// The pooling, the shrinkage, the columns that were transformed and left out, the candidates and the folds.
type Chosen = (f64, f64, Vec<String>, Vec<(String, &'static str)>, usize, usize);

#[pyfunction]
#[pyo3(name = "train")]
pub fn train_classes<'py>(
    py: Python<'py>,
    table: Table<'py>,
    guard: f64,
    seed: u64,
    options: Options,
) -> PyResult<(Vec<Class<'py>>, Chosen)> {
    let (columns, is_chosen, sides, classes) = table;
    let columns = columns.iter().map(|(name, values, levels)| Given {
        name: name.clone(),
        values: values.values(),
        levels: levels.clone(),
    });
    let given = Labelled { columns: columns.collect(), is_chosen, sides: sides.as_slice()?, classes };
    let Trained { classes, smoothing, transformed, left_out, candidates, folds } =
        run(py, &options, |control| train::train(&given, guard, Seed(seed), control))?;
    let class = |TrainedClass { model, columns, held_out }| {
        let columns = columns.into_iter().map(|column| vector(py, column)).collect();
        (PyDefinition::of(Arc::unwrap_or_clone(model)), columns, PyHeldOut(Arc::new(held_out)))
    };
    let chosen = (smoothing.pooling, smoothing.shrinkage, transformed, left_out, candidates, folds);
    Ok((classes.into_iter().map(class).collect(), chosen))
}
