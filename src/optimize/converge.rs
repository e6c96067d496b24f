//! Runs Newton's method to a verdict: a verified minimum, or the reason that there is none.
//!
//! A Hessian whose condition nears 1e16 has lost its weak directions to rounding, and cannot tell a
//! hard problem from an unidentified one. So such a problem is differentiated again along directions
//! that are conjugate under that Hessian, where the weak curvature is computed for itself.

use super::{Bounds, Newton, Outcome, Quadratic};
use crate::error::Result;
use crate::math::linalg::{Matrix, packed};

/// A scaled Hessian with no smaller pivot can be inverted as it is.
pub const WELL_CONDITIONED: f64 = 1e-7;

/// A round that lowers the objective by less is idle, and so many in a row end the search.
const LEAST_GAIN: f64 = 1e-6;
const IDLE_ROUNDS: usize = 3;
/// The squared distance to the minimum, in sigmas, within which a lasting stall counts as reaching it.
const NEAR: f64 = 0.05;
/// A coordinate with less than this share of its first curvature may be on a plateau.
const FADED: f64 = 1e-6;
/// It is if going as far again costs less than this.
const PLATEAU_LOSS: f64 = 1e-7;

/// How long a minimisation goes on, and how closely it looks at where it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// A short run from one of many starts, with no test for a plateau or a runaway.
    Glance,
    /// One full round, for an end that another search will take further.
    Once,
    /// A second round too, along conjugate directions: for a refit near a known minimum.
    Brief,
    /// Enough to tell why there is no minimum.
    Long,
    /// For the end that is reported.
    Full,
}

impl Effort {
    /// The runs of Newton's method, between which the directions are made conjugate again.
    fn rounds(self) -> usize {
        match self {
            Self::Glance | Self::Once => 1,
            Self::Brief => 2,
            Self::Long => 6,
            Self::Full => 12,
        }
    }

    /// The most steps in each.
    fn steps(self) -> usize {
        if self == Self::Glance { 60 } else { 200 }
    }
}

pub trait Objective {
    /// Evaluates at `x`. The derivatives are by the coordinates, or along the columns of `basis`.
    fn evaluate(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()>;

    /// Whether it may have many valleys, so that steps should keep to the one that they start in.
    fn is_rugged(&self) -> bool {
        false
    }

    /// Whether its curvature changes over a tiny part of a sigma, as a barrier's does. That is then no sign
    /// of a level direction.
    fn is_stiff(&self) -> bool {
        false
    }

    /// The least ratio of two curvatures that its derivatives can tell from zero.
    fn resolution(&self) -> f64 {
        1e-26
    }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    /// The inverse Hessian is `basis inner basis'`. It is zero in coordinates that a bound holds.
    Regular {
        inner: Matrix,
        basis: Option<Matrix>,
    },
    /// The objective falls for ever along these coordinates, each with its direction.
    Runaway(Vec<(usize, f64)>),
    /// It is level along some combination of these coordinates.
    Degenerate(Vec<usize>),
    Unfinished,
    /// The start has no finite value.
    Invalid,
}

#[derive(Clone, Debug)]
pub struct Minimum {
    pub x: Vec<f64>,
    pub value: f64,
    pub verdict: Verdict,
    /// From the last evaluation to a regular minimum, in sigmas.
    pub distance: f64,
}

struct Converger<'a> {
    objective: &'a mut dyn Objective,
    bounds: &'a [Bounds],
    newton: Newton,
    found: Quadratic,
    x: Vec<f64>,
    basis: Option<Matrix>,
    /// Directions with no curvature but rounding, along which a step would be noise without limit.
    frozen: Vec<usize>,
    /// The curvature along each coordinate at the start.
    first: Vec<f64>,
    rows: f64,
}

/// Minimises from `start`. `rows` is the number of terms in the objective.
pub fn converge(
    objective: &mut dyn Objective,
    start: &[f64],
    bounds: &[Bounds],
    rows: f64,
    effort: Effort,
) -> Result<Minimum> {
    let n = start.len();
    let mut this = Converger {
        objective,
        bounds,
        newton: Newton::new(n),
        found: Quadratic::new(n),
        x: start.into(),
        basis: None,
        frozen: Vec::new(),
        first: Vec::new(),
        rows,
    };
    this.newton.is_cautious = this.objective.is_rugged();
    let (mut verdict, mut inner, mut held) = (Verdict::Unfinished, vec![0.0; n * n], vec![true; n]);
    let mut idle_rounds = 0;
    for round in 0..effort.rounds() {
        let before = this.newton.at.value();
        let outcome = this.run(&held, effort.steps())?;
        if outcome == Outcome::Invalid {
            verdict = if round == 0 { Verdict::Invalid } else { Verdict::Unfinished };
            break;
        }
        let pivot = this.newton.covariance(&mut inner);
        let is_idle =
            round > 0 && outcome != Outcome::Exhausted && this.newton.at.value() > before - LEAST_GAIN;
        // A lasting stall this near the minimum is the objective's own rounding, or a kink.
        let is_near = outcome == Outcome::Converged
            || outcome == Outcome::Stalled
                && is_idle
                && !this.newton.is_walled
                && this.newton.decrement < NEAR;
        if is_near && pivot > WELL_CONDITIONED {
            let is_tested = effort > Effort::Glance && !this.objective.is_stiff();
            if is_tested && let Some(coordinate) = this.find_plateau(start)? {
                verdict = Verdict::Degenerate(vec![coordinate]);
                break;
            }
            if is_tested
                && round > 0
                && let Some(coordinates) = this.find_level_direction(pivot)?
            {
                verdict = Verdict::Degenerate(coordinates);
                break;
            }
            if this.frozen.is_empty() {
                verdict = Verdict::Regular {
                    inner: Matrix::from_fn(n, |i, j| inner[i * n + j]),
                    basis: this.basis.take(),
                };
                break;
            }
        }
        if effort > Effort::Glance
            && outcome != Outcome::Exhausted
            && let Some(coordinates) = this.find_runaway()?
        {
            verdict = Verdict::Runaway(coordinates);
            break;
        }
        idle_rounds = if is_idle { idle_rounds + 1 } else { 0 };
        if idle_rounds == IDLE_ROUNDS {
            // A stall on a slope is a cliff or a jump, which says nothing of identification.
            let slope = |i: usize| {
                this.newton.at.gradient()[i].powi(2) - NEAR * this.newton.at.hessian()[packed(i, i)].abs()
            };
            if !this.newton.is_walled
                && pivot <= WELL_CONDITIONED
                && this.newton.free.iter().all(|&i| slope(i) < 1e-6)
                || outcome == Outcome::Flat
            {
                verdict = Verdict::Degenerate(this.weakest()?.1);
            }
            break;
        }
        if round + 1 >= effort.rounds() {
            break;
        }
        // A coordinate keeps its bounds only if no other direction moves it. After a stall, which may
        // be against a bound, all with bounds are kept so.
        let is_near_bound = |i: usize| {
            (this.x[i] - bounds[i].lower).min(bounds[i].upper - this.x[i]) <= 1e-6 * this.x[i].abs().max(1e-3)
        };
        held = (0..n).map(is_near_bound).collect();
        // The second pass mends what rounding left of the first.
        this.rebase(&held)?;
        this.rebase(&held)?;
        let (kept, resolution) = (this.kept_curvatures()?, this.objective.resolution());
        this.frozen = (0..n).filter(|&j| !held[j] && kept[j].0.abs() < resolution).collect();
    }
    Ok(Minimum { value: this.newton.at.value(), x: this.x, verdict, distance: this.newton.decrement.sqrt() })
}

impl Converger<'_> {
    /// The point `u` from `x` along the basis. Coordinates in `held` are given in full.
    fn point(&self, u: &[f64], held: &[bool]) -> Vec<f64> {
        let Some(basis) = &self.basis else { return u.into() };
        let steps: Vec<f64> = (0..u.len()).map(|i| if held[i] { u[i] - self.x[i] } else { u[i] }).collect();
        basis
            .apply(&steps)
            .into_iter()
            .enumerate()
            .map(|(i, step)| if held[i] { u[i] } else { self.x[i] + step })
            .collect()
    }

    fn evaluate(&mut self, x: &[f64]) -> Result<()> {
        if x.iter().zip(self.bounds).all(|(&x, bounds)| bounds.contains(x)) {
            return self.objective.evaluate(x, self.basis.as_ref(), &mut self.found);
        }
        self.found.all.fill(f64::NAN);
        Ok(())
    }

    fn run(&mut self, held: &[bool], max_steps: usize) -> Result<Outcome> {
        for (i, bounds) in self.bounds.iter().enumerate() {
            let unbounded = if self.frozen.contains(&i) {
                Bounds::new(0.0, 0.0)
            } else {
                Bounds { reach: bounds.reach, ..Bounds::NONE }
            };
            (self.newton.trial[i], self.newton.bounds[i]) =
                if held[i] { (self.x[i], *bounds) } else { (0.0, unbounded) };
        }
        self.newton.begin(self.rows, max_steps);
        loop {
            self.evaluate(&self.point(&self.newton.trial, held))?;
            if self.first.is_empty() {
                self.first.extend((0..held.len()).map(|i| self.found.hessian()[packed(i, i)].abs()));
            }
            if let Some(outcome) = self.newton.tell(&self.found.all) {
                self.x = self
                    .point(&self.newton.x, held)
                    .iter()
                    .zip(self.bounds)
                    .map(|(&x, bounds)| bounds.clamp(x))
                    .collect();
                return Ok(outcome);
            }
        }
    }

    /// Makes each direction conjugate to those before it, with the `held` coordinates last and unmixed.
    fn rebase(&mut self, held: &[bool]) -> Result<()> {
        let n = held.len();
        let moves_held =
            |basis: &Matrix| (0..n).any(|i| held[i] && (0..n).any(|j| j != i && basis[(i, j)] != 0.0));
        self.basis.take_if(|basis| moves_held(basis));
        self.evaluate(&self.x.clone())?;
        let mut hessian = Matrix::from_packed(n, self.found.hessian());
        let mut basis = self.basis.take().unwrap_or_else(|| Matrix::identity(n));
        let mut left: Vec<usize> = (0..n).collect();
        // The direction that keeps most of its curvature goes next, so the weak ones come last.
        let kept = |hessian: &Matrix, k: usize| {
            (hessian[(k, k)] / self.found.hessian()[packed(k, k)]).abs().max(0.0)
        };
        while let Some(k) = left
            .iter()
            .rev()
            .copied()
            .filter(|&k| !held[k])
            .max_by(|&a, &b| kept(&hessian, a).total_cmp(&kept(&hessian, b)))
        {
            if !(kept(&hessian, k) > 1e-13) {
                break;
            }
            left.retain(|&j| j != k);
            for &j in &left {
                let share = hessian[(k, j)] / hessian[(k, k)];
                (0..n).for_each(|i| basis[(i, j)] -= share * basis[(i, k)]);
                left.iter().for_each(|&i| hessian[(i, j)] -= share * hessian[(i, k)]);
            }
        }
        self.basis = Some(basis);
        Ok(())
    }

    /// The curvature along each coordinate alone.
    fn plain_curvatures(&mut self) -> Result<Vec<f64>> {
        self.objective.evaluate(&self.x, None, &mut self.found)?;
        Ok((0..self.x.len()).map(|i| self.found.hessian()[packed(i, i)].abs()).collect())
    }

    /// For each direction: how much of its coordinates' curvature it keeps, and those coordinates.
    fn kept_curvatures(&mut self) -> Result<Vec<(f64, Vec<usize>)>> {
        let (plain, n) = (self.plain_curvatures()?, self.x.len());
        self.evaluate(&self.x.clone())?;
        let basis = self.basis.clone().unwrap_or_else(|| Matrix::identity(n));
        let of = |j: usize| {
            let parts: Vec<f64> = (0..n).map(|i| basis[(i, j)].powi(2) * plain[i]).collect();
            let total = parts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            let is_named =
                |&i: &usize| i == j || parts[i] > 1e-6 * total || plain[i] == 0.0 && plain[j] == 0.0;
            (self.found.hessian()[packed(j, j)] / total, (0..n).filter(is_named).collect())
        };
        Ok((0..n).map(of).collect())
    }

    /// [`Converger::kept_curvatures`] of the weakest direction that no bound holds.
    fn weakest(&mut self) -> Result<(f64, Vec<usize>)> {
        let (mut kept, open) = (self.kept_curvatures()?, [&self.newton.free[..], &self.frozen].concat());
        let weakest = open.iter().copied().min_by(|&a, &b| kept[a].0.total_cmp(&kept[b].0));
        // Where no one direction is weak, the trouble lies among coordinates near their bounds.
        Ok(weakest.map(|j| kept.swap_remove(j)).filter(|(kept, _)| *kept < 1e-3).unwrap_or((1.0, open)))
    }

    /// The coordinates of a direction whose curvature is only rounding, or only the residue of a curved
    /// valley. The latter changes wholly with a tiny step up the valley's side. The directions may have
    /// ceased to be conjugate on the way here, by as much as their Hessian's `pivot` is under 1.
    fn find_level_direction(&mut self, pivot: f64) -> Result<Option<Vec<usize>>> {
        let ((kept, coordinates), plain) = (self.weakest()?, self.plain_curvatures()?);
        if kept < self.objective.resolution() {
            return Ok(Some(coordinates));
        }
        // The step must outdo the residue, which a stall or the spacing of floats may leave large.
        let sigmas = (3.0 * self.newton.decrement.sqrt()).max(1e-4);
        for &i in coordinates.iter().filter(|_| kept * pivot < WELL_CONDITIONED).take(3) {
            let mut x = self.x.clone();
            x[i] += (sigmas / plain[i].sqrt()).max(4.0 * f64::EPSILON * x[i].abs()).copysign(
                self.bounds[i].upper.min(f64::MAX).midpoint(self.bounds[i].lower.max(f64::MIN)) - x[i],
            );
            self.evaluate(&x)?;
            let inverse = |at: &Quadratic| {
                Matrix::from_packed(x.len(), at.hessian()).restricted(&self.newton.free).inverse()
            };
            let is_steady =
                inverse(&self.newton.at).zip(inverse(&self.found)).is_some_and(|(before, now)| {
                    (0..before.size).all(|j| (before[(j, j)] / now[(j, j)] - 1.0).abs() < 0.5)
                });
            if !is_steady {
                return Ok(Some(coordinates));
            }
        }
        Ok(None)
    }

    /// A coordinate whose curvature has faded on the way from `start`, and which could go as far again
    /// without a loss. What is left of its curvature is rounding.
    fn find_plateau(&mut self, start: &[f64]) -> Result<Option<usize>> {
        let plain = self.basis.is_some().then(|| self.plain_curvatures()).transpose()?;
        for k in 0..self.newton.free.len() {
            let i = self.newton.free[k];
            let now = plain.as_ref().map_or(self.newton.at.hessian()[packed(i, i)], |plain| plain[i]);
            if now < FADED * self.first[i] && self.bounds[i].reach.is_infinite() {
                let mut further = self.x.clone();
                further[i] += self.x[i] - start[i];
                self.evaluate(&further)?;
                if further != self.x && self.found.value() < self.newton.at.value() + PLATEAU_LOSS {
                    return Ok(Some(i));
                }
            }
        }
        Ok(None)
    }

    /// The coordinates of the last step, if going on along it is never worse and going back is.
    fn find_runaway(&mut self) -> Result<Option<Vec<(usize, f64)>>> {
        let step =
            self.basis.as_ref().map_or(self.newton.step.clone(), |basis| basis.apply(&self.newton.step));
        let (x, value) = (self.x.clone(), self.newton.at.value());
        let mut rise = |times: f64| {
            let point: Vec<f64> =
                (0..x.len()).map(|i| self.bounds[i].clamp(x[i] + times * step[i])).collect();
            self.evaluate(&point).map(|()| self.found.value() - value)
        };
        let blur = 1e-9 + 1e-13 * value.abs();
        if !(rise(2.0)? < blur && !(rise(10.0)? > blur) && rise(-35.0)? > 1e-4_f64.max(1e3 * rise(35.0)?)) {
            return Ok(None);
        }
        // Those that carry the runaway have moved by a good part of their value, or of their reach.
        let pace = |i: usize| {
            step[i].abs() / x[i].abs().min(10.0 * self.bounds[i].reach).max(step[i].abs()).max(1e-300)
        };
        Ok(Some((0..x.len()).filter(|&i| pace(i) > 1e-4).map(|i| (i, step[i].signum())).collect()))
    }
}
