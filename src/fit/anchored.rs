//! Curves in covariates far from 0, such as calendar years: fitted with their amplitudes anchored in the
//! middle of the data, and reported as the user wrote them.

use super::estimates::score_variance;
use super::maximize::maximize_as_written;
use super::tolerances::TIE;
use super::{Coordinates, Problem, Request, Solution};
use crate::error::{Cause, Error, Result};
use crate::expr::{Graph, Machine, Tape, Tier};
use crate::math::linalg::Matrix;
use crate::model::{Anchor, Anchored, Arg, Mooring, Scope, compiled};

/// A held amplitude of such a size needs no anchor.
const PLAIN_AMPLITUDES: std::ops::Range<f64> = 1e-50..1e50;

/// The `values` after a `change`, which each of the `far` amplitudes takes in its logarithm.
pub fn moved_by(values: &[f64], change: impl Fn(usize) -> f64, far: &[usize]) -> Vec<f64> {
    let moved = |(i, &value): (usize, &f64)| match far.contains(&i) && value != 0.0 {
        true => value * pxfm::f_exp(change(i) / value),
        false => value + change(i),
    };
    values.iter().enumerate().map(moved).collect()
}

impl Anchored {
    /// The original parameters' values, from the anchored ones.
    fn original(&self, values: &[f64]) -> Vec<f64> {
        let mut original = values.to_vec();
        self.maps.iter().for_each(|(i, [back, _])| original[*i] = self.model.value(back, values));
        original
    }

    /// The anchored starts. An amplitude's is of no use without those of its growth.
    fn starts(&self, starts: &[Option<f64>]) -> Vec<Option<f64>> {
        let values: Vec<f64> = starts.iter().map(|start| start.unwrap_or(f64::NAN)).collect();
        let mut anchored = starts.to_vec();
        for (i, [_, there]) in &self.maps {
            anchored[*i] = Some(self.model.value(there, &values)).filter(|x| x.is_finite());
        }
        anchored
    }

    /// The derivatives of the original coordinates, by rows, in the anchored ones.
    fn jacobian(&self, solution: &Solution) -> Matrix {
        let coordinates = Coordinates::new(&self.model, &solution.held);
        let (slopes, mut jacobian) =
            (coordinates.jacobian(&solution.values), Matrix::identity(coordinates.len()));
        for (i, [back, _]) in &self.maps {
            let Ok(row) = coordinates.free.binary_search(i) else { continue };
            let gradient = back.linearize(&self.model.constants, &solution.values).1;
            for k in 0..coordinates.len() {
                jacobian[(row, k)] =
                    coordinates.free.iter().enumerate().map(|(j, &i)| gradient[i] * slopes[(j, k)]).sum();
            }
        }
        jacobian
    }
}

/// The least and the greatest value of an expression of the columns.
fn range_of(problem: &Problem, covariate: &Arg) -> Result<[f64; 2]> {
    let model = problem.model;
    let tape = compiled(&[model], ("range", covariate), || {
        let graph = Graph::default();
        let value = Scope::new(&graph, model).eval(covariate);
        Tape::new(&graph, &[value.least(), value.greatest()], &[])
    });
    let (mut machine, mut range) =
        (Machine::new(&tape, &model.constants), [f64::INFINITY, f64::NEG_INFINITY]);
    for rows in problem.data.tables() {
        machine.run(Tier::Data, &[rows], problem.control)?;
        range = [range[0].min(machine.output(0)[0]), range[1].max(machine.output(1)[0])];
    }
    Ok(range)
}

/// The middles of an anchor's covariates, if one of them lies further from 0 than it spreads.
fn far_middles(problem: &Problem, anchor: &Anchor) -> Result<Option<Vec<f64>>> {
    let covariates = anchor.covariates(problem.model);
    let ranges =
        covariates.iter().map(|covariate| range_of(problem, covariate)).collect::<Result<Vec<_>>>()?;
    let is_far = |&[low, high]: &[f64; 2]| low < high && high - low < low.max(-high);
    let is_wanted = ranges.iter().any(is_far) && ranges.as_flattened().iter().all(|x| x.is_finite());
    Ok(is_wanted.then(|| ranges.into_iter().map(|[low, high]| low.midpoint(high)).collect()))
}

/// The anchors that these data call for.
pub(super) fn far_anchors(problem: &Problem, with_known_rates: bool) -> Result<Vec<(Anchor, Mooring)>> {
    let (model, mut far) = (problem.model, Vec::new());
    if model.columns.len() == 1 || !(with_known_rates || model.is_nonlinear()) {
        return Ok(far);
    }
    for anchor in model.anchors(&problem.request.held, with_known_rates) {
        let is_extreme = |value: &f64| value.is_normal() && !PLAIN_AMPLITUDES.contains(&value.abs());
        let mooring = match problem.request.held[anchor.param] {
            true => {
                let rough = problem.request.start.iter().map(|start| start.unwrap_or(1.0));
                let amplitude = model.value(&anchor.amplitude(model), &Vec::from_iter(rough));
                Some(amplitude).filter(is_extreme).map(Mooring::Held)
            }
            false => far_middles(problem, &anchor)?.map(Mooring::Middle),
        };
        far.extend(mooring.map(|mooring| (anchor, mooring)));
    }
    Ok(far)
}

/// The free parameters that are amplitudes at a far origin. Their likelihood is a parabola in their logarithm.
pub(super) fn far_amplitudes(problem: &Problem) -> Result<Vec<usize>> {
    Ok(far_anchors(problem, false)?.into_iter().map(|(anchor, _)| anchor.param).collect())
}

/// The same by way of `anchors`. `None` if there are none, or if the maximum that they lead to is outside an
/// amplitude's bounds.
pub(super) fn maximize_anchored(
    problem: &Problem,
    anchors: Vec<(Anchor, Mooring)>,
) -> Result<Option<Solution>> {
    if anchors.is_empty() {
        return Ok(None);
    }
    let anchored = problem.model.anchored(&anchors);
    let mut solution = best_anchored(problem, &anchored)?;
    if problem.request.needs_scores && solution.is_regular() {
        // As the user wrote it, a slope in the amplitude may overflow.
        solution.scores =
            Some(score_variance(&Problem { model: &anchored.model, ..problem.clone() }, &solution)?);
    }
    let jacobian = anchored.jacobian(&solution);
    if let Some((_, basis, _)) = &mut solution.curvature {
        *basis = Some(basis.as_ref().map_or(jacobian.clone(), |basis| jacobian.times(basis)));
    }
    solution.values = anchored.original(&solution.values);
    solution.seen.iter_mut().for_each(|other| other.values = anchored.original(&other.values));
    solution.seen.retain(|other| anchors.iter().all(|(anchor, _)| other.values[anchor.param].is_finite()));
    for (anchor, _) in anchors.iter().filter(|_| solution.failure.is_none()) {
        let (parameter, value) = (&problem.model.parameters[anchor.param], solution.values[anchor.param]);
        if value < parameter.lower || value > parameter.upper {
            return Ok(None);
        }
    }
    let is_kept = |values: &[f64], loglik: f64| -> Result<bool> {
        Ok((problem.value(values)? / problem.gain + loglik).abs() < 1e-5 + 1e-10 * loglik.abs())
    };
    if solution.failure.is_none() && !is_kept(&solution.values, solution.loglik)? {
        solution.failure = Some(beyond_floats(problem, &anchors));
        anchors.iter().for_each(|(anchor, _)| solution.values[anchor.param] = f64::NAN);
    }
    Ok(Some(solution))
}

/// The anchored model's maximum. An amplitude's start is tried, but it may be many powers of ten astray:
/// it was meant for another growth, if that is held, or for another origin.
fn best_anchored(problem: &Problem, anchored: &Anchored) -> Result<Solution> {
    let mut request = Request { start: anchored.starts(&problem.request.start), ..problem.request.clone() };
    let maximize = |request: &Request| {
        maximize_as_written(&Problem { model: &anchored.model, request, ..problem.clone() })
    };
    let (first, held) = (maximize(&request), &problem.request.held);
    let amplitudes = anchored.maps.iter().map(|(i, _)| *i);
    let has_held_growth = anchored.maps.iter().flat_map(|(_, [back, _])| back.params()).any(|i| held[i]);
    let is_sure = first.as_ref().is_ok_and(Solution::is_regular) && !has_held_growth;
    if is_sure
        || amplitudes.clone().all(|i| request.start[i].is_none())
        || matches!(first, Err(Error::Stopped))
    {
        return first;
    }
    amplitudes.for_each(|i| request.start[i] = None);
    let second = maximize(&request)?;
    Ok(first
        .ok()
        .filter(|first| first.is_regular() && !(second.loglik > first.loglik + TIE))
        .unwrap_or(second))
}

fn beyond_floats(problem: &Problem, anchors: &[(Anchor, Mooring)]) -> Error {
    let model = problem.model;
    let column = anchors[0].0.covariates(model)[0].columns().next().expect("a covariate has a column");
    let text = format!(
        "no convergence: {} would be too large or too small for floats, since {} lies so far from 0; count it from a nearer origin, as in col('{}') - {}",
        model.names(anchors.iter().map(|(anchor, _)| anchor.param)),
        model.label(column),
        model.columns[column],
        crate::error::show(problem.data.groups[0].columns[column][0]),
    );
    Error::Fit(Cause::NoConvergence, text)
}
