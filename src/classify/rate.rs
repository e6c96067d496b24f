//! An error rate, with what is known of its error.

use serde::{Deserialize, Serialize};

use crate::inference::clopper_pearson;
use crate::math::special::{chi2_isf, t_isf};
use crate::real;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rate {
    pub value: f64,
    pub mc_error: f64,
    /// The errors seen and the rows tried. They give the value only if it is `counted`.
    pub events: u64,
    pub draws: u64,
    pub is_counted: bool,
    /// Whether the precision that was asked for was out of reach.
    pub falls_short: bool,
    /// The rows that the truth was fitted to, or 0.
    pub training: f64,
    /// The standard deviation and the mean of the true rate's logit about this one's, as the truth
    /// varies within the fit's errors.
    #[serde(with = "real::one")]
    pub spread: f64,
    #[serde(with = "real::one")]
    pub drift: f64,
    /// For each fitted end of a support: the change in the rate if the true end is one error further
    /// out. That distance is exponential.
    pub edges: Vec<f64>,
}

pub(super) fn logit(p: f64) -> f64 {
    pxfm::f_log(p / (1.0 - p))
}

fn expit(x: f64) -> f64 {
    1.0 / (1.0 + pxfm::f_exp(-x))
}

impl Rate {
    pub fn counted(events: u64, draws: u64) -> Self {
        let (value, n) = (events as f64 / draws as f64, draws as f64);
        // With no event, or nothing else, the binomial formula would claim an error of 0.
        let mc_error =
            if events == 0 || events == draws { 1.0 / (n + 2.0) } else { (value * (1.0 - value) / n).sqrt() };
        Self { value, mc_error, events, draws, is_counted: true, ..Self::default() }
    }

    pub fn param_error(&self) -> f64 {
        let smooth = self.value * (1.0 - self.value) * self.spread;
        (smooth * smooth + self.edges.iter().map(|change| 2.0 * change * change).sum::<f64>()).sqrt()
    }

    /// The bound that the true rate passes with probability `tail`, which is at most a half: above it
    /// if `side` is 1, and below it if `side` is -1.
    pub fn bound(&self, tail: f64, side: f64) -> f64 {
        let sampling = match self.is_counted {
            true => clopper_pearson(
                self.events as f64,
                self.draws as f64,
                if side < 0.0 { [tail, 0.0] } else { [0.0, tail] },
            )[usize::from(side > 0.0)],
            false => {
                (self.value * pxfm::f_exp(side * t_isf(tail, 1e3) * self.mc_error / self.value)).min(1.0)
            }
        };
        let smooth = match self.spread > 0.0 && 0.0 < sampling && sampling < 1.0 {
            true => {
                let fitted = t_isf(tail, (self.training - 1.0).max(1.0)) * self.spread;
                expit(
                    logit(self.value)
                        + self.drift
                        + side * pxfm::f_hypot(logit(sampling) - logit(self.value), fitted),
                )
            }
            false => sampling,
        };
        // The ends that move the rate this way add a sum of exponentials, taken as a gamma variable.
        let moves = || self.edges.iter().map(|change| (change * side).max(0.0));
        let (mean, variance) = (moves().sum::<f64>(), moves().map(|change| change * change).sum::<f64>());
        if variance == 0.0 {
            return smooth;
        }
        let quantile = chi2_isf(tail, 2.0 * mean * mean / variance) * variance / mean / 2.0;
        (self.value
            + side * (mean.min(quantile) + pxfm::f_hypot(smooth - self.value, (quantile - mean).max(0.0))))
        .clamp(0.0, 1.0)
    }

    pub fn interval(&self, level: f64) -> (f64, f64) {
        let tail = (1.0 - level) / 2.0;
        (self.bound(tail, -1.0).min(self.value), self.bound(tail, 1.0).max(self.value))
    }
}
