//! The law of the response given its linear predictor, under the canonical link.

use serde::{Deserialize, Serialize};

use crate::design::check_finite;
use crate::design::panel::{ROWS, Strip};
use crate::error::{Result, show};
use crate::math::elementary::{exp, log, log1p};
use crate::math::simd::*;
use crate::math::special::{binomial_log_mass, deviance, poisson_log_mass};
use crate::random::{Stream, binomial, poisson};
use crate::{refuse, vectorized};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Family {
    Gaussian,
    Binomial,
    Poisson,
}

/// What eight rows add to the likelihood of counts.
pub struct Local<S: Simd> {
    pub half_deviance: V<S>,
    /// The first derivative of log L in the linear predictor.
    pub score: V<S>,
    /// Less the second.
    pub weight: V<S>,
}

/// `exp(-|eta|)`, and the probabilities of success and of failure, each to full precision.
#[inline(always)]
fn logistic<S: Simd>(eta: V<S>) -> [V<S>; 3] {
    let (odds, positive) = (exp(-eta.abs()), eta.simd_gt(0.0));
    let large = splat(eta.simd, 1.0) / (odds + 1.0);
    [odds, positive.select(large, odds * large), positive.select(odds * large, large)]
}

/// Runs `body` on each vector of `values`, with `trials` (or ones) beside it, and stores what it gives.
macro_rules! map_rows {
    ($values:expr, $trials:expr, $simd:ident, |$x:ident, $m:pat_param| $body:expr) => {{
        let (mut xs, mut ms) = (Strip::ZERO, Strip::ZERO);
        for (i, part) in $values.chunks_mut(ROWS).enumerate() {
            xs.read(Some(part), 0.0, 0.0, part.len());
            ms.read($trials.map(|m: &[f64]| &m[i * ROWS..][..part.len()]), 0.0, 1.0, part.len());
            for v in 0..part.len().div_ceil(LANES) {
                let ($x, $m) = (xs.get($simd, v), ms.get($simd, v));
                xs.set(v, $body);
            }
            part.copy_from_slice(&xs[..part.len()]);
        }
    }};
}

impl Family {
    /// Refuses counts that the family cannot give.
    pub(super) fn check_response(self, name: &str, y: &[f64], trials: Option<&[f64]>) -> Result<()> {
        let is_count = |k: f64| (0.0..=9e15).contains(&k) & (k as i64 as f64 == k);
        let (row, rule) = match (self, trials) {
            (Self::Gaussian, _) => return Ok(()),
            (Self::Poisson, _) => (
                y.iter().position(|&y| !is_count(y)),
                "a Poisson response must be a whole number from 0 to 9e15",
            ),
            (Self::Binomial, None) => (
                y.iter().position(|&y| y * (y - 1.0) != 0.0),
                "a binomial response must be 0 or 1; write cbind(successes, failures) for counts",
            ),
            (Self::Binomial, Some(trials)) => (
                y.iter().zip(trials).position(|(&y, &m)| !(is_count(y) && is_count(m - y) && m > 0.0)),
                "successes and failures must be whole numbers from 0 to 9e15, and not both 0",
            ),
        };
        let Some(row) = row else { return Ok(()) };
        check_finite(name, &y[..=row])?;
        let of = trials.map_or(String::new(), |trials| format!(" out of {}", show(trials[row])));
        refuse!(Data, "column '{name}' is {}{of} at row {row}; {rule}", show(y[row]))
    }

    /// Of counts `y` in `m` trials. A Poisson row has `m = 1`, padding has `m = 0`, and `binary` says
    /// that no row has more.
    #[inline(always)]
    pub(super) fn local<S: Simd>(self, eta: V<S>, y: V<S>, m: V<S>, binary: bool) -> Local<S> {
        if self == Self::Poisson {
            let mean = m * exp(eta);
            return Local { half_deviance: deviance(y, mean, mean - y), score: y - mean, weight: mean };
        }
        let ([odds, p, q], rest) = (logistic(eta), m - y);
        let score = y * q - rest * p;
        let half_deviance = if binary {
            m.mul_add(log1p(odds), eta.simd_gt(0.0).select(rest, -y) * eta)
        } else {
            deviance(y, m * p, -score) + deviance(rest, m * q, score)
        };
        Local { half_deviance, score, weight: m * p * q }
    }

    /// A linear predictor that nearly gives each row its own count.
    #[inline(always)]
    pub(super) fn guess<S: Simd>(self, y: V<S>, m: V<S>) -> V<S> {
        log(if self == Self::Poisson { y + 0.5 } else { (y + 0.5) / (m - y + 0.5) })
    }

    /// log L of a model that gives each row its own count as its mean.
    pub(super) fn saturated_loglik(self, y: &[f64], trials: Option<&[f64]>) -> f64 {
        if self == Self::Binomial && trials.is_none() {
            return 0.0;
        }
        let part = |(i, y): (usize, &[f64])| {
            let mut terms = Strip::ZERO;
            let (terms, trials) = (&mut terms[..y.len()], trials.map(|m| &m[i * ROWS..]));
            terms.copy_from_slice(y);
            vectorized!(simd => map_rows!(terms, trials, simd, |y, m| match self {
                Self::Poisson => poisson_log_mass(y, y),
                _ => binomial_log_mass(y, m, y / m.max(1.0)),
            }));
            terms.iter().sum::<f64>()
        };
        y.chunks(ROWS).enumerate().map(part).sum()
    }

    /// Turns linear predictors into means, for one trial.
    pub(super) fn to_means(self, values: &mut [f64]) {
        if self != Self::Gaussian {
            vectorized!(simd => map_rows!(values, None, simd, |eta, _| match self {
                Self::Poisson => exp(eta),
                _ => logistic(eta)[1],
            }))
        }
    }

    /// Replaces means by draws.
    pub(super) fn draw(self, values: &mut [f64], trials: Option<&[f64]>, sigma: f64, stream: &mut Stream) {
        if self == Self::Gaussian {
            let mut noise = Strip::ZERO;
            for part in values.chunks_mut(ROWS) {
                stream.normals(&mut noise[..part.len()]);
                part.iter_mut().zip(noise.iter()).for_each(|(value, z)| *value += sigma * z);
            }
            return;
        }
        vectorized!(simd => {
            let mut generator = stream.open(simd);
            map_rows!(values, trials, simd, |mean, m| match (self, trials) {
                (Self::Poisson, _) => poisson(&mut generator, mean),
                (_, Some(_)) => binomial(&mut generator, m, mean),
                (_, None) => generator.uniform().simd_lt(mean).select(m, splat(simd, 0.0)),
            });
            generator.close(stream);
        })
    }
}
