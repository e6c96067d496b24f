//! A normal column whose mean is a predictor, fitted by the least squares that regressions use.

use std::borrow::Cow;
use std::f64::consts::TAU;

use super::own;
use crate::design::Design;
use crate::design::basis::Basis;
use crate::error::{Error, Result};
use crate::expr::{Graph, Machine, Tape};
use crate::fit::linear::least_squares;
use crate::fit::objective::{Designed, design_of};
use crate::fit::tolerances::MANY_ROWS;
use crate::fit::{Problem, Solution};
use crate::math::linalg::{Matrix, dot};
use crate::model::{Leaf, Model, Part, Purpose, Scope, Term, compiled};
use crate::parallel::Control;
use crate::random::Seed;

/// A scatter that is less than this share of the values may be only their rounding, which the search can judge.
const LEAST_SCATTER: f64 = 1e-11;

/// Cross-products keep twelve digits of a fit whose columns and residuals each keep this share of their squares.
const WELL_POSED: f64 = 1e-2;

/// The coefficients and the residual sum of squares. Many rows are read again only if that gains digits.
fn solve(design: &Design, basis: &Basis, y: &[f64], control: &Control) -> Result<(Vec<f64>, f64)> {
    let (p, guess) = (design.width(), least_squares::first_guess(basis));
    let effects = basis.factor.whiten(&basis.gram[p]);
    let squares = basis.gram[p][p] - dot(&effects, &effects);
    let is_sound = squares > WELL_POSED * basis.gram[p][p]
        && basis.factor.growth.iter().all(|own| own * WELL_POSED < 1.0);
    if is_sound && design.rows > MANY_ROWS {
        return Ok((guess, squares));
    }
    least_squares::fit(design, basis, y, guess, false, control)
        .map(|found| (found.coefficients, found.deviance))
}

/// The model's only distribution, if that is a whole normal of plain rows, with one sigma for all.
fn plain_normal<'a>(problem: &Problem<'a>) -> Option<&'a Leaf> {
    let Problem { model, data, request, .. } = *problem;
    let [Part::Leaf(leaf)] = model.root.factors() else { return None };
    let is_plain = model.columns.len() > 1
        && leaf.family.name() == "Normal"
        && leaf.truncation == [None, None]
        && model.constraints.is_empty()
        && data.layout.is_plain()
        && problem.row_factor() == 1.0
        && request.method.is_none();
    (is_plain && (leaf.args[1].is_constant() || own(model, &leaf.args[1]).is_some())).then_some(leaf)
}

/// The column less its mean at `values`.
fn deviations(problem: &Problem, leaf: &Leaf, values: &[f64]) -> Result<Vec<f64>> {
    let (model, table) = (problem.model, &problem.data.groups[0]);
    let tape = compiled(&[model], "deviations", || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model);
        Tape::new(&graph, &[], &[scope.columns[leaf.column] - scope.eval(&leaf.args[0])])
    });
    let mut out = vec![0.0; table.len];
    Machine::new(&tape, &model.inputs(values)).fill(
        &table.rows(),
        Seed(0),
        &mut [&mut out],
        problem.control,
    )?;
    Ok(out)
}

fn is_inside(model: &Model, values: &[f64]) -> bool {
    model.parameters.iter().zip(values).all(|(own, value)| (own.lower..=own.upper).contains(value))
}

/// The maximum, if the model is such a one. Whatever is irregular, such as a bound or a perfect fit, is left to the
/// search, which can say what it means.
pub fn solve_linear(problem: &Problem, blank: &Solution) -> Result<Option<Solution>> {
    let Some(leaf) = plain_normal(problem) else { return Ok(None) };
    let (model, table, held, control) =
        (problem.model, &problem.data.groups[0], &blank.held, problem.control);
    let predictors = model.predictors();
    let Some((k, has_offset)) = predictors.as_predictor(model, predictors.root().args()[0]) else {
        return Ok(None);
    };
    let terms: Vec<&Term> = predictors.terms[k].iter().filter(|term| !held[term.param]).collect();
    let free: Vec<usize> = (0..held.len()).filter(|&i| !held[i]).collect();
    let scale = leaf.args[1].as_param().filter(|&i| !held[i]);
    if terms.is_empty() || terms.len() + usize::from(scale.is_some()) != free.len() || table.len < free.len()
    {
        return Ok(None);
    }
    let mut values = blank.values.clone();
    terms.iter().for_each(|term| values[term.param] = 0.0);
    let y = match has_offset || terms.len() < predictors.terms[k].len() {
        true => Cow::Owned(deviations(problem, leaf, &values)?),
        false => Cow::Borrowed(&*table.columns[leaf.column]),
    };
    let Designed { design, coefficients: columns, .. } =
        design_of((model, &predictors), (&[k], 0), |i| !held[i], table, control)?;
    let basis = match Basis::new(&design, Some(("", &y)), control) {
        Err(Error::Data(_) | Error::Fit(..)) => return Ok(None),
        basis => basis?,
    };
    let (coefficients, squares) = solve(&design, &basis, &y, control)?;
    columns.iter().zip(coefficients).for_each(|(&(i, sign), value)| values[i] = sign * value);
    let (n, p) = (table.len as f64, terms.len());
    scale.into_iter().for_each(|i| values[i] = (squares / n).sqrt());
    let sigma = model.value(&leaf.args[1], &values);
    let size = (basis.gram[p][p] / n).sqrt() + basis.response_shift.abs();
    if !(is_inside(model, &values) && sigma > if scale.is_some() { LEAST_SCATTER * size } else { 0.0 }) {
        return Ok(None);
    }
    // Each column is a change of one standard error, independent of the others.
    let (root, mut changes) = (basis.covariance_root(&basis.factor, sigma), Matrix::zeros(free.len()));
    let coordinate = |i: usize| free.partition_point(|&own| own < i);
    for (j, &(i, sign)) in columns.iter().enumerate() {
        let row = &mut changes[coordinate(i)];
        (0..p).for_each(|k| row[k] = sign * root[k][j]);
    }
    scale.into_iter().for_each(|i| changes[coordinate(i)][p] = (0.5 / n).sqrt());
    Ok(Some(Solution {
        values,
        loglik: -0.5 * (n * pxfm::f_log(TAU) + squares / sigma / sigma) - n * pxfm::f_log(sigma),
        curvature: Some((Matrix::identity(free.len()), Some(changes), Purpose::Repeated)),
        ..blank.clone()
    }))
}
