//! What it means that the optimiser has stopped: a maximum, a parameter at its limit, or a failure.

use smallvec::SmallVec;

use super::spikes::{find_spike, may_spike};
use crate::error::{Cause, Error, Result, show};
use crate::fit::local::maximize_from;
use crate::fit::tolerances::{DISTINCT, TIE};
use crate::fit::{Coordinates, FAR, Goal, Problem, Solution};
use crate::model::{Parameter, Transform};
use crate::optimize::{Effort, Minimum, Verdict};

/// A loss in log-likelihood from which a move of a parameter is seen to matter.
const FELT: f64 = 1e-4;
/// A parameter has slid if going on loses less than this share of what going back does.
const SLID_SHARE: f64 = 0.01;
/// The losses, in going all the way to a limit, with which a parameter belongs there.
const AT_LIMIT: std::ops::Range<f64> = -1e-3..1e-6;
/// A profile that changes by less, over a good part of a parameter's size, is level.
const LEVEL: f64 = 1e-7;
/// The error that rounding leaves in a log-likelihood.
const ROUNDING: f64 = 1e-9;
/// Scales in this range are far enough from the ends of floats to go further.
const ROOMY: std::ops::Range<f64> = 1e-280..1e280;

/// Among more parameters than this, a search for each that reaches its limit would take too long.
const MANY_FREE: usize = 20;
/// A logarithm or a logit that has moved by less has not stopped mattering.
const LEAST_SLIDE: f64 = 3.0;

/// A parameter, and the sign of the change in its value.
type Move = (usize, f64);

/// A parameter at its `limit`, for which `value` stands.
pub struct Rest {
    pub parameter: usize,
    pub value: f64,
    pub limit: f64,
}

pub enum Finding {
    /// The optimiser's verdict stands: a maximum, or a start with no value.
    Nothing,
    /// These parameters belong at their limits.
    Limits(Vec<Rest>),
    /// The coordinates ran out before the likelihood did.
    Midway,
    Failure(Error),
}

/// Where a local search from `origin` has stopped.
pub struct Stop<'a> {
    problem: &'a Problem<'a>,
    origin: &'a [f64],
    /// The parameter of each coordinate.
    free: SmallVec<[usize; 8]>,
    effort: Effort,
    pub verdict: Verdict,
    /// Those whose coordinates can go no further.
    pub far: Vec<Move>,
}

/// The transform in which a parameter's way to a limit is measured.
fn scale(parameter: &Parameter) -> Transform {
    if parameter.transform == Transform::Reciprocal { Transform::Log } else { parameter.transform }
}

/// The value `by` further on in that transform.
fn moved(parameter: &Parameter, value: f64, by: f64) -> f64 {
    if scale(parameter).is_relative() { scale(parameter).value(value, by) } else { value + by }
}

/// Whether a parameter has slid until it stopped mattering: it loses by going `back`, but not by going on.
fn has_slid(loss: impl Fn(f64) -> Result<f64>, back: f64, further: f64) -> Result<bool> {
    // The others may be too far out for the way back to have any value.
    let lost = loss(back)?.min(1.0);
    Ok(lost > FELT && loss(further)? < SLID_SHARE * lost)
}

/// How far the reciprocal of a `df` or `size` goes from its `origin` before it is taken to run away.
/// Beyond that, the probability between the limits of truncation is mostly rounding.
pub fn reciprocal_reach(problem: &Problem, origin: f64) -> f64 {
    if problem.has_truncation() { 1e3 / origin.min(1.0) } else { f64::INFINITY }
}

/// The error for a search that has ended with no verdict.
pub fn unfinished(problem: &Problem, values: &[f64]) -> Error {
    let text = format!(
        "no convergence: the search ended at {} without a smooth maximum; try other start values, or bound the parameters",
        problem.model.describe(values)
    );
    Error::Fit(Cause::NoConvergence, text)
}

impl<'a> Stop<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        solution: &Solution,
        origin: &'a [f64],
        Minimum { x, verdict, .. }: Minimum,
        effort: Effort,
    ) -> Self {
        let free = Coordinates::new(problem.model, &solution.held).free;
        let far = free.iter().zip(x).filter_map(|(&i, x)| match problem.model.parameters[i].transform {
            Transform::Reciprocal => {
                (x >= reciprocal_reach(problem, origin[i]) * (1.0 - 1e-9)).then_some((i, -1.0))
            }
            transform => (transform.is_relative() && x.abs() >= FAR).then_some((i, x.signum())),
        });
        Self { far: far.collect(), problem, origin, free, effort, verdict }
    }

    pub fn diagnose(&self, at: &Solution) -> Result<Finding> {
        if matches!(self.verdict, Verdict::Invalid) {
            return Ok(Finding::Nothing);
        }
        let problem = self.problem;
        let is_regular = self.far.is_empty() && matches!(self.verdict, Verdict::Regular { .. });
        if problem.request.goal == Goal::Likelihood
            && (!is_regular || may_spike(problem))
            && let Some(error) = find_spike(problem, &at.values, &at.held, !is_regular)?
        {
            return Ok(Finding::Failure(error));
        }
        let slides = if is_regular { Vec::from_iter(self.hidden_slide(at)?) } else { self.slides(at)? };
        // Once every row is certain, nothing else matters, so only a last parameter can rest.
        let is_certain = !is_regular && self.is_certain(at);
        let may_rest = self.effort > Effort::Glance && !(is_certain && self.free.len() > 1);
        // Far out on a plateau, rounding decides which way seems downhill.
        let back = slides.iter().filter(|_| is_regular).map(|&(i, sign)| (i, -sign));
        let mut rests = Vec::new();
        for way in slides.iter().copied().chain(back).filter(|_| may_rest) {
            // Of many, such as the rates of lots with no events, all that can rest do so at once.
            if rests.is_empty() || self.free.len() > MANY_FREE && !is_regular {
                let rest = |value| Rest { parameter: way.0, value, limit: self.limit(way) };
                rests.extend(self.resting_place(at, way)?.map(rest));
            }
        }
        if !rests.is_empty() {
            return Ok(Finding::Limits(rests));
        }
        let has_room =
            |&(i, _): &Move| self.parameter(i).transform == Transform::Log && ROOMY.contains(&at.values[i]);
        let is_open = self.effort > Effort::Glance && !matches!(self.verdict, Verdict::Runaway(_));
        if is_open && !is_certain && !self.far.is_empty() && self.far.iter().all(has_room) {
            return Ok(Finding::Midway);
        }
        Ok(match (&slides[..], &self.verdict) {
            ([], _) if is_regular => self.level_bound(at)?.map_or(Finding::Nothing, Finding::Failure),
            ([], Verdict::Degenerate(level)) => {
                Finding::Failure(self.unidentified(level.iter().map(|&k| self.free[k]).collect()))
            }
            ([], _) => Finding::Failure(
                self.level_ridge(at, &self.free)?.unwrap_or_else(|| unfinished(problem, &at.values)),
            ),
            (&[(i, _)], _) if is_regular => {
                Finding::Failure(self.level_ridge(at, &[i])?.unwrap_or_else(|| self.runaway(&slides)))
            }
            _ => Finding::Failure(self.runaway(&slides)),
        })
    }

    /// Whether all rows are censored or binned, and have a probability of 1.
    fn is_certain(&self, at: &Solution) -> bool {
        (-ROUNDING..=0.0).contains(&at.loglik) && self.problem.data.layout.has_no_exact()
    }

    fn parameter(&self, i: usize) -> &'a Parameter {
        &self.problem.model.parameters[i]
    }

    fn limit(&self, (i, sign): Move) -> f64 {
        if sign < 0.0 { self.parameter(i).lower } else { self.parameter(i).upper }
    }

    /// How far the local search has carried a parameter. That of a `df` counts only below 1, since infinity is
    /// an ordinary bound.
    fn drift(&self, at: &Solution, i: usize) -> f64 {
        let (from, to) = (self.origin[i], at.values[i]);
        match self.parameter(i).transform {
            Transform::Share => 0.0,
            Transform::Linear => to - from,
            Transform::Reciprocal => Transform::Log.coordinate(from.min(1.0), to.min(1.0)).min(0.0),
            transform => transform.coordinate(from, to),
        }
    }

    /// The parameters that have drifted by more than `least` in a logarithm or a logit.
    fn drifted(&self, at: &Solution, least: f64) -> Vec<Move> {
        let relative = self.free.iter().filter(|&&i| scale(self.parameter(i)).is_relative());
        let drifts = relative.map(|&i| (i, self.drift(at, i)));
        drifts.filter(|(_, by)| by.abs() > least).map(|(i, by)| (i, by.signum())).collect()
    }

    /// What the likelihood loses with parameter `i` at `value`, and the others as they are.
    fn loss(&self, at: &Solution, i: usize, value: f64) -> Result<f64> {
        let mut values = at.values.clone();
        values[i] = value;
        Ok(self.problem.value(&values)? + at.loglik)
    }

    fn refit(&self, at: &Solution, i: usize, value: f64) -> Result<Solution> {
        let (parameter, mut start) = (self.parameter(i), at.clone());
        (start.values[i], start.held[i]) = (value, true);
        if !(parameter.lower..=parameter.upper).contains(&value) {
            return Ok(Solution { loglik: f64::NEG_INFINITY, ..start });
        }
        maximize_from(self.problem, start, Effort::Brief)
    }

    /// The loss with the others refitted; NaN if they came short of a maximum and of the fit.
    fn profile_loss(&self, at: &Solution, i: usize, value: f64) -> Result<f64> {
        let found = self.refit(at, i, value)?;
        let loss = at.loglik - found.loglik;
        Ok(if loss > DISTINCT && found.cause() == Some(Cause::NoConvergence) { f64::NAN } else { loss })
    }

    /// The parameters on their way to a limit, where the optimiser found no maximum.
    fn slides(&self, at: &Solution) -> Result<Vec<Move>> {
        let mut slides = Vec::new();
        for &i in self.free.iter().filter(|_| self.effort > Effort::Glance) {
            slides.extend(self.slide_alone(at, i)?);
        }
        let seen = match &self.verdict {
            Verdict::Runaway(ways) if !ways.is_empty() => {
                let turn =
                    |i: usize| if self.parameter(i).transform == Transform::Reciprocal { -1.0 } else { 1.0 };
                ways.iter().map(|&(k, sign)| (self.free[k], sign * turn(self.free[k]))).collect()
            }
            _ if !self.far.is_empty() => self.far.clone(),
            _ => self.drifted(at, 2.0 * FAR),
        };
        for way in seen {
            slides.extend(slides.iter().all(|own| own.0 != way.0).then_some(way));
        }
        if slides.is_empty() && self.effort >= Effort::Long {
            slides.extend(self.ridge(at)?);
        }
        Ok(slides)
    }

    /// The move of a parameter that has slid by itself.
    fn slide_alone(&self, at: &Solution, i: usize) -> Result<Option<Move>> {
        let (parameter, by, model) = (self.parameter(i), self.drift(at, i), self.problem.model);
        // Past the last row, a corner is level and not rising.
        let is_corner =
            parameter.transform == Transform::Linear && (model.has_kinks() || model.is_irregular(&at.held));
        let further = moved(parameter, at.values[i], by).clamp(parameter.lower, parameter.upper);
        let has_stayed =
            self.free.len() > MANY_FREE && parameter.transform.is_relative() && by.abs() < LEAST_SLIDE;
        if is_corner || has_stayed || further == at.values[i] {
            return Ok(None);
        }
        let loss = |value: f64| self.loss(at, i, value);
        Ok(has_slid(|value| loss(value).map(f64::abs), self.origin[i], further)?.then_some((i, by.signum())))
    }

    /// The same for a parameter that has taken others along a ridge with it.
    fn ridge(&self, at: &Solution) -> Result<Option<Move>> {
        let is_level = |&(i, _): &Move| match &self.verdict {
            Verdict::Degenerate(level) => level.iter().any(|&k| self.free[k] == i),
            _ => self.drift(at, i).abs() > 5.0,
        };
        for (i, sign) in self.drifted(at, 1.5).into_iter().filter(is_level) {
            let further = moved(self.parameter(i), at.values[i], 0.5 * sign);
            if has_slid(|value| self.profile_loss(at, i, value), self.origin[i], further)? {
                return Ok(Some((i, sign)));
            }
        }
        Ok(None)
    }

    /// A seeming maximum may lie on a slope too gentle to feel, with rounding for its curvature. So a
    /// scale that is very uncertain, or has come a long way under truncation, is moved to see that it matters.
    fn hidden_slide(&self, at: &Solution) -> Result<Option<Move>> {
        const STEP: f64 = 0.5;
        let (Verdict::Regular { inner, basis }, Effort::Long | Effort::Full) = (&self.verdict, self.effort)
        else {
            return Ok(None);
        };
        let covariance = basis.as_ref().map(|basis| basis.around(inner));
        for (k, &i) in self.free.iter().enumerate() {
            let (parameter, value, drift) = (self.parameter(i), at.values[i], self.drift(at, i));
            // That of its logarithm or logit; 0 if it has none, or is on a bound.
            let variance = covariance.as_ref().unwrap_or(inner)[(k, k)]
                * match parameter.transform {
                    Transform::Reciprocal if value < 1.0 => value * value,
                    transform => f64::from(transform.is_relative()),
                };
            let has_gone =
                |least: f64| variance > 0.0 && drift.abs() > least && self.problem.has_truncation();
            if !(variance > if basis.is_some() { 0.1 } else { 4.0 } || has_gone(5.0)) {
                continue;
            }
            // Far out, the probability between the limits has few digits left.
            let noise = if has_gone(10.0) { DISTINCT } else { ROUNDING };
            let loss = |by: f64| self.profile_loss(at, i, moved(parameter, value, by));
            let (below, above) = (loss(-STEP)?, loss(STEP)?);
            let (near, sign) = (below.min(above), if below < above { -1.0 } else { 1.0 });
            if !(near < 0.1 * STEP * STEP / (2.0 * variance) + noise) {
                continue;
            }
            // A shallow maximum is nearly level too. But it sinks to a plateau, or the ground changes further out.
            let (far, least) = (loss(4.0 * STEP * sign)?, noise.max(TIE));
            if !(far.abs() > 0.1 || near > least && far > least) {
                return Ok(Some((i, if drift.abs() > 2.0 { drift.signum() } else { sign })));
            }
        }
        Ok(None)
    }

    /// A value that stands for the parameter's limit, if it can go there alone and lose nothing.
    fn resting_place(&self, at: &Solution, (i, sign): Move) -> Result<Option<f64>> {
        let (transform, limit) = (self.parameter(i).transform, self.limit((i, sign)));
        // Formulas need not hold at the limit itself, so a point far toward it may stand in.
        let places = match transform {
            _ if limit == f64::INFINITY && self.is_scale_of_free_location(at, i) => vec![],
            Transform::Log | Transform::Logit => vec![limit, transform.value(at.values[i], 60.0 * sign)],
            Transform::Linear if limit.is_finite() => vec![limit],
            _ => vec![],
        };
        for value in places {
            if AT_LIMIT.contains(&self.loss(at, i, value)?) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Such a scale cannot be infinite, which would leave the location no meaning.
    fn is_scale_of_free_location(&self, at: &Solution, i: usize) -> bool {
        self.problem.model.root.leaves().iter().any(|leaf| {
            leaf.family.location_scale().is_some_and(|[location, scale]| {
                leaf.args[scale].as_param() == Some(i)
                    && leaf.args[location].params().any(|own| !at.held[own])
            })
        })
    }

    /// The error for a scale among the `suspects` whose profile is level to either side and back to its
    /// origin. Newton's method cannot always tell, if that ridge is curved.
    fn level_ridge(&self, at: &Solution, suspects: &[usize]) -> Result<Option<Error>> {
        let scales = suspects
            .iter()
            .filter(|&&i| self.effort >= Effort::Long && self.parameter(i).transform.is_relative());
        'scales: for &i in scales.take(3) {
            let ([below, above], mut level) =
                ([-0.5, 0.5].map(|by| moved(self.parameter(i), at.values[i], by)), vec![]);
            for value in [self.origin[i], below, above] {
                let found = self.refit(at, i, value)?;
                if !((at.loglik - found.loglik).abs() < LEVEL) {
                    continue 'scales;
                }
                let has_moved = |&j: &usize| {
                    (found.values[j] - at.values[j]).abs()
                        > 1e-4 * self.drift(at, j).abs().min(at.values[j].abs())
                };
                level = self.free.iter().copied().filter(has_moved).collect();
            }
            return Ok(Some(self.unidentified(level)));
        }
        Ok(None)
    }

    /// The error for an infinite `df` or `size` that is only the end of a level ridge, as when censoring
    /// leaves just two kinds of row.
    fn level_bound(&self, at: &Solution) -> Result<Option<Error>> {
        let is_checked =
            self.effort >= Effort::Long && self.free.len() > 1 && !self.problem.data.layout.is_plain();
        for &i in self.free.iter().filter(|&&i| is_checked && at.values[i] == f64::INFINITY) {
            if self.profile_loss(at, i, 3.0)?.abs() < ROUNDING {
                return Ok(Some(self.unidentified(self.free.to_vec())));
            }
        }
        Ok(None)
    }

    fn unidentified(&self, level: Vec<usize>) -> Error {
        let names = self.problem.model.names(level.iter().copied());
        let text = match level.len() {
            1 => format!(
                "the data cannot determine {names}: the likelihood has no slope or curvature in it; fix it or, if it is the place of a step, scan it with surface"
            ),
            _ => format!(
                "the data cannot tell apart {names}: the likelihood is the same along a combination of them; fix one"
            ),
        };
        Error::Fit(Cause::NotIdentified, text)
    }

    /// The error for parameters whose likelihood rises for ever as they move in these directions.
    fn runaway(&self, moves: &[Move]) -> Error {
        let model = self.problem.model;
        let describe = |&(i, sign): &Move| {
            format!("'{}' goes to {}", model.parameters[i].name, show(self.limit((i, sign))))
        };
        let how = moves.iter().take(8).map(describe).collect::<Vec<_>>().join(" and ");
        let is_moved = |arg: &crate::model::Arg| {
            arg.columns().count() > 0 && arg.params().any(|i| moves.iter().any(|&(own, _)| own == i))
        };
        match model
            .root
            .leaves()
            .into_iter()
            .find(|leaf| leaf.family.is_discrete() && leaf.args.iter().any(is_moved))
        {
            Some(leaf) => Error::Fit(
                Cause::Separation,
                format!(
                    "separation: some rows of {} are predicted perfectly, so there is no finite maximum: {how}",
                    model.label(leaf.column)
                ),
            ),
            None => Error::Fit(
                Cause::Unbounded,
                format!("there is no finite maximum: the likelihood is unbounded, or keeps rising, as {how}"),
            ),
        }
    }
}
