//! Confidence intervals and regions. Each end is where the profile's signed root reaches a critical value of
//! its law, and that law is the one under the fit that is held at the end itself.

use super::basis::root_of;
use super::calibration::{Null, RootLaw, attempted, fade, ratio_law};
use super::exact::Pivot;
use super::figure::{Figure, HeldFigure};
use super::test::test_share;
use super::{Hold, NullDistribution, Profiler, Sampling};
use crate::error::Result;
use crate::fit::Estimates;
use crate::math::linalg::dot;
use crate::math::special::{chi2_isf, normal_quantile};
use crate::parallel::Control;
use crate::refuse;

/// The rows for each parameter up to which a coefficient's interval is calibrated in full.
const COEFFICIENT_ROWS: f64 = 40.0;
/// The same for a scale, a shape or a figure, for each parameter again: every other one biases its root.
const SCALE_ROWS: f64 = 50.0;
/// The values at which a figure of one parameter is tried, for a turn between the ends of the interval.
const GRID: usize = 64;

/// How the critical value of an interval was found, from the most to the least trustworthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    Exact,
    Calibrated,
    /// From Student's t, where that is not exact.
    Student,
    Sandwich,
    /// From chi-squared.
    Profile,
}

/// A method, and why there was no calibration if one was wanted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grounds(pub Method, pub Option<String>);

pub struct Interval {
    pub ends: [f64; 2],
    pub grounds: Grounds,
}

/// What is asked of an interval.
#[derive(Clone, Copy)]
pub struct Confidence {
    /// The chance that the truth is below the lower end, and above the upper. An end with none is open.
    pub tails: [f64; 2],
    /// False for the textbook's chi-squared.
    pub is_calibrated: bool,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Calibrated => "calibrated",
            Self::Student => "t",
            Self::Sandwich => "sandwich",
            Self::Profile => "profile",
        }
    }

    fn plain(estimates: &Estimates) -> Self {
        if estimates.inflation.is_empty() { Self::Profile } else { Self::Sandwich }
    }
}

/// A figure in a normal linear model, near some values of the parameters.
struct Tangent {
    /// As [`Pivot::critical_root`] takes it.
    noncentrality: f64,
    /// Whether the figure is constant on its tangent plane, so that the pivot's law is exact.
    is_flat: bool,
}

impl Tangent {
    fn new(figure: &Figure, pivot: &Pivot, estimates: &Estimates, at: &[f64]) -> Self {
        let (root, mut evaluator) = (root_of(estimates, &figure.params), figure.evaluator(at));
        let slopes = figure.slopes(&root, at, |values| evaluator.linked_at(values));
        let variance = dot(&slopes, &slopes);
        // The scale's estimate is independent of the others, with an error of sigma / √(2 rows).
        let scale = figure.params.iter().position(|&i| Some(i) == pivot.scale);
        let own = scale.map_or(0.0, |k| dot(&root[k], &slopes) / dot(&root[k], &root[k]).sqrt());
        let noncentrality = (2.0 * pivot.rows).sqrt() * own / (variance - own * own).max(0.0).sqrt();
        let mut oblique: Vec<f64> =
            (0..root.size).map(|k| pxfm::f_cos(1.0 + 2.4 * k as f64) / (root.size as f64).sqrt()).collect();
        let share = dot(&oblique, &slopes) / variance;
        oblique.iter_mut().zip(&slopes).for_each(|(by, slope)| *by -= share * slope);
        // A step that is short beside the scale here keeps that positive.
        let reach = 0.3 * pivot.scale.map_or(1.0, |i| at[i] / estimates.values[i]);
        oblique.iter_mut().for_each(|by| *by *= reach);
        let change = evaluator.linked_at(&figure.moved(&root, at, &oblique)) - evaluator.linked_at(at);
        let is_flat = change.abs() < 1e-5 * reach * variance.sqrt();
        Self { noncentrality: if noncentrality.abs() < 1e-6 { 0.0 } else { noncentrality }, is_flat }
    }
}

/// The search for one end of an interval.
struct End<'a, 'p> {
    profiler: &'a mut Profiler<'p>,
    /// The profiler's parameter, and what that is in the fit whose estimates are `whole`.
    axis: usize,
    hold: Hold<'a>,
    whole: &'a Estimates,
    /// 1 for the lower end, where the root is positive, and -1 for the upper.
    side: f64,
    tail: f64,
    control: &'a Control<'a>,
}

impl End<'_, '_> {
    fn at(&mut self, root: f64) -> Result<f64> {
        self.profiler.limit(self.axis, root)
    }

    /// The fit held at `value`, unless that is the end of the parameter's range.
    fn truth(&mut self, value: f64) -> Result<Option<Vec<f64>>> {
        let own = &self.profiler.parameters[self.axis];
        match own.lower < value && value < own.upper {
            true => self.profiler.fit.held_values(&[(self.axis, value)]),
            false => Ok(None),
        }
    }

    /// The end by the pivot's law, and whether that is exact.
    fn by_pivot(&mut self, pivot: &Pivot) -> Result<(f64, bool)> {
        let (side, tail) = (self.side, self.tail);
        let critical = |delta: f64| side * pivot.critical_root(side * delta, tail);
        let Hold::Figure(figure) = self.hold else {
            return Ok((self.at(critical(pivot.noncentrality(self.axis)))?, true));
        };
        let (mut tangent, mut root, mut value) =
            (Tangent::new(figure, pivot, self.whole, &self.whole.values), f64::NAN, f64::NAN);
        // A probability's noncentrality is that at its limit, on which the law depends only weakly.
        for _ in 0..20 {
            let before = std::mem::replace(&mut root, critical(tangent.noncentrality));
            if (root - before).abs() < 1e-7 || root.is_nan() {
                break;
            }
            value = self.at(root)?;
            let Some(truth) = self.truth(value)? else { break };
            tangent = Tangent::new(figure, pivot, self.whole, &truth);
        }
        Ok((value, tangent.is_flat))
    }

    /// The end under a `share` of the correction that toys find, from where chi-squared has it. `None` if the
    /// correction is slight.
    fn by_toys(&mut self, z: f64, mut value: f64, share: f64) -> Result<Option<f64>> {
        // A pilot at the textbook's end shows where to draw the rest, and how many.
        let (mut toys, mut truth, mut root) = (None, None, z);
        loop {
            truth = self.truth(value)?.or(truth);
            let Some(truth) = &truth else { return Ok(None) };
            let simulation = self.profiler.fit.simulation(self.hold.params(), truth)?;
            let law =
                RootLaw::simulate(&simulation, Null::Held(self.hold, truth), self.side, toys, self.control)?;
            drop(simulation);
            if std::mem::replace(&mut root, law.quantile(z, share)) != root {
                value = self.at(root)?;
            }
            if toys.is_some() || law.needs.is_none() {
                return Ok((root != z).then_some(value));
            }
            toys = law.needs;
        }
    }

    /// The share of its correction that the end gets.
    fn share(&self, sampling: &Sampling) -> f64 {
        let (rows, full) = (sampling.rows_per_parameter(), SCALE_ROWS * sampling.parameters.max(2) as f64);
        let (transform, i) = (self.profiler.parameters[self.axis].transform, self.axis);
        match self.hold {
            Hold::Figure(_) => fade(rows, full),
            Hold::Parameters(_) if !transform.is_relative() || rows.is_infinite() => {
                fade(rows, COEFFICIENT_ROWS)
            }
            // A scale that only a few of many rows inform shows that in its error.
            Hold::Parameters(_) => {
                let information = (transform.slope(self.whole.values[i]) / self.whole.error(i)).powi(2);
                fade(rows, full).max(fade(information, COEFFICIENT_ROWS / 4.0).max(0.0))
            }
        }
    }

    fn find(&mut self, confidence: Confidence) -> Result<(f64, Grounds)> {
        let (z, plain) = (-self.side * normal_quantile(self.tail), Method::plain(self.whole));
        let freedom = self.profiler.fit.freedom(self.axis);
        let sampling = match confidence.is_calibrated && plain == Method::Profile {
            true => self.profiler.fit.sampling(self.hold.params()),
            false => Sampling::LARGE,
        };
        // An estimate that can err to one side only gives that side both tails, and its ratio is exponential.
        if freedom > 1.0 || sampling.has_no_events {
            let rise = chi2_isf(confidence.tails[0] + confidence.tails[1], freedom.max(2.0));
            let method = if sampling.has_no_events { Method::Exact } else { plain };
            return Ok((self.at(self.side * rise.sqrt())?, Grounds(method, None)));
        }
        let mut share = self.share(&sampling);
        if let Some(pivot) = sampling.pivot {
            match self.by_pivot(&pivot)? {
                (value, _) if value.is_nan() => {}
                (value, true) => return Ok((value, Grounds(Method::Exact, None))),
                (value, false) if share == 0.0 || pivot.scale.is_none() => {
                    return Ok((value, Grounds(Method::Student, None)));
                }
                _ => share = 1.0,
            }
        }
        let value = self.at(z)?;
        if share == 0.0 {
            return Ok((value, Grounds(plain, None)));
        }
        Ok(match attempted(self.by_toys(z, value, share))? {
            Ok(Some(value)) => (value, Grounds(Method::Calibrated, None)),
            // The other end tells whether the interval was corrected.
            Ok(None) => (value, Grounds(Method::Profile, None)),
            Err(reason) => (value, Grounds(plain, Some(reason))),
        })
    }
}

impl Grounds {
    /// That of an interval whose ends have these. An end that needed no correction does not count against
    /// one that had it.
    fn joined(self, other: Self) -> Self {
        let needed_none = Self(Method::Profile, None);
        match (self, other) {
            (own, rest) | (rest, own) if rest == needed_none => own,
            (first, second) => first.max(second),
        }
    }
}

impl Profiler<'_> {
    fn ends(
        &mut self,
        axis: usize,
        hold: Hold,
        whole: &Estimates,
        confidence: Confidence,
        control: &Control,
    ) -> Result<Interval> {
        let mut ends = [self.parameters[axis].lower, self.parameters[axis].upper];
        let mut grounds = Grounds(Method::Profile, None);
        for (k, side) in [1.0, -1.0].into_iter().enumerate().filter(|&(k, _)| confidence.tails[k] > 0.0) {
            let mut end = End { profiler: self, axis, hold, whole, side, tail: confidence.tails[k], control };
            let (value, own) = end.find(confidence)?;
            (ends[k], grounds) = (value, grounds.joined(own));
        }
        Ok(Interval { ends: [ends[0].min(ends[1]), ends[0].max(ends[1])], grounds })
    }

    pub fn interval(&mut self, i: usize, confidence: Confidence, control: &Control) -> Result<Interval> {
        self.ends(i, Hold::Parameters(&[i]), self.estimates, confidence, control)
    }

    /// The interval that a figure would have if it were a parameter.
    pub fn figure_interval(
        &mut self,
        figure: &Figure,
        confidence: Confidence,
        control: &Control,
    ) -> Result<Interval> {
        let (figure, whole) = (figure.with_range(self.parameters, &self.estimates.values), self.estimates);
        let mut interval = match figure.params[..] {
            [] => Interval {
                ends: [figure.value(self.parameters, &whole.values); 2],
                grounds: Grounds(Method::Exact, None),
            },
            [i] => self.mapped(&figure, i, confidence, control)?,
            _ if figure.params.iter().any(|&i| self.fit.freedom(i) > 1.0) => {
                self.enclosing(&figure, confidence, control)?
            }
            _ if figure.is_stepped => refuse!(
                Model,
                "a quantile of counts moves in steps, so with several parameters it has no profile; use probability"
            ),
            _ => {
                let mut fit = HeldFigure::new(self, &figure)?;
                let (parameter, estimates) = fit.as_parameter(whole)?;
                if !estimates.error(0).is_normal() {
                    refuse!(
                        Model,
                        "the figure has no slope at the estimates, so its profile cannot be followed"
                    );
                }
                let mut profiler =
                    Profiler { parameters: &[parameter], estimates: &estimates, fit: &mut fit };
                let linked = profiler.ends(0, Hold::Figure(&figure), whole, confidence, control)?;
                Interval { ends: linked.ends.map(|end| figure.unlinked(end)), ..linked }
            }
        };
        (0..2).filter(|&k| confidence.tails[k] == 0.0).for_each(|k| interval.ends[k] = figure.ends()[k]);
        Ok(interval)
    }

    /// The values that a figure of one parameter takes over that parameter's interval.
    fn mapped(
        &mut self,
        figure: &Figure,
        i: usize,
        confidence: Confidence,
        control: &Control,
    ) -> Result<Interval> {
        let (parameters, mut values) = (self.parameters, self.estimates.values.clone());
        let mut at = |value: f64| {
            values[i] = value;
            figure.value(parameters, &values)
        };
        // Either end of the parameter's interval may give the figure the one that is wanted.
        let (estimate, [below, above]) = (self.estimates.values[i], confidence.tails);
        let is_lopsided =
            self.fit.freedom(i) > 1.0 || confidence.is_calibrated && self.fit.sampling(&[i]).has_no_events;
        let tail = if is_lopsided { 0.5 * (below + above) } else { below.max(above) };
        let Interval { ends, grounds } =
            self.interval(i, Confidence { tails: [tail; 2], ..confidence }, control)?;
        let between = |k: usize| ends[0] + (ends[1] - ends[0]) * k as f64 / GRID as f64;
        let inner =
            (1..GRID).map(between).chain([estimate.clamp(ends[0], ends[1])]).filter(|x| x.is_finite());
        let taken = inner.chain(ends).map(&mut at);
        let ends = taken.fold([f64::NAN; 2], |[least, most], value| [least.min(value), most.max(value)]);
        Ok(Interval { ends: if tail > 0.5 { [ends[1], ends[0]] } else { ends }, grounds })
    }

    /// The values that a figure takes while each parameter is in an interval of its own, and all those hold
    /// together. It is for the ends of a support, beside which the likelihood has no profile to follow.
    fn enclosing(&mut self, figure: &Figure, confidence: Confidence, control: &Control) -> Result<Interval> {
        let (parameters, estimates) = (self.parameters, &self.estimates.values);
        let tails = [0.5 * (confidence.tails[0] + confidence.tails[1]) / figure.params.len() as f64; 2];
        let (mut least, mut most) = (estimates.clone(), estimates.clone());
        for &i in &figure.params {
            let ends = self.interval(i, Confidence { tails, ..confidence }, control)?.ends;
            let [first, second] = ends.map(|end| {
                let mut values = estimates.clone();
                values[i] = end;
                figure.value(parameters, &values)
            });
            (least[i], most[i]) = if first <= second { (ends[0], ends[1]) } else { (ends[1], ends[0]) };
        }
        let note = "The support moves with the parameters, so this joins their own intervals, and is wider than it need be.";
        Ok(Interval {
            ends: [least, most].map(|values| figure.value(parameters, &values)),
            grounds: Grounds(Method::Profile, Some(note.into())),
        })
    }

    /// The interval of the least of two figures, such as the capabilities at two limits.
    pub fn least_interval(
        &mut self,
        figures: [&Figure; 2],
        confidence: Confidence,
        control: &Control,
    ) -> Result<Interval> {
        // Where either may be the least, both may err, and so they share the upper tail.
        let [a, b] = figures
            .map(|own| (own.value(self.parameters, &self.estimates.values), own.error(self.estimates)));
        let contention = pxfm::f_exp(-0.5 * ((a.0 - b.0) / a.1.min(b.1)).powi(2)).min(1.0);
        let confidence = Confidence {
            tails: [confidence.tails[0], confidence.tails[1] / (1.0 + contention)],
            ..confidence
        };
        let first = self.figure_interval(figures[0], confidence, control)?;
        let second = self.figure_interval(figures[1], confidence, control)?;
        let Grounds(method, note) = first.grounds.joined(second.grounds);
        // Exact limits of each are only safe ones of the least.
        let method = if contention > 1e-3 { method.max(Method::Student) } else { method };
        Ok(Interval {
            ends: [0, 1].map(|k| first.ends[k].min(second.ends[k])),
            grounds: Grounds(method, note),
        })
    }

    /// The law of the ratio that tests two parameters together.
    pub fn joint_law(
        &self,
        pair: [usize; 2],
        is_calibrated: bool,
        control: &Control,
    ) -> Result<(NullDistribution, Grounds)> {
        let (df, plain) =
            (self.fit.freedom(pair[0]) + self.fit.freedom(pair[1]), Method::plain(self.estimates));
        let is_calibrated = is_calibrated && plain == Method::Profile && df == 2.0;
        let sampling = if is_calibrated { self.fit.sampling(&pair) } else { Sampling::LARGE };
        if let Some(pivot) = sampling.pivot.filter(|pivot| pivot.scale.is_none_or(|i| !pair.contains(&i))) {
            return Ok((pivot.f_law(df), Grounds(Method::Exact, None)));
        }
        let (share, truth) = (test_share(&sampling), &self.estimates.values);
        let by_toys = || {
            let null = Null::Held(Hold::Parameters(&pair), truth);
            ratio_law(&self.fit.simulation(&pair, truth)?, null, (df, false), share, control)
        };
        Ok(match if share > 0.0 { attempted(by_toys())? } else { Ok(None) } {
            Ok(Some(law)) => (law, Grounds(Method::Calibrated, None)),
            other => (NullDistribution::chi_squared(df), Grounds(plain, other.err())),
        })
    }
}
