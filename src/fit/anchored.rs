//! Curves in covariates far from 0, such as calendar years: fitted with their amplitudes anchored in the
//! middle of the data, and reported as the user wrote them.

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

impl Problem<'_> {
    /// The least and the greatest value of an expression of the columns.
    fn range_of(&self, covariate: &Arg) -> Result<[f64; 2]> {
        let model = self.model;
        let tape = compiled(&[model], ("range", covariate), || {
            let graph = Graph::default();
            let value = Scope::new(&graph, model).eval(covariate);
            Tape::new(&graph, &[value.least(), value.greatest()], &[])
        });
        let (mut machine, mut range) =
            (Machine::new(&tape, &model.constants), [f64::INFINITY, f64::NEG_INFINITY]);
        for rows in self.data.tables() {
            machine.run(Tier::Data, &[rows], self.control)?;
            range = [range[0].min(machine.output(0)[0]), range[1].max(machine.output(1)[0])];
        }
        Ok(range)
    }

    /// The middles of an anchor's covariates, if one of them lies further from 0 than it spreads.
    fn far_middles(&self, anchor: &Anchor) -> Result<Option<Vec<f64>>> {
        let covariates = anchor.covariates(self.model);
        let ranges =
            covariates.iter().map(|covariate| self.range_of(covariate)).collect::<Result<Vec<_>>>()?;
        let is_far = |&[low, high]: &[f64; 2]| low < high && high - low < low.max(-high);
        let is_wanted = ranges.iter().any(is_far) && ranges.as_flattened().iter().all(|x| x.is_finite());
        Ok(is_wanted.then(|| ranges.into_iter().map(|[low, high]| low.midpoint(high)).collect()))
    }

    /// The anchors that these data call for.
    fn far_anchors(&self, with_known_rates: bool) -> Result<Vec<(Anchor, Mooring)>> {
        let (model, mut far) = (self.model, Vec::new());
        if model.columns.len() == 1 || !(with_known_rates || model.is_nonlinear()) {
            return Ok(far);
        }
        for anchor in model.anchors(&self.request.held, with_known_rates) {
            let is_extreme = |value: &f64| value.is_normal() && !PLAIN_AMPLITUDES.contains(&value.abs());
            let mooring = match self.request.held[anchor.param] {
                true => {
                    let rough = self.request.start.iter().map(|start| start.unwrap_or(1.0));
                    let amplitude = model.value(&anchor.amplitude(model), &Vec::from_iter(rough));
                    Some(amplitude).filter(is_extreme).map(Mooring::Held)
                }
                false => self.far_middles(&anchor)?.map(Mooring::Middle),
            };
            far.extend(mooring.map(|mooring| (anchor, mooring)));
        }
        Ok(far)
    }

    /// The free parameters that are amplitudes at a far origin. Their likelihood is a parabola in their logarithm.
    pub fn far_amplitudes(&self) -> Result<Vec<usize>> {
        Ok(self.far_anchors(false)?.into_iter().map(|(anchor, _)| anchor.param).collect())
    }

    /// Gives an error for bad data or a bad model, and a `failure` where there is no maximum.
    pub fn maximize(&self) -> Result<Solution> {
        let anchored = self.maximize_anchored(self.far_anchors(false)?)?;
        let first = anchored.map_or_else(|| self.maximize_as_written(), Ok);
        if !matches!(first, Ok(Solution { failure: Some(_), .. }) | Err(Error::Fit(..))) {
            return first;
        }
        // A growth of known rate needs its anchor only if the amplitude is too large or small to be squared.
        let anchors = self.far_anchors(true)?;
        if !anchors.iter().any(|(anchor, _)| anchor.has_known_rate) {
            return first;
        }
        self.maximize_anchored(anchors)?.map_or(first, Ok)
    }

    /// The same by way of `anchors`. `None` if there are none, or if the maximum that they lead to is outside an
    /// amplitude's bounds.
    fn maximize_anchored(&self, anchors: Vec<(Anchor, Mooring)>) -> Result<Option<Solution>> {
        if anchors.is_empty() {
            return Ok(None);
        }
        let anchored = self.model.anchored(&anchors);
        let mut solution = self.best_anchored(&anchored)?;
        if self.request.needs_scores && solution.is_regular() {
            // As the user wrote it, a slope in the amplitude may overflow.
            solution.scores = Some(Problem { model: &anchored.model, ..self.clone() }.scores(&solution)?);
        }
        let jacobian = anchored.jacobian(&solution);
        if let Some((_, basis, _)) = &mut solution.curvature {
            *basis = Some(basis.as_ref().map_or(jacobian.clone(), |basis| jacobian.times(basis)));
        }
        solution.values = anchored.original(&solution.values);
        solution.seen.iter_mut().for_each(|other| other.values = anchored.original(&other.values));
        solution
            .seen
            .retain(|other| anchors.iter().all(|(anchor, _)| other.values[anchor.param].is_finite()));
        for (anchor, _) in anchors.iter().filter(|_| solution.failure.is_none()) {
            let (parameter, value) = (&self.model.parameters[anchor.param], solution.values[anchor.param]);
            if value < parameter.lower || value > parameter.upper {
                return Ok(None);
            }
        }
        let is_kept = |values: &[f64], loglik: f64| -> Result<bool> {
            Ok((self.value(values)? / self.gain + loglik).abs() < 1e-5 + 1e-10 * loglik.abs())
        };
        if solution.failure.is_none() && !is_kept(&solution.values, solution.loglik)? {
            solution.failure = Some(self.beyond_floats(&anchors));
            anchors.iter().for_each(|(anchor, _)| solution.values[anchor.param] = f64::NAN);
        }
        Ok(Some(solution))
    }

    /// The anchored model's maximum. An amplitude's start is tried, but it may be many powers of ten astray:
    /// it was meant for another growth, if that is held, or for another origin.
    fn best_anchored(&self, anchored: &Anchored) -> Result<Solution> {
        let mut request = Request { start: anchored.starts(&self.request.start), ..self.request.clone() };
        let maximize = |request: &Request| {
            Problem { model: &anchored.model, request, ..self.clone() }.maximize_as_written()
        };
        let (first, held) = (maximize(&request), &self.request.held);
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
            .filter(|first| first.is_regular() && !(second.loglik > first.loglik + 1e-6))
            .unwrap_or(second))
    }

    fn beyond_floats(&self, anchors: &[(Anchor, Mooring)]) -> Error {
        let model = self.model;
        let column = anchors[0].0.covariates(model)[0].columns().next().expect("a covariate has a column");
        let text = format!(
            "no convergence: {} would be too large or too small for floats, since {} lies so far from 0; count it from a nearer origin, as in col('{}') - {}",
            model.names(anchors.iter().map(|(anchor, _)| anchor.param)),
            model.label(column),
            model.columns[column],
            crate::error::show(self.data.groups[0].columns[column][0]),
        );
        Error::Fit(Cause::NoConvergence, text)
    }
}
