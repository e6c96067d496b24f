//! Start values: each family's own from the data, and a search for parameters inside expressions.

mod cover;
mod density;
mod loose;
mod quartiles;
mod representative;
mod shares;
mod starter;
mod thresholds;

pub use cover::{clear_moving_ends, cover_rows};
pub use loose::within;
pub use representative::representative;
pub use shares::{Shares, even_shares, evenly_shared, memberships};
pub use starter::Starter;
pub use thresholds::{clearing_moves, free_thresholds};

use self::density::search_shapes;
use self::loose::search_loose;
use self::quartiles::quartiles;
use self::shares::with_shares;
use super::problem::Problem;
use super::search::searched_rows;
use super::{Coordinates, Likelihood};
use crate::data::Table;
use crate::error::Result;
use crate::expr::Machine;
use crate::math::moments::extremes;
use crate::model::Transform;
use crate::optimize::Bounds;
use crate::random::Stream;

/// Sets the parameters that are not `known`, from a representative table and its rows' `shares`. With
/// `random`, those inside expressions set out from a random choice of likely values.
pub fn start_values(
    problem: &Problem,
    table: &Table,
    shares: &Shares,
    known: &[bool],
    random: Option<&mut Stream>,
    values: &mut [f64],
) -> Result<()> {
    let (model, is_weighted) = (problem.model, !problem.data.layout.is_plain());
    let (rows, starter) = (&with_shares(model, table, shares), Starter::new(model, known, is_weighted));
    let mut machine = Machine::new(&starter.tape, &model.constants);
    starter.run(model, &mut machine, rows, values, problem.control)?;
    if starter.loose.is_empty() {
        return Ok(());
    }
    // What an expression should come to is a good guess at the size of what is in it.
    let mut candidates = vec![1.0, 0.0];
    for target in
        machine.outputs().zip(&starter.outputs).filter(|(_, i)| i.is_none()).map(|(target, _)| target).take(8)
    {
        candidates.extend(
            [target, 1.0 / target, pxfm::f_log(target), -1.0 / target].into_iter().filter(|x| x.is_finite()),
        );
    }
    candidates.extend([0.5, -1.0, 2.0, 0.1]);
    // A parameter beside a covariate is often a place on that column, a width, or a rate.
    for c in (model.modelled..model.columns.len()).take(3) {
        let ([low, high], few) = (extremes(rows.columns()[c]), quartiles(rows.columns()[c], None));
        let width = (high - low) / 8.0;
        let likely = few.into_iter().chain([width, 1.0 / width, -1.0 / width, 0.2 / width]);
        // A capacity, as in `x * log(k / x)`, lies beyond all the rows.
        let beyond = model.is_nonlinear().then_some(high + (high - low));
        candidates.extend(likely.chain(beyond).filter(|x| x.is_finite()));
    }
    let is_kept = |i: usize| known[i] || model.parameters[i].transform != Transform::Share;
    let weights = Coordinates::new(model, &Vec::from_iter((0..known.len()).map(is_kept)));
    let (mut ratios, mut bounds) = (vec![0.0; weights.len()], vec![Bounds::NONE; weights.len()]);
    let known: Vec<bool> = (0..values.len()).map(|i| known[i] || starter.loose.contains(&i)).collect();
    let rest = Starter::new(model, &known, is_weighted);
    let mut machine = Machine::new(&rest.tape, &model.constants);
    let thinned = problem.thinned(searched_rows(problem));
    let (data, setting) =
        thinned.as_ref().map_or((problem.data, &problem.setting), |(data, setting)| (data, setting));
    let plan = problem.plan(&vec![true; values.len()]).careful();
    let mut objective = Likelihood::new(model, plan, data, setting, problem.control);
    objective.work = Some(&problem.work);
    let thin = |column: &&[f64]| column.iter().step_by(rows.len().div_ceil(2000)).copied().collect();
    let few = Table::of(rows.columns().iter().map(thin).collect());
    let hunches = starter.hunches(rows);
    let is_shaped = hunches.iter().any(|hunch| hunch.shape.is_some());
    // The other parameters' starts follow the loose ones, unless those are all in shapes.
    let follows = hunches.iter().any(|hunch| hunch.shape.is_none());
    let mut judge = |trial: &mut [f64]| {
        if follows {
            rest.run(model, &mut machine, &few.rows(), trial, problem.control)?;
        }
        // A mixture has no value until its weights add up.
        weights.begin(trial, &mut ratios, &mut bounds);
        weights.advance(trial, &ratios);
        // A perfect fit leaves a scale of 0, and no better start exists.
        let is_perfect = (0..trial.len())
            .any(|i| !known[i] && model.parameters[i].transform == Transform::Log && trial[i] == 0.0);
        if is_perfect { Ok(f64::MAX) } else { objective.at(trial) }
    };
    match is_shaped {
        true => search_shapes(model, (&hunches, &candidates), random, &mut judge, values)?,
        false => search_loose(model, (&starter.loose, &candidates), random, &mut judge, values)?,
    }
    rest.run(model, &mut machine, rows, values, problem.control)
}

/// A start for a parameter that the data gave none.
pub fn fallback(problem: &Problem, i: usize) -> f64 {
    let parameter = &problem.model.parameters[i];
    let guess: f64 = match parameter.transform {
        Transform::Linear => 0.0,
        Transform::Log => 1.0,
        Transform::Reciprocal => 10.0,
        Transform::Logit | Transform::Share => 0.5,
    };
    guess.clamp(parameter.lower, parameter.upper)
}

/// Sets what is not `known` from a representative table. The weights of components with known
/// shapes take a few steps of EM, since from even ones Newton's method may pull the shapes away.
pub fn start_evenly(problem: &Problem, table: &Table, known: &[bool], values: &mut [f64]) -> Result<()> {
    let mut shares = even_shares(problem.model, table.len);
    for steps_left in (0..if shares.is_empty() { 1 } else { 4 }).rev() {
        start_values(problem, table, &shares, known, None, values)?;
        if steps_left > 0 {
            shares = memberships(problem, values, table)?;
        }
    }
    Ok(())
}
