//! Chebyshev panels of `exp(f)`, which are split until their series have converged.

use std::sync::LazyLock;

use crate::expr::{BLOCK, Machine, Rows};
use crate::math::elementary::exp;
use crate::math::simd::*;
use crate::vectorized;

/// The points of a panel: its low end, the nodes of Fejér's first rule, and its high end. The ends
/// serve only to check the series, since a shape may jump there or have no derivative.
pub const POINTS: usize = 24;
const NODES: usize = POINTS - 2;
const VECTORS: usize = POINTS / LANES;
/// The panels that a machine takes at once.
const BATCH: usize = BLOCK / POINTS;
/// The most splits for some integrals together, and for each one more.
const SPLITS: [usize; 2] = [2000, 24];
/// A value whose log is further below a panel's top counts as zero, and makes no slow subnormal.
pub const DEPTH: f64 = 600.0;

/// Values at the points, or Chebyshev coefficients.
pub type Series = [f64; POINTS];

/// For a panel of width 1.
struct Rule {
    /// Each point's offset from the nearer end.
    offsets: Series,
    /// Row `j` holds what the value at point `j` adds to the series of the mass from the low end.
    transform: [Series; POINTS],
    weights: Series,
    /// Weights that give how far the series misses the value at each end.
    misses: [Series; 2],
}

static RULE: LazyLock<Rule> = LazyLock::new(|| {
    let zeros = [0.0; POINTS];
    let mut rule = Rule { offsets: zeros, transform: [zeros; POINTS], weights: zeros, misses: [zeros; 2] };
    for j in 1..=NODES {
        let wave = |k: usize| {
            let turns = k * (2 * (NODES - j) + 1) % (4 * NODES);
            if k < NODES { pxfm::f_cospi(turns as f64 / (2 * NODES) as f64) / NODES as f64 } else { 0.0 }
        };
        let (row, sign) = (&mut rule.transform[j], |k: usize| if k % 2 == 1 { -1.0 } else { 1.0 });
        (1..=NODES).for_each(|k| row[k] = (wave(k - 1) - wave(k + 1)) / (2 * k) as f64);
        row[0] = (1..=NODES).map(|k| -sign(k) * row[k]).sum();
        rule.weights[j] = row.iter().sum();
        rule.misses[0][j] = (0..NODES).map(|k| 2.0 * sign(k) * wave(k)).sum::<f64>() - wave(0);
        rule.misses[1][j] = (0..NODES).map(|k| 2.0 * wave(k)).sum::<f64>() - wave(0);
        let sine = pxfm::f_sinpi((2 * j.min(POINTS - 1 - j) - 1) as f64 / (4 * NODES) as f64);
        rule.offsets[j] = if j < POINTS / 2 { sine * sine } else { -sine * sine };
    }
    (rule.misses[0][0], rule.misses[1][POINTS - 1]) = (-1.0, -1.0);
    rule
});

/// `mass exp(shift)`
#[derive(Clone, Copy)]
pub struct Scaled {
    pub shift: f64,
    pub mass: f64,
}

impl Scaled {
    pub const ZERO: Self = Self { shift: f64::MIN, mass: 0.0 };

    /// What its unit is worth in units of `exp(shift)`.
    #[inline]
    pub fn unit(self, shift: f64) -> f64 {
        match self.shift - shift {
            0.0 => 1.0,
            gap if gap < -DEPTH => 0.0,
            gap => pxfm::f_exp(gap),
        }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        let shift = self.shift.max(other.shift);
        Self { shift, mass: self.mass * self.unit(shift) + other.mass * other.unit(shift) }
    }

    pub fn log(self) -> f64 {
        self.shift + pxfm::f_log(self.mass)
    }
}

#[derive(Clone, Copy)]
pub struct Panel {
    /// Which of several integrals it is a part of.
    pub owner: usize,
    pub ends: [f64; 2],
    /// What a mean of its values is multiplied by: its width, unless it is a point that stands for a tail.
    pub weight: f64,
    pub sum: Scaled,
}

#[inline(always)]
fn vectors<S: Simd>(simd: S, series: &Series) -> [V<S>; VECTORS] {
    let lanes = series.as_chunks().0;
    [load(simd, &lanes[0]), load(simd, &lanes[1]), load(simd, &lanes[2])]
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &Series, b: &Series) -> f64 {
    let (a, b) = (vectors(simd, a), vectors(simd, b));
    a[0].mul_add(b[0], a[1].mul_add(b[1], a[2] * b[2])).reduce_sum()
}

/// The mean over a panel of a function with these values.
#[inline(always)]
pub fn mean<S: Simd>(simd: S, values: &Series) -> f64 {
    dot(simd, &RULE.weights, values)
}

/// `weight` times the series of a function's mass from the low end of a panel of width 1.
#[inline(always)]
pub fn series<S: Simd>(simd: S, values: &Series, weight: f64) -> Series {
    let (transform, mut sums) = (&RULE.transform, [[splat(simd, 0.0); VECTORS]; 2]);
    for pair in 0..NODES / 2 {
        for (sums, j) in sums.iter_mut().zip([2 * pair + 1, 2 * pair + 2]) {
            let row = vectors(simd, &transform[j]);
            for k in 0..VECTORS {
                sums[k] = row[k].mul_add(values[j], sums[k]);
            }
        }
    }
    let mut out = [0.0; POINTS];
    for (k, lanes) in out.as_chunks_mut().0.iter_mut().enumerate() {
        ((sums[0][k] + sums[1][k]) * weight).store_array(lanes);
    }
    out
}

impl Panel {
    pub fn new(owner: usize, ends: [f64; 2]) -> Self {
        Self { owner, ends, weight: ends[1] - ends[0], sum: Scaled::ZERO }
    }

    /// How far rounding may move a point of it.
    fn grain(&self) -> f64 {
        4.0 * f64::EPSILON * self.ends[0].abs().max(self.ends[1].abs())
    }

    #[inline(always)]
    fn points(&self) -> Series {
        let ([low, high], offsets) = (self.ends, &RULE.offsets);
        let mut points = [0.0; POINTS];
        for j in 0..POINTS {
            points[j] = offsets[j] * (high - low) + if j < POINTS / 2 { low } else { high };
        }
        let inward = self.grain().max(1e-15 * (high - low)).min(0.5 * (high - low));
        (points[0], points[POINTS - 1]) = (low + inward, high - inward);
        points
    }

    /// Takes `f` at its points. Gives its series, the error that rounding does not explain, and where to split it.
    #[inline(always)]
    fn fit<S: Simd>(&mut self, simd: S, points: &Series, logs: &Series) -> (Series, f64, f64) {
        let mut values = *logs;
        // A pole or a gap at an end shows in the nodes beside it.
        for (end, next) in [(0, 1), (POINTS - 1, NODES)] {
            values[end] = if values[end] < f64::INFINITY { values[end] } else { values[next] };
        }
        let logs = vectors(simd, &values);
        let shift = logs[0].max(logs[1]).max(logs[2]).reduce_max().max(f64::MIN);
        for (logs, lanes) in logs.iter().zip(values.as_chunks_mut().0) {
            let (zero, is_dead) = (splat(simd, 0.0), (*logs - shift).simd_lt(-DEPTH));
            is_dead.select(zero, exp(is_dead.select(zero, *logs - shift))).store_array(lanes);
        }
        let (series, mass) = (series(simd, &values, self.weight), self.weight * mean(simd, &values));
        self.sum = Scaled { shift, mass };
        let missed = dot(simd, &RULE.misses[0], &values).abs() + dot(simd, &RULE.misses[1], &values).abs();
        let last = series[NODES - 2].abs() + series[NODES - 1].abs() + series[NODES].abs();
        let blur = f64::EPSILON * (20.0 + shift.abs()) + self.grain() / self.weight;
        let is_atom = self.grain() > 0.1 * self.weight;
        let error = if is_atom { 0.0 } else { 4.0 * last + 3e-3 * self.weight * missed - blur * mass };
        // On a steep slope, nearly all the mass is beside one end.
        let is_live = |value: &f64| *value > 1e-7;
        let split = match (values.iter().position(is_live), values.iter().rposition(is_live)) {
            (_, Some(last)) if last < 9 => points[last + 1],
            (Some(first), _) if first > POINTS - 10 => points[first - 1],
            _ => f64::NAN,
        };
        let [low, high] = self.ends;
        (series, error, if low < split && split < high { split } else { low.midpoint(high) })
    }
}

/// Splits the `pending` panels until each is right to `tolerance` of its owner's total, and hands it to `keep`
/// with its series. Adds their masses to the `totals`, which become NaN where that cannot be done.
pub fn refine(
    f: &mut Machine,
    mut pending: Vec<Panel>,
    totals: &mut [Scaled],
    tolerance: f64,
    mut keep: impl FnMut(&Panel, &Series),
) {
    let (mut splits, mut guesses) = (SPLITS[0] + SPLITS[1] * totals.len(), totals.to_vec());
    // For each two pending halves, the relative error of the panel that they were.
    let mut parents = Vec::<f64>::new();
    let (mut fits, mut points) = (Vec::with_capacity(pending.len()), [[0.0; POINTS]; BATCH]);
    while !pending.is_empty() {
        vectorized!(simd => for panels in pending.chunks_mut(BATCH) {
            for (points, panel) in points.iter_mut().zip(&*panels) {
                *points = panel.points();
            }
            let rows = Rows::new([points.as_flattened()], POINTS * panels.len());
            let logs = f.block(&rows, 0).values(0).as_chunks().0;
            for (k, panel) in panels.iter_mut().enumerate() {
                fits.push(panel.fit(simd, &points[k], &logs[k]));
            }
        });
        pending.iter().for_each(|panel| guesses[panel.owner] = guesses[panel.owner].plus(panel.sum));
        let (mut halves, before) = (Vec::new(), std::mem::take(&mut parents));
        let relative = |k: usize| fits[k].1 / pending[k].sum.mass;
        // An error that both halves inherit is the rounding of `f`, or a ripple. A kink would leave one of them exact.
        let is_noise = |k: usize, most: f64| {
            let is_like = |was: f64| [k, k ^ 1].iter().all(|&k| (0.1 * was..most).contains(&relative(k)));
            before.get(k / 2).is_some_and(|&was| is_like(was))
        };
        for (k, (panel, (series, error, split))) in pending.iter().zip(&fits).enumerate() {
            let (owner, [low, high], guess) = (panel.owner, panel.ends, guesses[panel.owner]);
            let is_rough = *error > 0.0
                && error * panel.sum.unit(guess.shift) > tolerance * guess.mass
                && !is_noise(k, 3.0 * tolerance.sqrt() + 1e-12 * panel.sum.shift.abs());
            // A faint ripple would have been resolved by now, so the digits of `f` are lost.
            if is_rough && splits < SPLITS[0] - 100 && is_noise(k, 1e-4) {
                splits = 0;
            }
            if is_rough && splits > 0 {
                splits -= 1;
                parents.push(relative(k));
                halves.extend([[low, *split], [*split, high]].map(|ends| Panel::new(owner, ends)));
            } else {
                totals[owner] = totals[owner].plus(panel.sum);
                totals[owner].mass += if is_rough { f64::NAN } else { 0.0 };
                keep(panel, series);
            }
        }
        guesses.copy_from_slice(totals);
        fits.clear();
        pending = halves;
    }
}

/// Runs `moments` at the panels' points, in the units of their owners' `totals`. Calls `visit` with each
/// panel's index, each output's, and its values.
#[inline(always)]
pub fn survey<S: Simd>(
    _: S,
    moments: &mut Machine,
    (panels, totals, width): (&[Panel], &[Scaled], usize),
    mut visit: impl FnMut(usize, usize, &Series),
) {
    let [mut points, mut shifts] = [[[0.0; POINTS]; BATCH]; 2];
    for (batch, panels) in panels.chunks(BATCH).enumerate() {
        for (k, panel) in panels.iter().enumerate() {
            (points[k], shifts[k]) = (panel.points(), [totals[panel.owner].shift; POINTS]);
            (points[k][0], points[k][POINTS - 1]) = (points[k][1], points[k][NODES]);
        }
        let rows = Rows::new([points.as_flattened(), shifts.as_flattened()], POINTS * panels.len());
        let block = moments.block(&rows, 0);
        for output in 0..width {
            for (k, values) in block.values(output).as_chunks().0.iter().enumerate() {
                visit(BATCH * batch + k, output, values);
            }
        }
    }
}
