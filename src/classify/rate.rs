//! An error rate, with what is known of its error.

use serde::{Deserialize, Serialize};

use crate::inference::clopper_pearson;
use crate::math::special::{HALF_LOG_TAU, chi2_isf, normal_cdf, normal_quantile, t_isf};
use crate::real;

/// A count contradicts a rate that lies beyond its exact bound at this tail, on either side.
pub(super) const CONTRADICTION: f64 = 0.005;

/// The errors among some rows. With weights, the numbers need not be whole.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ErrorCount {
    pub events: f64,
    /// Rows that could not be judged, and so may be errors or not.
    pub unknown: f64,
    pub rows: f64,
}

impl ErrorCount {
    /// Negative weights may have taken a sum out of its range.
    pub fn new(events: f64, unknown: f64, rows: f64) -> Self {
        let events = events.clamp(0.0, rows);
        Self { events, unknown: unknown.clamp(0.0, rows - events), rows }
    }

    /// The share of errors among the rows that were judged, or 1 if none was.
    pub fn share(&self) -> f64 {
        if self.rows > self.unknown { (self.events / (self.rows - self.unknown)).min(1.0) } else { 1.0 }
    }

    pub fn error(&self) -> f64 {
        let (share, rows) = (self.share(), self.rows - self.unknown);
        // With no event, or nothing else, the binomial formula would claim an error of 0.
        if 0.0 < share && share < 1.0 { (share * (1.0 - share) / rows).sqrt() } else { 1.0 / (rows + 2.0) }
    }

    /// The exact bound that the true rate passes with probability `tail`: above it if `side` is 1, and
    /// below it if `side` is -1.
    pub fn bound(&self, tail: f64, side: f64) -> f64 {
        match side > 0.0 {
            true => clopper_pearson(self.events + self.unknown, self.rows, [0.0, tail])[1],
            false => clopper_pearson(self.events, self.rows, [tail, 0.0])[0],
        }
    }

    /// Whether it rules out, at this `tail`, every rate from `low` to `high`.
    pub fn rules_out(&self, [low, high]: [f64; 2], tail: f64) -> bool {
        high < self.bound(tail, -1.0) || low > self.bound(tail, 1.0)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rate {
    /// What the draws gave. [`Rate::estimate`] is what to report.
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
    pub fit: Uncertainty,
    /// The errors among the cross-validated rows, if the rate answers to those.
    pub labelled: Option<ErrorCount>,
    /// Those that remain when the rule has seen the rows. Where a rule turns on a few rows, their
    /// cross-validated errors come together, and overstate the least that its rate can be.
    pub apparent: Option<ErrorCount>,
    /// Where the class is a mixture of kinds: the share and the rate of each.
    pub kinds: Vec<(f64, Rate)>,
}

/// How the true rate differs from the simulated one, as the truth varies within its fit's errors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Uncertainty {
    /// The standard deviation and the mean of the difference, on the probit scale: there a normal's tail
    /// is linear in its mean, and nearly so in its sigma.
    #[serde(with = "real::one")]
    pub spread: f64,
    #[serde(with = "real::one")]
    pub drift: f64,
    /// The rate about which those hold, if the draws met no error.
    pub unseen: f64,
    /// For each fitted end of a support: the change in the rate if the true end is one error further
    /// out. That distance is exponential.
    pub edges: Vec<f64>,
}

/// The slope of a rate in its probit.
pub(super) fn probit_slope(rate: f64) -> f64 {
    pxfm::f_exp(-0.5 * normal_quantile(rate).powi(2) - HALF_LOG_TAU)
}

impl Rate {
    pub fn counted(events: u64, draws: u64) -> Self {
        let count = ErrorCount::new(events as f64, 0.0, draws as f64);
        Self {
            value: count.share(),
            mc_error: count.error(),
            events,
            draws,
            is_counted: true,
            ..Self::default()
        }
    }

    /// The rate of a mixture of kinds, from their own independent `rates`.
    pub(super) fn mixed(mut rates: Vec<Self>, shares: &[f64]) -> Self {
        if rates.len() == 1 {
            return rates.remove(0);
        }
        let total = |of: fn(&Self) -> u64| rates.iter().map(of).sum::<u64>();
        let mut mixed = Self {
            events: total(|rate| rate.events),
            draws: total(|rate| rate.draws),
            training: rates.iter().map(|rate| rate.training).sum(),
            kinds: shares.iter().copied().zip(rates).collect(),
            ..Self::default()
        };
        mixed.value = mixed.mean_of_kinds(|rate| rate.value).min(1.0);
        mixed.mc_error = mixed.error_of_kinds(|rate| rate.mc_error);
        // A kind that adds next to nothing to the error need not be resolved.
        let unresolved = mixed.error_of_kinds(|rate| if rate.falls_short { rate.mc_error } else { 0.0 });
        Self { falls_short: unresolved > 0.5 * mixed.mc_error, ..mixed }
    }

    fn mean_of_kinds(&self, figure: impl Fn(&Self) -> f64) -> f64 {
        self.kinds.iter().map(|(share, rate)| share * figure(rate)).sum()
    }

    fn error_of_kinds(&self, error: impl Fn(&Self) -> f64) -> f64 {
        self.kinds.iter().fold(0.0, |sum, (share, rate)| pxfm::f_hypot(sum, share * error(rate)))
    }

    /// A mixture's bound, from that of each kind: their reaches add in squares (Zou and Donner's MOVER).
    fn bound_of_kinds(&self, bound: fn(&Self, f64, f64) -> f64, tail: f64, side: f64) -> f64 {
        let middle = |rate: &Self| bound(rate, 0.5, side);
        let reach = self.error_of_kinds(|rate| bound(rate, tail, side) - middle(rate));
        (self.mean_of_kinds(middle) + side * reach).clamp(0.0, 1.0)
    }

    /// Whether the rate would rise if some fitted end of a support lay farther out.
    pub(super) fn rises_with_an_edge(&self) -> bool {
        self.fit.edges.iter().any(|&change| change > 0.0)
            || self.kinds.iter().any(|(_, rate)| rate.rises_with_an_edge())
    }

    pub fn param_error(&self) -> f64 {
        if !self.kinds.is_empty() {
            return self.error_of_kinds(Self::param_error);
        }
        let smooth = if 0.0 < self.value && self.value < 1.0 {
            probit_slope(self.value) * self.fit.spread
        } else {
            0.0
        };
        self.fit.edges.iter().fold(smooth, |error, change| pxfm::f_hypot(error, change * 2f64.sqrt()))
    }

    /// An `error` as a share of the value.
    pub fn relative(&self, error: f64) -> f64 {
        if error > 0.0 { error / self.value } else { 0.0 }
    }

    /// The labelled rows' count, if it contradicts what the draws gave.
    pub fn contradiction(&self) -> Option<ErrorCount> {
        let drawn = || [-1.0, 1.0].map(|side| self.sampling_bound(CONTRADICTION, side));
        self.labelled.filter(|count| count.rules_out(drawn(), CONTRADICTION))
    }

    pub fn estimate(&self) -> f64 {
        self.contradiction().map_or(self.value, |count| count.share())
    }

    /// The bound from the Monte Carlo error alone.
    fn sampling_bound(&self, tail: f64, side: f64) -> f64 {
        match self.is_counted {
            _ if !self.kinds.is_empty() => self.bound_of_kinds(Self::sampling_bound, tail, side),
            true => ErrorCount::new(self.events as f64, 0.0, self.draws as f64).bound(tail, side),
            false => {
                (self.value * pxfm::f_exp(side * t_isf(tail, 1e3) * self.mc_error / self.value)).min(1.0)
            }
        }
    }

    /// The bound from the draws and from the parameters that move smoothly.
    fn smooth_bound(&self, tail: f64, side: f64) -> f64 {
        let (sampling, Uncertainty { spread, drift, unseen, .. }) =
            (self.sampling_bound(tail, side), &self.fit);
        if !(*spread > 0.0 && 0.0 < sampling && sampling < 1.0) {
            return sampling;
        }
        let fitted = t_isf(tail, (self.training - 1.0).max(1.0)) * spread;
        if self.value == 0.0 || self.value == 1.0 {
            let beyond =
                if *unseen > 0.0 { normal_cdf(normal_quantile(*unseen) + drift + fitted) } else { 0.0 };
            return sampling.max(beyond);
        }
        let centre = normal_quantile(self.value);
        normal_cdf(centre + drift + side * pxfm::f_hypot(normal_quantile(sampling) - centre, fitted))
    }

    /// The bound if the models are true.
    fn model_bound(&self, tail: f64, side: f64) -> f64 {
        if !self.kinds.is_empty() {
            return self.bound_of_kinds(Self::model_bound, tail, side);
        }
        let smooth = self.smooth_bound(tail, side);
        // The ends that move the rate this way add a sum of exponentials, taken as a gamma variable.
        let moves = || self.fit.edges.iter().map(|change| (change * side).max(0.0));
        let (mean, variance) = (moves().sum::<f64>(), moves().map(|change| change * change).sum::<f64>());
        if variance < f64::MIN_POSITIVE {
            return smooth;
        }
        let quantile = chi2_isf(tail, 2.0 * mean * mean / variance) * variance / mean / 2.0;
        (self.value
            + side * (mean.min(quantile) + pxfm::f_hypot(smooth - self.value, (quantile - mean).max(0.0))))
        .clamp(0.0, 1.0)
    }

    /// The bound that the true rate passes with probability `tail`, which is at most a half: above it
    /// if `side` is 1, and below it if `side` is -1. It is the farthest of the model's and the counts'.
    pub fn bound(&self, tail: f64, side: f64) -> f64 {
        let counts = self.labelled.iter().chain(self.apparent.iter().filter(|_| side < 0.0));
        side * counts
            .fold(side * self.model_bound(tail, side), |far, count| far.max(side * count.bound(tail, side)))
    }

    pub fn interval(&self, level: f64) -> (f64, f64) {
        let (tail, value) = ((1.0 - level) / 2.0, self.estimate());
        (self.bound(tail, -1.0).min(value), self.bound(tail, 1.0).max(value))
    }
}
