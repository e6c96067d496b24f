//! Maxima where an expression meets its argument's limit, as where a fitted rate is 0 in some row.
//!
//! Newton's method only stalls against such a limit. So the likelihood is given a logarithmic barrier, whose
//! weight shrinks toward 0 (Fiacco and McCormick 1968). The curvature then grows without bound across the
//! limits that hold, which leaves the covariance along them.

use std::sync::Arc;

use crate::data::Table;
use crate::error::{Result, show};
use crate::expr::{BLOCK, Expr, Graph, Machine, Tape};
use crate::fit::{Coordinates, Likelihood, Output, Plan, Problem};
use crate::math::linalg::Matrix;
use crate::model::{Scope, compiled};
use crate::optimize::{Bounds, Effort, Minimum, Objective, Quadratic, Verdict, converge};

/// The barrier's first weight, in events a row, and the factor by which each stage shrinks it.
const FIRST_WEIGHT: f64 = 1e-2;
const SHRINK: f64 = 30.0;
const MAX_STAGES: usize = 10;
/// The gain in log-likelihood of a last stage. A thirtieth of it is left for the extrapolation.
const LAST_GAIN: f64 = 3e-6;
/// Beyond this size of the log-likelihood, both grow in step with it, as its rounding does.
const LARGE_LOGLIK: f64 = 1e6;
/// What falls by this factor in a stage goes to 0 with the barrier's weight, or with its root.
const VANISHING: f64 = 0.3;
/// The share of the way to the limit that the answer goes, so that no rounding takes it beyond.
const NEARLY: f64 = 0.999;
/// The most sets of covariates that are named for one limit.
const NAMED_PLACES: usize = 3;

/// The limits on which a maximum rests.
#[derive(Clone, Default)]
pub struct Contact {
    /// Each of them, in words.
    pub limits: Vec<String>,
    /// The parameters that they leave no freedom.
    pub pinned: Vec<usize>,
}

/// A row's term of the barrier. A slack of exactly 0 is one that no parameter moves, as at a dose of 0.
pub fn barrier_term(slack: Expr) -> Expr {
    -slack.select(slack, 1.0).ln()
}

/// A row's penalty for having less slack than is `wanted`.
pub fn shortfall_term<'g>(slack: Expr<'g>, wanted: Expr<'g>) -> Expr<'g> {
    (1.0 - slack / wanted).max(0.0).square()
}

/// A likelihood and its barrier.
struct Barred<'a, 'b> {
    likelihood: &'a mut Likelihood<'b>,
    barrier: Likelihood<'a>,
    weight: f64,
    is_first: bool,
    found: Quadratic,
}

impl Objective for Barred<'_, '_> {
    fn evaluate(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()> {
        self.likelihood.evaluate(x, basis, out)?;
        self.barrier.evaluate(x, basis, &mut self.found)?;
        out.all.iter_mut().zip(&self.found.all).for_each(|(sum, term)| *sum += self.weight * term);
        Ok(())
    }

    fn is_stiff(&self) -> bool {
        !self.is_first
    }
}

/// The minimum at one weight of the barrier.
struct Stage {
    /// Its value is the likelihood's alone.
    minimum: Minimum,
    /// The move from the stage before.
    pace: Vec<f64>,
    variances: Vec<f64>,
}

impl Stage {
    /// Whether the stages have closed in on a point. Under separation, each goes as far as the one before.
    fn has_converged(&self, before: &Self, first: &Self, last_gain: f64) -> bool {
        let is_slowing = |k: usize| {
            self.pace[k].abs() <= VANISHING * before.pace[k].abs()
                || self.pace[k].powi(2) < 1e-10 * first.variances[k]
        };
        (before.minimum.value - self.minimum.value).abs() < last_gain && (0..self.pace.len()).all(is_slowing)
    }

    /// Where it is heading, at a `share` of the way to a weight of 0.
    fn ahead(&self, share: f64, bounds: &[Bounds]) -> Vec<f64> {
        let moves = self.minimum.x.iter().zip(&self.pace).zip(bounds);
        moves.map(|((x, pace), bounds)| bounds.clamp(x + pace * share / (SHRINK - 1.0))).collect()
    }
}

impl Barred<'_, '_> {
    fn unbarred(&mut self, x: &[f64]) -> Result<f64> {
        self.likelihood.evaluate(x, None, &mut self.found).map(|()| self.found.value())
    }

    /// The stage at the present weight, from the first of `starts` that has a value.
    fn stage(&mut self, starts: [&[f64]; 2], bounds: &[Bounds], rows: f64) -> Result<Stage> {
        let mut minimum = converge(self, starts[0], bounds, rows, Effort::Long)?;
        if !matches!(minimum.verdict, Verdict::Regular { .. }) && starts[0] != starts[1] {
            minimum = converge(self, starts[1], bounds, rows, Effort::Long)?;
        }
        minimum.value = self.unbarred(&minimum.x)?;
        let variances = match &minimum.verdict {
            Verdict::Regular { inner, basis } => {
                let covariance = basis.as_ref().map_or(inner.clone(), |basis| basis.around(inner));
                (0..bounds.len()).map(|k| covariance[(k, k)]).collect()
            }
            _ => Vec::new(),
        };
        let pace = minimum.x.iter().zip(starts[1]).map(|(now, before)| now - before).collect();
        Ok(Stage { minimum, pace, variances })
    }
}

/// The minimum within the arguments' limits, where Newton's method has `stopped` without one or could not
/// begin. `None` if those limits are not the reason.
pub fn converge_within_limits(
    problem: &Problem,
    objective: &mut Likelihood,
    stopped: &Minimum,
    bounds: &[Bounds],
) -> Result<Option<(Minimum, Contact)>> {
    let Some(start) = strictly_inside(problem, objective, &stopped.x, bounds)? else { return Ok(None) };
    let (barrier, rows) = (companion(problem, objective, Output::Barrier), problem.data.size);
    let mut found = Quadratic::new(bounds.len());
    objective.evaluate(&start, None, &mut found)?;
    let unit = (found.value().min(stopped.value).abs() / LARGE_LOGLIK).max(1.0);
    let mut barred =
        Barred { likelihood: objective, barrier, weight: FIRST_WEIGHT * unit, is_first: true, found };
    let mut stages = vec![barred.stage([&start, &start], bounds, rows)?];
    loop {
        let last = &stages[stages.len() - 1];
        match (&last.minimum.verdict, &stages[..]) {
            (Verdict::Regular { .. }, [first, .., before, _])
                if last.has_converged(before, first, LAST_GAIN * unit) =>
            {
                break;
            }
            (Verdict::Regular { .. }, _) if stages.len() < MAX_STAGES => {}
            // These have a cause of their own, which the limits had hidden.
            (Verdict::Runaway(_) | Verdict::Degenerate(_), [_]) => {
                return Ok(Some((last.minimum.clone(), Contact::default())));
            }
            _ => return Ok(None),
        }
        (barred.weight, barred.is_first) = (barred.weight / SHRINK, false);
        let share = if stages.len() > 1 { 1.0 - 1.0 / SHRINK } else { 0.0 };
        stages.push(barred.stage([&last.ahead(share, bounds), &last.minimum.x], bounds, rows)?);
    }
    let [.., before, last] = &stages[..] else { unreachable!("it takes three stages to converge") };
    if last.minimum.value > stopped.value + LAST_GAIN * unit {
        return Ok(None);
    }
    conclude(problem, barred.likelihood, [before, last], bounds).map(Some)
}

/// What the last two stages say of the minimum with no barrier.
fn conclude(
    problem: &Problem,
    objective: &mut Likelihood,
    [before, last]: [&Stage; 2],
    bounds: &[Bounds],
) -> Result<(Minimum, Contact)> {
    let fading = |from: &Stage, to: &Stage| -> Vec<usize> {
        (0..bounds.len()).filter(|&k| to.variances[k] < VANISHING * from.variances[k]).collect()
    };
    let (level, pinned, mut minimum) = (fading(last, before), fading(before, last), last.minimum.clone());
    if !level.is_empty() {
        return Ok((Minimum { verdict: Verdict::Degenerate(level), ..minimum }, Contact::default()));
    }
    let limits = limits_reached(problem, objective, [&before.minimum.x, &minimum.x])?;
    if limits.is_empty() {
        return Ok((
            converge(objective, &minimum.x, bounds, problem.data.size, Effort::Full)?,
            Contact::default(),
        ));
    }
    // A parameter that a limit holds at 0 is best reported as that.
    let (nearly, mut found) = (last.ahead(NEARLY, bounds), Quadratic::new(bounds.len()));
    let mut rounded = nearly.clone();
    for &k in pinned.iter().filter(|&&k| nearly[k].abs() < 0.01 * last.pace[k].abs()) {
        rounded[k] = bounds[k].clamp(0.0);
    }
    for x in [rounded, nearly] {
        objective.evaluate(&x, None, &mut found)?;
        if found.value() <= minimum.value {
            (minimum.x, minimum.value) = (x, found.value());
            break;
        }
    }
    let free = Coordinates::new(problem.model, &objective.plan.held).free;
    Ok((minimum, Contact { limits, pinned: pinned.into_iter().map(|k| free[k]).collect() }))
}

/// Another output in the `objective`'s coordinates.
fn companion<'p>(problem: &'p Problem, objective: &Likelihood, output: Output) -> Likelihood<'p> {
    let mut companion = problem.likelihood(Plan { output, ..objective.plan.clone() });
    (companion.origin, companion.gain) = (objective.origin.clone(), 1.0);
    companion
}

/// A point near `x` where every row has some slack, if one can be found.
fn strictly_inside(
    problem: &Problem,
    objective: &mut Likelihood,
    x: &[f64],
    bounds: &[Bounds],
) -> Result<Option<Vec<f64>>> {
    let slacks = slacks(problem, objective, x)?.concat();
    let size = slacks.iter().map(|slack| slack.abs()).sum::<f64>() / slacks.len() as f64;
    let (mut shortfall, mut found) =
        (companion(problem, objective, Output::Shortfall), Quadratic::new(x.len()));
    for share in [1e-2, 1e-4, 1e-7].into_iter().filter(|_| size.is_finite()) {
        shortfall.smoothing[0] = share * if size > 0.0 { size } else { 1.0 };
        let inside = converge(&mut shortfall, x, bounds, problem.data.size, Effort::Glance)?.x;
        objective.evaluate(&inside, None, &mut found)?;
        if found.value().is_finite() {
            return Ok(Some(inside));
        }
    }
    Ok(None)
}

/// What stands for the rows of data that have none.
fn blank_row(problem: &Problem) -> Table<'static> {
    Table::of(vec![vec![0.0]; problem.model.columns.len()])
}

/// Each margin's slack at `x`, in every row of one table after another.
fn slacks(problem: &Problem, objective: &Likelihood, x: &[f64]) -> Result<Vec<Vec<f64>>> {
    let (model, held, mut values) = (problem.model, &objective.plan.held, objective.origin.clone());
    Coordinates::new(model, held).advance(&mut values, x);
    let margins = model.margins(held);
    let tape: Arc<Tape> = compiled(&[model], ("slacks", held), || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model);
        Tape::new(&graph, &[], &margins.iter().map(|margin| margin.slack(&scope)).collect::<Vec<_>>())
    });
    let (mut machine, mut slacks) =
        (Machine::new(&tape, &model.inputs(&values)), vec![Vec::new(); margins.len()]);
    let no_rows = problem.data.is_empty().then(|| blank_row(problem));
    for rows in problem.data.groups.iter().chain(&no_rows).map(Table::rows) {
        for start in (0..rows.len()).step_by(BLOCK) {
            let block = machine.block(&rows, start);
            slacks.iter_mut().enumerate().for_each(|(k, all)| all.extend(block.values(k)));
        }
    }
    problem.control.check().map(|()| slacks)
}

/// In words, the limits whose slack vanishes from one stage to the next.
fn limits_reached(problem: &Problem, objective: &Likelihood, [from, to]: [&[f64]; 2]) -> Result<Vec<String>> {
    let (model, before, now) =
        (problem.model, slacks(problem, objective, from)?, slacks(problem, objective, to)?);
    let (mut limits, no_rows) = (Vec::new(), problem.data.is_empty().then(|| blank_row(problem)));
    for (margin, (before, now)) in model.margins(&objective.plan.held).iter().zip(before.iter().zip(&now)) {
        let rows = problem
            .data
            .groups
            .iter()
            .chain(&no_rows)
            .flat_map(|group| (0..group.len).map(move |row| (group, row)));
        let reached = rows.enumerate().filter(|&(at, _)| now[at] < VANISHING * before[at]);
        let (columns, mut places) = (margin.columns(), Vec::<String>::new());
        for (_, (group, row)) in reached {
            let cell = |&c: &usize| format!("{} = {}", model.columns[c], show(group.columns[c][row]));
            let place = columns.iter().map(cell).collect::<Vec<_>>().join(", ");
            places.extend((!places.contains(&place)).then_some(place));
            if places.len() > NAMED_PLACES || columns.is_empty() {
                break;
            }
        }
        let others = if places.len() > NAMED_PLACES { ", and in other rows" } else { "" };
        places.truncate(NAMED_PLACES);
        limits.extend(match &places[..] {
            [] => None,
            _ if columns.is_empty() => Some(margin.describe(model)),
            _ => Some(format!("{} where {}{others}", margin.describe(model), places.join(" and where "))),
        });
    }
    Ok(limits)
}
