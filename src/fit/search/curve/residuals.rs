//! Where a fit's residuals show a peak or a wave along a covariate. Every place, width and frequency is
//! looked at, in little more time than it takes to sort the rows.

use std::f64::consts::{PI, TAU};

use crate::data::Table;
use crate::error::Result;
use crate::expr::{Differentiator, Graph, Machine, Tape, Tier};
use crate::fit::Problem;
use crate::math::fourier;
use crate::model::{Feature, Scope, compiled};
use crate::random::Seed;

/// The most that are kept of the stretches or frequencies that stand out.
const MOST_KEPT: usize = 2000;
/// The values of the covariate, to either side, whose scores give a score's variance.
const NEIGHBOURS: usize = 50;
/// Under heavy tails, no residual counts for more than so many scales.
const OUTLYING: f64 = 4.0;
/// The frequencies tried within the width of a periodogram's peak.
const OVERSAMPLING: f64 = 4.0;
/// Uneven times show frequencies this many times beyond the Nyquist frequency of their median gap.
const BEYOND_NYQUIST: f64 = 4.0;
/// Between these numbers of uneven times, the periods go down to the gap that a tenth lie below.
const CLUSTERED: std::ops::Range<usize> = 30..3000;
/// The longest transform.
const MOST_POINTS: f64 = (1 << 22) as f64;

/// The rows' scores, which are the slopes of their log-probabilities in a feature's argument, summed at
/// each value of its covariate in order. Under normal noise they are residuals over variances.
pub(super) struct Residuals {
    x: Vec<f64>,
    scores: Vec<f64>,
    /// What the rows' weights and scales say of the scores' variances, up to a factor.
    precisions: Vec<f64>,
}

/// What may be a feature.
#[derive(Clone, Copy)]
pub(super) struct Sign {
    /// Roughly the log-likelihood that it would add.
    pub gain: f64,
    /// The stretch of the covariate that shows it.
    pub centre: f64,
    pub span: f64,
    /// For a wave, that its angle falls along the covariate.
    pub is_dip: bool,
    /// A wave is `sin(phase + frequency (x - centre))`.
    pub frequency: f64,
    pub phase: f64,
    /// For a wave whose frequency changes, another place and its frequency there.
    pub later: Option<[f64; 2]>,
}

impl Sign {
    /// A broad peak or half a cycle, between these ends.
    pub fn covering([low, high]: [f64; 2]) -> Self {
        let (centre, span) = (low.midpoint(high), high - low);
        Self { gain: 0.0, centre, span, is_dip: false, frequency: PI / span, phase: 1.0, later: None }
    }

    /// The slowest wave from the `lowest` frequency on that equals it on a lattice of this `sampling` frequency.
    fn alias_above(self, lowest: f64, sampling: f64) -> Self {
        let above = |frequency: f64| frequency + sampling * ((lowest - frequency) / sampling).ceil();
        let first_angle = self.phase - self.frequency * 0.5 * self.span;
        let (direct, mirrored) = (above(self.frequency), above(-self.frequency));
        let (frequency, angle) =
            if direct < mirrored { (direct, first_angle) } else { (mirrored, PI - first_angle) };
        Self { frequency, phase: angle + frequency * 0.5 * self.span, ..self }
    }
}

/// The greatest first.
fn ranked(mut signs: Vec<Sign>) -> Vec<Sign> {
    let order = |a: &Sign, b: &Sign| b.gain.total_cmp(&a.gain);
    if signs.len() > MOST_KEPT {
        signs.select_nth_unstable_by(MOST_KEPT, order);
        signs.truncate(MOST_KEPT);
    }
    signs.sort_by(order);
    signs
}

/// The sums of the first 0, 1, 2 ... terms.
fn running(terms: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sums = vec![0.0];
    terms.for_each(|term| sums.push(sums[sums.len() - 1] + term));
    sums
}

/// Those at `values`, on a representative `table`. The rows in `order` count, and rise in `x`.
pub(super) fn residuals_at(
    problem: &Problem,
    feature: &Feature,
    values: &[f64],
    table: &Table,
    (x, order): (&[f64], &[usize]),
) -> Result<Residuals> {
    let (model, is_weighted) = (problem.model, !problem.data.layout.is_plain());
    let tape = compiled(&[model], ("residuals", feature.leaf, feature.arg, is_weighted), || {
        let (graph, leaf) = (Graph::default(), model.root.leaves()[feature.leaf]);
        let scope = Scope { differentiable: true, ..Scope::new(&graph, model) };
        let (mut args, shift) = (scope.args(&leaf.args), graph.inputs(Tier::Constant, 1));
        args[feature.arg] = args[feature.arg] + shift[0];
        let logpdf = leaf.family.logpdf(scope.columns[leaf.column], &args);
        let mut score = Differentiator::new(&graph, &shift).gradient(logpdf)[0];
        let own = leaf.family.location_scale().filter(|&[location, _]| location == feature.arg);
        let (x, scale) =
            (scope.columns[leaf.column], own.map_or(graph.number(1.0), |[_, scale]| args[scale]));
        if own.is_some() && leaf.family.heavy_tails().is_some() {
            // This score falls off again, so a strong peak would look like none.
            score = ((x - args[feature.arg]) / scale).max(-OUTLYING).min(OUTLYING) / scale;
        }
        let weight =
            if is_weighted { graph.column(0, model.columns.len() + leaf.column) } else { graph.number(1.0) };
        let is_usable = (score + x).within(f64::MIN, f64::MAX);
        let outputs = [score * weight, weight.sqrt() / scale];
        Tape::new(&graph, &[], &outputs.map(|output| is_usable.select(output, 0.0)))
    });
    let (mut scores, mut spreads) = (vec![0.0; table.len], vec![0.0; table.len]);
    let mut machine = Machine::new(&tape, &[&model.inputs(values)[..], &[0.0]].concat());
    machine.fill(&table.rows(), Seed(0), &mut [&mut scores, &mut spreads], problem.control)?;
    let ties = || order.chunk_by(|&a, &b| x[a] == x[b]);
    // Their scales are of no account, and their squares must not overflow.
    let pooled = |terms: &[f64], power: i32| -> Vec<f64> {
        let largest = terms.iter().fold(f64::MIN_POSITIVE, |largest, term| largest.max(term.abs()));
        ties().map(|rows| rows.iter().map(|&row| (terms[row] / largest).powi(power)).sum()).collect()
    };
    let (mut scores, precisions) = (pooled(&scores, 1), pooled(&spreads, 2));
    // A feature's height may carry its baseline too, as in `a * sin(w * t)²`. That level would drown it.
    let level = scores.iter().sum::<f64>() / precisions.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    scores.iter_mut().zip(&precisions).for_each(|(score, precision)| *score -= level * precision);
    Ok(Residuals { x: ties().map(|rows| x[rows[0]]).collect(), scores, precisions })
}

impl Residuals {
    /// The running sums of the scores' variances: their precisions, times what their neighbours show.
    fn variances(&self) -> Vec<f64> {
        let standardised = self
            .scores
            .iter()
            .zip(&self.precisions)
            .map(|(score, &precision)| if precision > 0.0 { score * score / precision } else { 0.0 });
        let (n, squares) = (self.x.len(), running(standardised));
        let mean = |first: usize, last: usize| (squares[last] - squares[first]) / (last - first) as f64;
        // Data with no noise would make any trend look significant.
        let least = (0.1 * mean(0, n)).max(f64::MIN_POSITIVE);
        let factor = |k: usize| mean(k.saturating_sub(NEIGHBOURS), n.min(k + NEIGHBOURS)).max(least);
        running((0..n).map(|k| self.precisions[k] * factor(k)))
    }

    /// The stretches whose scores lean one way, with no two that are much alike.
    pub fn peaks(&self) -> impl Iterator<Item = Sign> + use<> {
        let (x, n) = (&self.x, self.x.len());
        let (sums, variances, mut found) =
            (running(self.scores.iter().copied()), self.variances(), Vec::new());
        let edge = |k: usize| x[k.saturating_sub(1)].midpoint(x[k.min(n - 1)]);
        let sizes = std::iter::successors(Some(1), |size: &usize| Some(size + size.div_ceil(2)));
        for size in sizes.take_while(|&size| size < n) {
            let (stride, sum) = (size.div_ceil(4), |first: usize| sums[first + size] - sums[first]);
            let gain = |first: usize| 0.5 * sum(first).powi(2) / (variances[first + size] - variances[first]);
            let gains: Vec<f64> = (0..=n - size).step_by(stride).map(gain).collect();
            for (k, first) in summits(&gains).map(|k| (k, k * stride)) {
                let stretch = Sign::covering([edge(first), edge(first + size)]);
                found.push(Sign { gain: gains[k], is_dip: sum(first) < 0.0, ..stretch });
            }
        }
        let mut kept = Vec::<Sign>::new();
        ranked(found).into_iter().filter(move |sign| {
            let is_alike = |other: &Sign| {
                (sign.centre - other.centre).abs() < 0.5 * sign.span.max(other.span)
                    && (0.2..5.0).contains(&(sign.span / other.span))
                    && sign.is_dip == other.is_dip
            };
            let is_new = !kept.iter().any(is_alike);
            kept.extend(is_new.then_some(*sign));
            is_new
        })
    }

    /// The values between two `shares` of the covariate's range.
    pub fn part(&self, shares: [f64; 2]) -> Self {
        let [low, high] = shares.map(|share| self.x[0] + share * (self.x[self.x.len() - 1] - self.x[0]));
        let kept = self.x.partition_point(|&x| x < low)..self.x.partition_point(|&x| x <= high);
        Self {
            x: self.x[kept.clone()].into(),
            scores: self.scores[kept.clone()].into(),
            precisions: self.precisions[kept].into(),
        }
    }

    /// Waves whose frequency changes, from the strongest in the first third and in the last.
    pub fn chirps(&self, band: [f64; 2]) -> Vec<Sign> {
        const STRONGEST: usize = 2;
        let [early, late] = [[0.0, 0.33], [0.67, 1.0]].map(|shares| self.part(shares).waves(band));
        let joined = |first: &Sign, last: &Sign| Sign {
            gain: first.gain + last.gain,
            later: Some([last.centre, last.frequency]),
            ..*first
        };
        let pairs = early
            .iter()
            .take(STRONGEST)
            .flat_map(|first| late.iter().take(STRONGEST).map(|last| joined(first, last)));
        ranked(pairs.collect())
    }

    /// The spacing of a grid for the transform, and whether the values lie on it.
    fn grid(&self, [lowest, highest]: [f64; 2]) -> (f64, bool) {
        let mut gaps: Vec<f64> = self.x.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        let (range, [least, short, usual]) =
            (self.x[gaps.len()] - self.x[0], [0, 1, 5].map(|tenths| gaps[gaps.len() * tenths / 10]));
        let spacing = range / gaps.iter().map(|gap| (gap / least).round()).sum::<f64>();
        let is_on_lattice = |x: &f64| {
            let place = (x - self.x[0]) / spacing;
            (place - place.round()).abs() < 1e-3
        };
        let within_clusters =
            if CLUSTERED.contains(&self.x.len()) { TAU / short.max(0.01 * usual) } else { 0.0 };
        let finest = OVERSAMPLING * range / MOST_POINTS;
        let suggested = (BEYOND_NYQUIST * PI / usual).max(within_clusters);
        let top = if highest.is_finite() { highest } else { lowest + suggested };
        if spacing > finest && top > PI / spacing && self.x.iter().all(is_on_lattice) {
            return (spacing, true);
        }
        // Sharing a score between two points keeps frequencies of up to a quarter of a turn a point.
        ((0.5 * PI / top.max(TAU / range)).max(finest), false)
    }

    /// The peaks of the periodogram, in a `band` of frequencies. If that is open, the spacing suggests its end.
    pub fn waves(&self, band: [f64; 2]) -> Vec<Sign> {
        if self.x.len() < 4 {
            return Vec::new();
        }
        let ((spacing, is_lattice), whole) =
            (self.grid(band), Sign::covering([self.x[0], self.x[self.x.len() - 1]]));
        let points =
            ((OVERSAMPLING * whole.span / spacing).min(MOST_POINTS) as usize).max(8).next_power_of_two();
        let mut sums = vec![[0.0; 2]; points];
        for (x, score) in self.x.iter().zip(&self.scores) {
            let place = (x - self.x[0]) / spacing;
            sums[place as usize % points][0] += score * (1.0 - place.fract());
            sums[(place as usize + 1) % points][0] += score * place.fract();
        }
        fourier::transform(&mut sums);
        let step = TAU / (points as f64 * spacing);
        let variance = self.scores.iter().map(|score| score * score).sum::<f64>();
        let shown = sums[1..if is_lattice { points / 2 } else { points / 4 + 1 }].iter();
        let gains: Vec<f64> = shown.map(|[re, im]| (re * re + im * im) / variance).collect();
        let mut signs = ranked(
            summits(&gains)
                .filter(|&k| is_lattice || step * (k + 2) as f64 > band[0])
                .map(|k| Sign { gain: gains[k], frequency: step * (k + 1) as f64, ..whole })
                .collect(),
        );
        for sign in &mut signs {
            let k = (sign.frequency / step).round() as usize;
            let [re, im] = sums[k];
            sign.phase = pxfm::f_atan2(im, re) + 0.5 * PI + sign.frequency * 0.5 * whole.span;
            // The top of a parabola through its neighbours. The phase at the centre hardly changes.
            if let Some(&[below, own, above]) = k.checked_sub(2).and_then(|first| gains.get(first..=k)) {
                let bend = (2.0 * own - below - above).max(f64::MIN_POSITIVE);
                sign.frequency += step * 0.5 * (above - below) / bend;
            }
            if is_lattice {
                *sign = sign.alias_above(band[0], TAU / spacing);
            }
        }
        signs
    }
}

/// The places of the positive values that no neighbour passes.
fn summits(values: &[f64]) -> impl Iterator<Item = usize> {
    let is_summit = |&k: &usize| {
        values[k] > 0.0
            && values[k.saturating_sub(1)] <= values[k]
            && values[(k + 1).min(values.len() - 1)] <= values[k]
    };
    (0..values.len()).filter(is_summit)
}
