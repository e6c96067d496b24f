//! The cut at which a rate's upper bound meets a target.

use super::drawer::PILOT;
use super::estimator::Estimator;
use super::rate::{CONTRADICTION, ErrorCount, probit_slope};
use super::simulate::class_seed;
use super::trial::{Found, Trial};
use super::{HeldOut, Rate, Rule};
use crate::error::{Error, Result, show};
use crate::math::special::{normal_cdf, normal_quantile};
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

/// How near the bound must come to the target, relatively, unless its Monte Carlo error is more.
const PRECISION: f64 = 0.01;
/// The p-value of goodness of fit at which the rows clearly contradict the model.
const POOR_FIT: f64 = 1e-4;
/// The model's tail is put to the rows where this many of them are errors.
const WITNESSES: f64 = 5.0;
/// The least share of a simulation's errors whose scores can be relied on.
const LEAST_SHARE: f64 = 0.05;

/// That one class's rate be at most `rate`, with confidence `level`.
#[derive(Clone, Copy)]
pub struct Target {
    pub is_good: bool,
    pub rate: f64,
    pub level: f64,
}

impl Target {
    /// A *leniency* is the cut for alpha and minus the cut for beta, so that the rate rises with it.
    fn sign(self) -> f64 {
        if self.is_good { 1.0 } else { -1.0 }
    }

    /// The greatest leniency at which a row that turns into an error `at` is not yet one. A row at the cut
    /// is rejected.
    fn before(self, at: f64) -> f64 {
        if self.is_good { at.next_down() } else { at }
    }

    fn name(self) -> &'static str {
        if self.is_good { "alpha" } else { "beta" }
    }

    /// The tail and the side of the bound that must meet it.
    fn bound(self) -> (f64, f64) {
        if self.level > 0.5 { (1.0 - self.level, 1.0) } else { (self.level, -1.0) }
    }
}

fn briefly(x: f64) -> String {
    show(format!("{x:.2e}").parse().unwrap_or(x))
}

/// Sorts weighted rows by the leniency at which each turns into an error, and gives each the weight before it.
fn in_order(mut turns: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    turns.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    turns.iter_mut().fold(0.0, |before, turn| before + std::mem::replace(&mut turn.1, before));
    turns
}

/// The greatest leniency whose errors among the rows are `allowed`; `None` if no cut has so few.
pub(super) fn order_statistic(
    rows: &HeldOut,
    target: Target,
    allowed: impl Fn(ErrorCount) -> bool,
) -> Option<f64> {
    if !allowed(ErrorCount::new(0.0, 0.0, rows.size)) {
        return None;
    }
    let (known, unknown): (Vec<_>, Vec<_>) = rows.weighted().partition(|(score, _)| !score.is_nan());
    let unknown = unknown.iter().map(|row| row.1).sum::<f64>();
    let turns = in_order(known.into_iter().map(|(score, weight)| (target.sign() * score, weight)).collect());
    let last = turns
        .partition_point(|&(_, before)| allowed(ErrorCount::new(before, unknown, rows.size)))
        .checked_sub(1)?;
    Some(target.before(turns[last].0)).filter(|&at| at > f64::NEG_INFINITY)
}

/// A leniency, and the model's verdict on it.
#[derive(Clone, Copy)]
struct Probe {
    at: f64,
    bound: f64,
    /// Near the target, the log of the bound over it; but on the probit scale, where a search is straight.
    excess: f64,
    tolerance: f64,
    /// Over the target: the leniency that its errors suggest.
    hint: Option<f64>,
}

/// The good class, or one kind of the bad.
struct Side<'a> {
    trial: &'a Trial,
    estimator: Estimator<'a>,
}

struct Search<'a> {
    sides: Vec<Side<'a>>,
    shares: Vec<f64>,
    target: Target,
    control: &'a Control<'a>,
}

impl Search<'_> {
    /// The rate, and what was found on each side.
    fn rate(&self, at: f64) -> Result<(Rate, Vec<Found>)> {
        let find = |side: &Side| {
            let mut trial = side.trial.clone();
            trial.rule.cut = self.target.sign() * at;
            side.estimator.enough(&trial)
        };
        let found = self.sides.iter().map(find).collect::<Result<Vec<_>>>()?;
        Ok((Rate::mixed(found.iter().map(|(rate, _)| rate.clone()).collect(), &self.shares), found))
    }

    /// About the leniency at which only this `share` of the errors would remain.
    fn keeping(&self, found: &[Found], share: f64) -> Result<Option<f64>> {
        let mut turns = Vec::new();
        for ((Side { trial, .. }, own), (rate, events)) in self.sides.iter().zip(&self.shares).zip(found) {
            let unit =
                if found.len() == 1 { 1.0 } else { own * rate.value / trial.weights(events).sum::<f64>() };
            let weighted = trial.scores(events, self.control)?.into_iter().zip(trial.weights(events));
            turns.extend(weighted.map(|(score, weight)| (self.target.sign() * score, unit * weight)));
        }
        let turns = in_order(turns);
        let Some(&(_, total)) = turns.last() else { return Ok(None) };
        let at = |share: f64| turns[turns.partition_point(|turn| turn.1 <= share * total).max(1) - 1].0;
        // Beyond the errors at hand, go most of the way that an exponential tail would.
        let decades = (pxfm::f_log10(LEAST_SHARE / share) - 0.5).max(0.0);
        let at = at(share.max(LEAST_SHARE)) - 0.7 * decades * (at(10.0 * LEAST_SHARE) - at(LEAST_SHARE));
        Ok(at.is_finite().then(|| self.target.before(at)))
    }

    fn probe(&self, at: f64) -> Result<Probe> {
        let ((rate, found), goal, (tail, side)) = (self.rate(at)?, self.target.rate, self.target.bound());
        let per_probit = probit_slope(goal) / goal;
        let bound = rate.bound(tail, side);
        let excess = (normal_quantile(bound.clamp(1e-300, 1.0 - 1e-15)) - normal_quantile(goal)) * per_probit;
        // No cut is stricter than one at which errors cannot even be found.
        let is_clear = bound > goal && rate.events == 0 && !rate.rises_with_an_edge();
        // Errors that a fit's error would multiply many times over need not be placed precisely.
        let tolerance = rate.relative(rate.mc_error.max(0.2 * rate.param_error())).clamp(PRECISION, 0.3);
        let wanted = normal_cdf(normal_quantile(rate.value) - (excess + 0.5 * tolerance) / per_probit);
        let hint = if excess > 0.0 { self.keeping(&found, wanted / rate.value)? } else { None };
        let excess = if is_clear { f64::NEG_INFINITY } else { excess };
        Ok(Probe { at, bound, excess, tolerance, hint: hint.filter(|&hint| hint < at) })
    }

    /// Walks from `near`, in steps of about `step` at first, to a safe probe and one over the target. Both
    /// are the same if it is near enough, or if every cut is safe.
    fn bracket(&self, mut near: Probe, mut step: f64) -> Result<[Probe; 2]> {
        let (direction, mut idle) = (if near.excess > 0.0 { -1.0 } else { 1.0 }, 0);
        let is_across = |probe: &Probe| (probe.excess > 0.0) == (direction > 0.0);
        loop {
            if near.excess <= 0.0 && near.excess > -near.tolerance {
                return Ok([near; 2]);
            }
            // A rate that has stopped moving may have reached what the guard or the supports leave.
            if idle == 2
                || near.at * direction == f64::MAX
                || direction < 0.0 && near.hint.is_none() && idle == 0
            {
                let last = self.probe(direction * f64::MAX)?;
                match (is_across(&last), direction > 0.0) {
                    (true, _) => idle = 3,
                    (false, true) => return Ok([Probe { at: f64::INFINITY, ..last }; 2]),
                    (false, false) => refuse!(
                        Argument,
                        "no cut keeps {} at {}: its bound stays near {}, from the guard or from where the supports differ",
                        self.target.name(),
                        show(self.target.rate),
                        briefly(last.bound)
                    ),
                }
            }
            let is_open = direction < 0.0 && near.at == f64::MAX;
            let at = near.hint.unwrap_or(if is_open { 0.0 } else { near.at + direction * step });
            let next = self.probe(at.clamp(f64::MIN, f64::MAX))?;
            match (is_across(&next), direction > 0.0) {
                (true, _) if is_open => return self.bracket(next, step),
                (true, true) => return Ok([near, next]),
                (true, false) => return Ok([next, near]),
                (false, _) => {}
            }
            let is_idle = !((next.excess - near.excess).abs() > next.tolerance.max(0.05));
            idle += usize::from(is_idle);
            step = if is_open || near.hint.is_some() { step } else { (next.at - near.at).abs() };
            step *=
                if is_idle { 4.0 } else { (1.1 * next.excess / (near.excess - next.excess)).clamp(0.2, 6.0) };
            // A hint that has led nowhere gives way to steps.
            near = Probe { hint: next.hint.filter(|_| idle < 4), ..next };
        }
    }

    /// The greatest leniency that the model allows, searched from `near`.
    fn by_model(&self, near: Probe, step: f64) -> Result<f64> {
        let [mut safe, mut over] = self.bracket(near, step)?;
        for round in 0..24 {
            // Where the bound leaps, the bracket closes in on the leap.
            if safe.excess > -safe.tolerance
                || !(over.at - safe.at > 1e-3 * step) && round > 8
                || over.at == safe.at
            {
                break;
            }
            // A discrete score's rate moves in steps, where only halving makes headway.
            let share =
                ((-0.4 * safe.tolerance - safe.excess) / (over.excess - safe.excess)).clamp(0.02, 0.98);
            let share = if share.is_nan() || round > 2 && round % 2 == 1 { 0.5 } else { share };
            let found = self.probe(safe.at * (1.0 - share) + over.at * share)?;
            *(if found.excess > 0.0 { &mut over } else { &mut safe }) = found;
        }
        Ok(safe.at)
    }

    /// Refuses the model's leniency `at` if the rows contradict the model, there or farther in.
    fn put_to_rows(&self, rows: &HeldOut, at: f64) -> Result<()> {
        let target = self.target;
        let inner = order_statistic(rows, target, |count| count.events <= WITNESSES)
            .filter(|inner| inner.is_finite());
        for (at, stated) in [(at, Some(target.rate))].into_iter().chain(inner.map(|inner| (inner, None))) {
            let Some(count) = rows.errors(target.sign() * at, target.is_good) else { continue };
            let stated = stated.map_or_else(|| Ok(self.rate(at)?.0.bound(CONTRADICTION, 1.0)), Ok)?;
            if count.bound(CONTRADICTION, -1.0) > stated {
                let why = format!(
                    "at a cut where it allows {}, {} of them are errors",
                    briefly(stated),
                    briefly(count.events)
                );
                return Err(target.beyond(rows, &why));
            }
        }
        Ok(())
    }
}

impl Target {
    fn beyond(self, rows: &HeldOut, why: &str) -> Error {
        Error::Argument(format!(
            "{} = {} is below what the {:.0} {} rows can show, and they contradict the model: {why}. Choose a higher target or a better model, or pass trust=\"model\" to rely on this one all the same",
            self.name(),
            show(self.rate),
            rows.size,
            if self.is_good { "good" } else { "bad" },
        ))
    }

    /// The greatest leniency that the rows vouch for; `None` if they are too few.
    pub fn vouched(self, rows: &HeldOut) -> Option<f64> {
        let (tail, side) = self.bound();
        order_statistic(rows, self, |count| count.bound(tail, side) <= self.rate)
    }
}

/// What a class's cross-validated rows say of a target.
#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub rows: Option<&'a HeldOut>,
    /// From [`Target::vouched`].
    pub vouched: Option<f64>,
    /// The p-value of the class's fit, which matters where the rows cannot vouch for any cut.
    pub goodness: Option<f64>,
}

/// The cut that is most lenient to the other class, among those that meet the target by the model and by
/// any `evidence` of the rows.
pub fn tuned_cut(
    rule: &Rule,
    target: Target,
    evidence: Evidence,
    seed: Seed,
    control: &Control,
) -> Result<f64> {
    if !target.is_good {
        rule.require_bad("a target for beta")?;
    }
    let Evidence { rows, vouched, goodness } = evidence;
    let rows = rows.filter(|rows| !rows.scores.is_empty());
    if let (Some(rows), None, Some(..=POOR_FIT)) = (rows, vouched, goodness) {
        return Err(target.beyond(rows, "it fails a test of goodness of fit"));
    }
    let (mut trials, mut shares, mut leniencies) = (Vec::new(), Vec::new(), Vec::new());
    for (side, share) in rule.sides(target.is_good) {
        let (trial, seed) = (Trial::new(rule, side, None)?, class_seed(seed, side));
        let scores = trial.pilot_scores((share * PILOT as f64).ceil() as u64, seed, control)?;
        leniencies.extend(scores.iter().map(|score| target.sign() * score));
        trials.push((Trial { keeps_events: true, ..trial }, seed));
        shares.push(share);
    }
    leniencies.sort_by(f64::total_cmp);
    let sides = trials
        .iter()
        .map(|(trial, seed)| Ok(Side { trial, estimator: Estimator::new(&trial.truth, *seed, control)? }));
    let search = Search { sides: sides.collect::<Result<_>>()?, shares, target, control };
    let below = leniencies.iter().take_while(|&&at| at == f64::NEG_INFINITY).count();
    let place = ((target.rate * leniencies.len() as f64) as usize).saturating_sub(below);
    leniencies.retain(|at| at.is_finite());
    let at = |place: usize| leniencies.get(place).or(leniencies.last()).copied().unwrap_or(0.0);
    let step =
        Some(at(leniencies.len() / 2) - at(leniencies.len() / 50)).filter(|&step| step > 0.0).unwrap_or(1.0)
            / 4.0;
    // Where the guard rejects nearly every row that was drawn, it may be all that the target needs.
    let start = leniencies.get(place).copied().unwrap_or(f64::MAX);
    let near = search.probe(vouched.map_or(start, |vouched| vouched.min(start)))?;
    let found = match vouched {
        Some(vouched) if near.at == vouched && near.excess <= 0.0 => vouched,
        Some(vouched) => search.by_model(near, step)?.min(vouched),
        None => search.by_model(near, step)?,
    };
    if let Some(rows) = rows.filter(|_| vouched.is_none()) {
        search.put_to_rows(rows, found)?;
    }
    Ok(target.sign() * found)
}
