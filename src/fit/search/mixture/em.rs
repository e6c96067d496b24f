//! Climbs by EM (Dempster, Laird and Rubin 1977), for mixtures of multivariate normals. A step of it
//! costs as the parameters do, and one of Newton's as their square, so that only verifies the best ends.

use crate::error::Result;
use crate::fit::diagnose::find_spike;
use crate::fit::search::multistart::{End, rated};
use crate::fit::search::short_run::short_run;
use crate::fit::start::{memberships, start_values};
use crate::fit::{Problem, Solution};
use crate::model::{Arg, Part, Table, Weight};

/// How long a local search goes on, and whether its end is worth that.
#[derive(Clone, Copy)]
pub struct Run {
    steps: usize,
    /// The gain in a step at which it ends.
    converged: f64,
    /// How far below a verified maximum its end may lie, and still go further.
    slack: f64,
}

/// All starts get a short run, and the promising ones a long one (Biernacki, Celeux and Govaert 2003).
pub const SHORT_EM: Run = Run { steps: 20, converged: 0.03, slack: 10.0 };
/// Its slack takes in the maxima that a three-sigma interval must span.
const LONG_EM: Run = Run { steps: 200, converged: 1e-4, slack: 4.5 };

/// Whether it is such a mixture, and the start values from shared rows are EM's exact maximisation step.
pub fn suits_em(problem: &Problem, known: &[bool]) -> bool {
    let (model, [Part::Mixture(mixture)]) = (problem.model, problem.model.root.factors()) else {
        return false;
    };
    let is_own = |arg: &Arg| arg.as_param().is_some_and(|i| model.parameters[i].uses == 1);
    let is_exact = |part: &Part| matches!(part, Part::Gaussian(_)) && part.args().into_iter().all(is_own);
    model.modelled > 1
        && !known.contains(&true)
        && model.constraints.is_empty()
        && problem.request.goal == crate::fit::Goal::Likelihood
        && (0..model.modelled).all(|column| problem.data.layout.is_exact(column))
        && mixture.parts.iter().flat_map(Part::factors).all(is_exact)
        && mixture.weights.iter().all(|weight| !matches!(weight, Weight::Given(arg) if !is_own(arg)))
}

/// Where EM leads from the solution's values, on a representative `table`.
pub fn run_em(problem: &Problem, mut solution: Solution, table: &Table, run: Run) -> Result<End> {
    let count = solution.values.len();
    let (mut objective, unknown) = (problem.likelihood(problem.plan(&vec![true; count])), vec![false; count]);
    let converged = run.converged * problem.row_factor();
    let (mut values, mut gain) = (solution.values.clone(), f64::INFINITY);
    // A start has no likelihood to compare with, so the first step is always taken.
    for step in 0..run.steps {
        let shares = memberships(problem, &values, table)?;
        start_values(problem, table, &shares, &unknown, None, &mut values)?;
        let loglik = -objective.at(&values)?;
        gain = loglik - if step == 0 { f64::MIN } else { solution.loglik };
        if gain.is_finite() && gain > 0.0 {
            solution.values.clone_from(&values);
            solution.loglik = loglik;
        }
        if !(converged..f64::INFINITY).contains(&gain) {
            break;
        }
    }
    solution.failure = find_spike(problem, &solution.values, &solution.held, !gain.is_finite())?;
    rated(problem, solution)
}

/// Takes on those `ends` of short runs that may pass the best that is `known`, at last by Newton's method.
pub fn verify_em_ends(problem: &Problem, ends: &mut [End], known: &[End], table: &Table) -> Result<()> {
    let (mut known, mut order) = (known.to_vec(), Vec::from_iter(0..ends.len()));
    order.sort_by(|&a, &b| ends[a].order(&ends[b]));
    for k in order {
        let end = &mut ends[k];
        let is_verified = |other: &&End| other.is_regular() && other.curvature.is_some();
        let best =
            known.iter().filter(is_verified).fold(f64::MIN, |best, other| best.max(other.penalised_loglik));
        let may_pass = |end: &End, run: Run| {
            end.failure.is_none() && !(end.penalised_loglik < best - run.slack * problem.row_factor())
        };
        if may_pass(end, SHORT_EM) {
            *end = run_em(problem, end.solution.clone(), table, LONG_EM)?;
        }
        let is_same = |other: &&End| {
            (other.loglik - end.loglik).abs() < 100.0 * LONG_EM.converged * problem.row_factor()
        };
        if let Some(same) = known.iter().find(is_same) {
            *end = same.clone();
        } else if may_pass(end, LONG_EM) {
            *end = short_run(problem, end.solution.clone(), &known)?;
        }
        known.push(end.clone());
    }
    Ok(())
}
