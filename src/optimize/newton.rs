//! A trust-region Newton method with bounds, driven from outside: the caller evaluates each trial
//! point. That lets eight fits advance side by side. It allocates nothing after `new`.
//!
//! The objective is taken to be a negative log-likelihood, so that a change of 1/2 is one sigma.

use super::{Bounds, trust};
use crate::math::cholesky::{self, backward, factor, forward};
use crate::math::linalg::{dot, packed};

/// A value, a gradient and a Hessian's lower triangle by rows, one after the other.
#[derive(Clone, Debug)]
pub struct Quadratic {
    size: usize,
    pub all: Vec<f64>,
}

impl Quadratic {
    pub fn new(size: usize) -> Self {
        Self { size, all: vec![0.0; 1 + size * (size + 3) / 2] }
    }

    pub fn value(&self) -> f64 {
        self.all[0]
    }

    pub fn gradient(&self) -> &[f64] {
        &self.all[1..=self.size]
    }

    pub fn hessian(&self) -> &[f64] {
        &self.all[1 + self.size..]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// At a minimum, with a positive definite Hessian in the coordinates that are off their bounds.
    Converged,
    /// Nothing is left to gain, but the curvature keeps changing: the minimum may lie at infinity.
    Flat,
    /// No step helps.
    Stalled,
    /// Out of steps.
    Exhausted,
    /// The start has no finite value or derivatives.
    Invalid,
}

#[derive(Clone)]
pub struct Newton {
    pub bounds: Vec<Bounds>,
    /// Whether to keep to the valley that it starts in, at the cost of more steps.
    pub is_cautious: bool,
    /// A decrement that is small enough, where the minimum's last digits are not wanted.
    pub slack: f64,
    /// The best point, and the objective there.
    pub x: Vec<f64>,
    pub at: Quadratic,
    /// Where to evaluate next.
    pub trial: Vec<f64>,
    /// The last step proposed.
    pub step: Vec<f64>,
    /// The coordinates that no bound holds.
    pub free: Vec<usize>,
    /// The squared distance to the minimum in sigmas; infinite unless the Hessian is positive definite.
    pub decrement: f64,
    /// Whether a step since the last real gain met a point with no value.
    pub is_walled: bool,
    /// Each coordinate's inverse Cholesky pivot, 0 if it is held.
    pivots: Vec<f64>,
    scale: Vec<f64>,
    room: Vec<f64>,
    progress: Progress,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    rows: f64,
    steps_left: usize,
    has_begun: bool,
    radius: f64,
    /// Of the step under trial: its scaled length, the drop it promises, and whether it was cut short.
    length: f64,
    promised: f64,
    is_cut: bool,
    /// Steps in a row that were within the tolerance, or that rounding kept from gaining.
    idle: usize,
}

/// A Hessian is steady if no pivot of its Cholesky factor has changed by this share in a step.
pub(super) const STEADY: f64 = 0.05;
/// A step is taken if it gains this share of what it promised.
const LEAST_RATIO: f64 = 1e-4;
/// More idle steps than these in a row end a run.
const IDLE_STEPS: usize = 3;

/// The change that rounding may hide in a sum of `rows` terms.
#[inline]
pub(super) fn blur(value: f64, rows: f64) -> f64 {
    1e-7 + 1e-13 * (value.abs() + rows)
}

/// The decrement under which a minimum is reached.
#[inline]
pub(super) fn tolerance(rows: f64) -> f64 {
    (1e-12 * rows).clamp(1e-11, 1e-8)
}

impl Newton {
    pub fn new(n: usize) -> Self {
        let zeros = vec![0.0; n];
        Self {
            bounds: vec![Bounds::NONE; n],
            is_cautious: false,
            slack: 0.0,
            is_walled: false,
            x: zeros.clone(),
            at: Quadratic::new(n),
            trial: zeros.clone(),
            step: zeros.clone(),
            free: Vec::with_capacity(n),
            decrement: f64::INFINITY,
            pivots: zeros.clone(),
            scale: zeros,
            room: vec![0.0; 2 * n * n + 3 * n],
            progress: Progress::default(),
        }
    }

    /// Begins at `trial`, which the caller sets along with `bounds`. `rows` is the number of terms in
    /// the objective, which sets how much of it is rounding.
    pub fn begin(&mut self, rows: f64, max_steps: usize) {
        self.progress =
            Progress { rows, steps_left: max_steps, radius: f64::INFINITY, ..Progress::default() };
        (self.decrement, self.is_walled) = (f64::INFINITY, false);
        for i in 0..self.x.len() {
            (self.pivots[i], self.scale[i]) = (0.0, 0.0);
        }
    }

    /// Takes the objective at `trial`, laid out as in [`Quadratic`], and either moves `trial` or ends.
    pub fn tell(&mut self, found: &[f64]) -> Option<Outcome> {
        // With the size known, the usual small problems compile to straight-line code.
        match self.x.len() {
            1 => self.advance(1, found),
            2 => self.advance(2, found),
            3 => self.advance(3, found),
            n => self.advance(n, found),
        }
    }

    #[inline(always)]
    fn advance(&mut self, n: usize, found: &[f64]) -> Option<Outcome> {
        let found = &found[..1 + n * (n + 3) / 2];
        let (is_finite, now) = (found.iter().all(|x| x.is_finite()), &mut self.progress);
        let blur = blur(self.at.value(), now.rows);
        let mut is_accepted = true;
        if std::mem::replace(&mut now.has_begun, true) {
            let gain = if is_finite { self.at.value() - found[0] } else { f64::NEG_INFINITY };
            // Where the value cannot tell, trust the derivatives.
            let ratio = if now.promised < blur && gain > -blur { 1.0 } else { gain / now.promised.abs() };
            is_accepted = ratio > LEAST_RATIO;
            self.is_walled = !is_finite || self.is_walled && gain < 1e-6;
            now.radius = match ratio {
                0.75.. => now.radius.max(3.0 * now.length),
                0.25.. => now.radius.min(4.0 * now.length).max(now.length),
                -3.0.. => 0.4 * now.length,
                _ => 0.2 * now.length,
            };
        } else if !is_finite {
            self.x.copy_from_slice(&self.trial);
            self.at.all[0] = f64::NAN;
            return Some(Outcome::Invalid);
        }
        if is_accepted {
            self.x[..n].copy_from_slice(&self.trial[..n]);
            self.at.all[..found.len()].copy_from_slice(found);
            for i in 0..n {
                // Remembering past curvature keeps a step out of regions where a parameter stops mattering.
                self.scale[i] = found[1 + n + packed(i, i)]
                    .abs()
                    .sqrt()
                    .max(if self.is_cautious { 1.0 } else { 0.9 } * self.scale[i]);
            }
        }
        let (before, is_steady) = (self.decrement, self.propose(n));
        let now = &mut self.progress;
        let is_close = self.decrement < tolerance(now.rows).max(self.slack);
        let is_negligible = |i: usize| {
            self.step[i].abs()
                <= if self.bounds[i].reach.is_finite() { 1e-9 } else { 1e-12 * self.x[i].abs() }
        };
        let is_stuck = is_accepted && self.decrement < blur && self.decrement > 0.5 * before;
        now.idle = if is_close || is_stuck || now.promised < 1e-10 && !now.is_cut { now.idle + 1 } else { 0 };
        if is_close && (is_steady && is_accepted || (0..n).all(is_negligible))
            || now.idle > IDLE_STEPS && is_steady && self.decrement < blur
        {
            // The last step is too short to change the Hessian, so it needs no evaluation.
            self.x[..n].copy_from_slice(&self.trial[..n]);
            self.at.all[0] -= now.promised;
            return Some(Outcome::Converged);
        }
        now.steps_left = now.steps_left.saturating_sub(1);
        match () {
            () if now.idle > IDLE_STEPS && is_close => Some(Outcome::Flat),
            () if now.idle > IDLE_STEPS || self.trial[..n] == self.x[..n] || !(now.radius > 0.0) => {
                Some(Outcome::Stalled)
            }
            () => (now.steps_left == 0).then_some(Outcome::Exhausted),
        }
    }

    /// Sets the next trial. Tells whether the Hessian is as it was at the last point.
    #[inline(always)]
    fn propose(&mut self, n: usize) -> bool {
        self.free.clear();
        for i in 0..n {
            if !self.bounds[i].blocks(self.x[i], -self.at.all[1 + i]) {
                self.free.push(i);
            }
        }
        let mut is_steady =
            if self.free.len() == n { self.find_step(n, n) } else { self.find_step(n, self.free.len()) };
        while let Some(k) = self
            .free
            .iter()
            .position(|&i| self.step[i] != 0.0 && self.bounds[i].blocks(self.x[i], self.step[i]))
        {
            self.free.remove(k);
            is_steady = self.find_step(n, self.free.len());
        }
        let (x, step, bounds) = (&self.x[..n], &mut self.step[..n], &self.bounds[..n]);
        let limit = |i: usize, step: f64| if step < 0.0 { bounds[i].lower } else { bounds[i].upper };
        let (mut fraction, mut stopper) = (1.0, None);
        for i in 0..n {
            let room = (limit(i, step[i]) - x[i]).abs();
            if room.min(bounds[i].reach) < fraction * step[i].abs() {
                (fraction, stopper) =
                    (room.min(bounds[i].reach) / step[i].abs(), (room <= bounds[i].reach).then_some(i));
            }
        }
        let (mut length, mut change) = (0.0, 0.0);
        for i in 0..n {
            step[i] *= fraction;
            self.trial[i] =
                if stopper == Some(i) { limit(i, step[i]) } else { bounds[i].clamp(x[i] + step[i]) };
            length += (step[i] * self.scale[i]).powi(2);
            let row = &self.at.all[1 + n + packed(i, 0)..][..=i];
            change += step[i] * (self.at.all[1 + i] + dot(&row[..i], &step[..i]) + 0.5 * row[i] * step[i]);
        }
        (self.progress.length, self.progress.promised, self.progress.is_cut) =
            (length.sqrt(), -change, fraction < 1.0);
        is_steady
    }

    /// Sets `step` in the `m` free coordinates.
    #[inline(always)]
    fn find_step(&mut self, n: usize, m: usize) -> bool {
        let (gradient, hessian) = self.at.all[1..].split_at(n);
        let free = |k: usize| if m == n { k } else { self.free[k] };
        let (l, rest) = self.room.split_at_mut(m * m);
        let (p, rest) = rest.split_at_mut(m);
        for i in 0..m {
            p[i] = -gradient[free(i)];
            (0..=i).for_each(|j| l[i * m + j] = hessian[packed(free(i), free(j))]);
        }
        let (mut length, mut is_steady) = (f64::NAN, false);
        self.decrement = f64::INFINITY;
        if factor(l, m).is_some() {
            forward(l, m, p);
            self.decrement = dot(p, p);
            backward(l, m, p);
            (length, is_steady) = (0.0, true);
            for i in 0..m {
                length += (p[i] * self.scale[free(i)]).powi(2);
                is_steady &= (std::mem::replace(&mut self.pivots[free(i)], l[i * m + i]) - l[i * m + i])
                    .abs()
                    < STEADY * l[i * m + i];
            }
        }
        if !(length <= self.progress.radius.powi(2) && length.is_finite()) {
            let (a, rest) = rest.split_at_mut(m * m);
            let (g, spare) = rest[..2 * m].split_at_mut(m);
            for i in (0..m).map(free) {
                // With no curvature to go by, take the scale from the slope or from the value itself.
                let fallback = gradient[i].abs().max(1.0 / self.x[i].abs().max(1.0));
                self.scale[i] = if self.scale[i] > 0.0 { self.scale[i] } else { fallback };
            }
            for i in 0..m {
                g[i] = gradient[free(i)] / self.scale[free(i)];
                (0..m).for_each(|j| {
                    a[i * m + j] =
                        hessian[packed(free(i), free(j))] / self.scale[free(i)] / self.scale[free(j)]
                });
            }
            if self.progress.radius.is_infinite() {
                self.progress.radius = dot(g, g).sqrt().clamp(1.0, 1e150);
            }
            trust::solve(a, g, (self.progress.radius, self.is_cautious), p, l, spare);
            (0..m).for_each(|i| p[i] /= self.scale[free(i)]);
        }
        self.step[..n].fill(0.0);
        (0..m).for_each(|i| self.step[free(i)] = p[i]);
        is_steady
    }

    /// Writes the inverse Hessian in the free coordinates to `covariance`, `n` by `n`, with zeros for
    /// the others. Gives the least pivot of the Hessian scaled to a unit diagonal, or 0 if it is not
    /// positive definite.
    pub fn covariance(&mut self, covariance: &mut [f64]) -> f64 {
        match self.free.len() {
            1 => self.invert(1, covariance),
            2 => self.invert(2, covariance),
            3 => self.invert(3, covariance),
            m => self.invert(m, covariance),
        }
    }

    #[inline(always)]
    fn invert(&mut self, m: usize, covariance: &mut [f64]) -> f64 {
        let (n, free, hessian) = (self.x.len(), &self.free[..m], self.at.hessian());
        let (l, rest) = self.room.split_at_mut(m * m);
        (0..m).for_each(|i| (0..=i).for_each(|j| l[i * m + j] = hessian[packed(free[i], free[j])]));
        covariance.fill(0.0);
        if factor(l, m).is_none() {
            return 0.0;
        }
        cholesky::invert(l, m, &mut rest[..m], |i, j, entry| {
            (covariance[free[i] * n + free[j]], covariance[free[j] * n + free[i]]) = (entry, entry);
        });
        let pivot = |i: usize| 1.0 / (l[i * m + i] * hessian[packed(free[i], free[i])] * l[i * m + i]);
        (0..m).map(pivot).fold(1.0, f64::min)
    }
}
