//! Page's CUSUM of the log ratio, bad over good: the threshold for a run length, and the delay at it.

mod cycles;
mod process;

pub use self::cycles::Cycles;
use self::cycles::{LEVELS, UNITS};
use self::process::Process;
use super::drawer::{CHUNK, PILOT};
use super::rate::CONTRADICTION;
use super::{HeldOut, Rule};
use crate::error::{Result, show};
use crate::math::special::normal_quantile;
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

/// The relative Monte Carlo error of a run length that is aimed at, and the most that is let through.
const PRECISION: [f64; 2] = [0.005, 0.1];
/// A rough time that a round of simulation may take on one thread.
const MAX_NANOS: f64 = 4e9;
/// A chart that takes more rows than this to climb to its threshold cannot be simulated.
const MAX_CLIMB: f64 = 1e6;
/// The guard raises alarms only if it takes no more than this share of the false ones.
const GUARD_SHARE: f64 = 0.1;
/// The runs, and at most the rows, that show a delay at one given threshold.
const RUNS: usize = 10_000;
const MAX_ROWS: usize = 10_000_000;

pub struct Chart {
    pub threshold: f64,
    /// The mean rows to an alarm once the process is bad, and its error.
    pub delay: [f64; 2],
    /// Whether a row beyond the guard raises an alarm at once.
    pub is_guarded: bool,
    /// For the threshold and for the delay, whether it is that of the cross-validated rows.
    pub is_counted: [bool; 2],
}

/// The chart's sum after one more row. A sum above the `threshold` was an alarm, and starts again from 0.
fn advanced(sum: f64, increment: f64, threshold: f64) -> f64 {
    (increment + if sum > threshold { 0.0 } else { sum }).max(0.0)
}

/// Replaces each score by the chart's sum after it.
pub fn cusum(scores: &mut [f64], threshold: f64) {
    let mut sum = 0.0;
    for score in scores {
        sum = advanced(sum, -*score, threshold);
        *score = sum;
    }
}

/// The mean of some independent values, and their standard deviation.
fn moments(values: &[f64]) -> [f64; 2] {
    let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
    [mean, (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt()]
}

/// A threshold that is surely high enough. A run lasts `exp(tilt h)` rows or more (Lorden 1971), and since
/// each row adds at most `E z²` to the mean square of the sum, also `h² / E z²`.
fn ceiling(good: &Process, tilt: f64, run_length: f64, seed: Seed, control: &Control) -> Result<f64> {
    let (lorden, mut run, mut square) =
        (pxfm::f_log(run_length) / tilt, good.start(seed.child("pilot")), 0.0);
    for _ in 0..PILOT {
        square += run.next(control)?.clamp(-lorden, lorden).powi(2) / PILOT as f64;
    }
    // The pilot's mean square is rough.
    let ceiling = lorden.min(2.0 * (run_length * square).sqrt());
    if !(ceiling * ceiling < MAX_CLIMB * square) {
        refuse!(Argument, "the classes are too alike for a chart: their log ratio is nearly 0 in every row");
    }
    Ok(ceiling)
}

/// The least threshold at which the first process runs `run_length` rows or more; and the mean run of the
/// second, which is the first with a `tilt`, and its error.
fn calibrate(
    [good, tilted]: [Process; 2],
    tilt: f64,
    run_length: f64,
    seed: Seed,
    control: &Control,
) -> Result<(f64, [f64; 2])> {
    let spacing = ceiling(&good, tilt, run_length, seed, control)? / (LEVELS - 1) as f64;
    let mut job = Cycles { good, tilted, tilt, spacing, rows: 2 * CHUNK - CHUNK / 8, seed };
    let most = (MAX_NANOS / job.row_nanos() / UNITS as f64).max(CHUNK as f64);
    loop {
        job.seed = job.seed.child("round");
        let units = control.run(&job)?;
        let mean = |values: Vec<f64>| {
            let [mean, deviation] = moments(&values);
            [mean, deviation / (UNITS as f64).sqrt()]
        };
        // As a share of the false alarms that are allowed.
        let used =
            |level: usize| mean(units.iter().map(|unit| unit.false_alarms[level] * run_length).collect());
        let level = (0..LEVELS - 1).find(|&level| used(level)[0] <= 1.0).unwrap_or(LEVELS - 1);
        let ([share, error], delay) =
            (used(level), mean(units.iter().map(|unit| unit.delays[level]).collect()));
        // A few weights cannot show their own error, so then there must be rows enough to have met more.
        let is_thin = error > 0.2 * share || share < 1e-3;
        let unmet = if is_thin { 30.0 * run_length / (UNITS as u64 * job.rows) as f64 } else { 0.0 };
        let error = error.max(if delay[0].is_finite() { delay[1] / delay[0] } else { 1.0 });
        let growth = (error / PRECISION[0]).powi(2).max(unmet);
        if growth <= 1.5 || job.rows as f64 >= most.floor() {
            if error > PRECISION[1] {
                refuse!(
                    Argument,
                    "the threshold for a run length of {} cannot be simulated to within 10%; choose a shorter one",
                    show(run_length)
                );
            }
            return Ok((level as f64 * spacing, delay));
        }
        job.rows = (job.rows as f64 * growth.min(100.0) * 1.2).min(most) as u64;
    }
}

/// The increments of the rows that have one, with their weights.
fn increments(rows: &HeldOut) -> Vec<(f64, f64)> {
    rows.weighted().filter(|&(score, weight)| !score.is_nan() && weight > 0.0).map(|(s, w)| (-s, w)).collect()
}

/// The threshold for a good process that is the cross-validated `rows` over and over.
fn counted_threshold(rows: &HeldOut, run_length: f64, seed: Seed, control: &Control) -> Result<f64> {
    let mut rows = increments(rows);
    // The guard has left no ratio to the farthest row, which counts as the worst of the others.
    let worst = rows.iter().map(|row| row.0).filter(|z| z.is_finite()).fold(f64::NEG_INFINITY, f64::max);
    if worst <= 0.0 {
        return Ok(0.0);
    }
    rows.iter_mut().for_each(|row| row.0 = row.0.min(worst));
    let total = rows.iter().map(|row| row.1).sum::<f64>();
    if rows.iter().map(|(z, weight)| z * weight).sum::<f64>() >= 0.0 {
        refuse!(
            Argument,
            "the good rows' cross-validated log ratios favour the bad class on average, so a chart of them only climbs; choose better models, or pass trust=\"model\""
        );
    }
    // The tilt that leaves the weights their sum, by bisection.
    let tilted = |tilt: f64| rows.iter().map(move |&(z, weight)| (z, weight * pxfm::f_exp(tilt * z)));
    let mut range = [0.0, 50.0 / worst];
    for _ in 0..30 {
        control.check()?;
        let tilt = range[0].midpoint(range[1]);
        range[usize::from(tilted(tilt).map(|row| row.1).sum::<f64>() > total)] = tilt;
    }
    let processes = [Process::resampled(&rows), Process::resampled(&tilted(range[1]).collect::<Vec<_>>())];
    Ok(calibrate(processes, range[1], run_length, seed, control)?.0)
}

/// The mean and the standard deviation of the rows that a process takes to raise an alarm, and the runs
/// that they are of.
fn run_lengths(process: &Process, threshold: f64, seed: Seed, control: &Control) -> Result<[f64; 3]> {
    let (mut run, mut lengths, mut sum, mut length) =
        (process.start(seed.child("delay")), Vec::new(), 0.0, 0.0);
    for _ in 0..MAX_ROWS {
        (sum, length) = (advanced(sum, run.next(control)?, threshold), length + 1.0);
        if sum > threshold {
            lengths.push(std::mem::take(&mut length));
        }
        if lengths.len() == RUNS {
            break;
        }
    }
    let [mean, deviation] = if lengths.len() < 2 { [f64::INFINITY, 0.0] } else { moments(&lengths) };
    Ok([mean, deviation, lengths.len().max(1) as f64])
}

/// The delay of a bad process that is the cross-validated `rows` over and over, and its error from their
/// being so few.
fn counted_delay(rows: &HeldOut, chart: &Chart, seed: Seed, control: &Control) -> Result<Option<[f64; 2]>> {
    let mut known = increments(rows);
    known.retain(|row| chart.is_guarded || row.0 < f64::INFINITY);
    if known.is_empty() {
        return Ok(None);
    }
    let [mean, deviation, _] = run_lengths(&Process::resampled(&known), chart.threshold, seed, control)?;
    // The rows hold about `size / mean` independent runs.
    Ok(Some([mean, (deviation * (mean / rows.size).sqrt()).max(1.0 / rows.size)]))
}

/// The chart whose good process runs `run_length` rows or more between false alarms, by the models and by
/// the cross-validated `rows` of the good class. Its delay is the model's, unless the bad rows contradict it.
pub fn monitor(
    rule: &Rule,
    run_length: f64,
    [good, bad]: [Option<&HeldOut>; 2],
    seed: Seed,
    control: &Control,
) -> Result<Chart> {
    rule.require_bad("a chart")?;
    // Rows that reach past the model's guard show that it errs more often than the model says.
    let guard_share = rule.guard.rate(&rule.good().root) * run_length;
    let is_guarded = rule.guard.is_on() && rule.guard.slack == 0.0 && guard_share <= GUARD_SHARE;
    let (mut rule, mut run_length) = (rule.clone(), run_length);
    match is_guarded {
        true => run_length /= 1.0 - guard_share,
        false => rule.guard.tail = 0.0,
    }
    let processes = [Process::drawn(&rule, true)?, Process::drawn(&rule, false)?];
    let (threshold, delay) = calibrate(processes, 1.0, run_length, seed.child("model"), control)?;
    let mut chart = Chart { threshold, delay, is_guarded, is_counted: [false; 2] };
    if let Some(good) = good {
        let counted = counted_threshold(good, run_length, seed.child("rows"), control)?;
        if counted > threshold {
            (chart.threshold, chart.is_counted[0]) = (counted, true);
            let [mean, deviation, runs] =
                run_lengths(&Process::drawn(&rule, false)?, counted, seed, control)?;
            chart.delay = [mean, deviation / runs.sqrt()];
        }
    }
    if let Some([value, error]) = bad.map_or(Ok(None), |bad| counted_delay(bad, &chart, seed, control))? {
        chart.is_counted[1] = (value - chart.delay[0]).abs() > -normal_quantile(CONTRADICTION) * error;
        chart.delay =
            [if chart.is_counted[1] { value } else { chart.delay[0] }, pxfm::f_hypot(error, chart.delay[1])];
    }
    Ok(chart)
}
