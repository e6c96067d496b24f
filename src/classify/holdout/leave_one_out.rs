//! Leaves each row out in turn, in one pass, where every estimate has a closed form.

use std::sync::Arc;

use super::assess::outputs;
use super::{Assessed, resubstitute, rule_rows};
use crate::classify::{Outlying, Rule};
use crate::data::Dataset;
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Rows, Tape, Tier};
use crate::family::Sample;
use crate::model::{Arg, Gaussian, Model, Part, Scope, Transform, compiled};
use crate::parallel::Control;

/// For each argument, whether it is a parameter of its own; `None` unless the rest are numbers.
fn fitted<'a>(model: &Model, args: impl IntoIterator<Item = &'a Arg>) -> Option<Vec<bool>> {
    let is_own = |arg: &Arg| arg.as_param().is_some_and(|i| model.parameters[i].uses == 1);
    args.into_iter().map(|arg| (is_own(arg) || arg.is_constant()).then(|| is_own(arg))).collect()
}

/// The row's log-density and squared distance under the moments of the others, by the Sherman-Morrison
/// formula.
fn gaussian_terms<'g>(
    scope: &Scope<'g>,
    model: &Model,
    gaussian: &Gaussian,
    sample: &Sample<'g>,
) -> Option<[Expr<'g>; 2]> {
    let (means, spreads) =
        (fitted(model, &gaussian.mu)?, fitted(model, gaussian.sigma.iter().chain(&gaussian.corr))?);
    if spreads.contains(&!spreads[0]) || means.contains(&!means[0]) || gaussian.shrink.is_some() {
        return None;
    }
    let (n, distance) = (sample.size(), scope.squared_distance(gaussian));
    let growth = n / (n - 1.0);
    // How much farther the row lies from the mean of the others.
    let leverage = if means[0] { growth } else { n.number(1.0) };
    let at_mean = scope.log_probability(&Part::Gaussian(gaussian.clone())).gathered() + distance * 0.5;
    if !spreads[0] {
        let farther = distance * leverage.square();
        return Some([at_mean - farther * 0.5, farther]);
    }
    // The variance shrinks along the row's direction by this, and elsewhere by `growth`.
    let shrinkage = sample.mean_without_row(distance * leverage, n.number(1.0));
    let farther = distance * leverage.square() / shrinkage;
    let log_volume = shrinkage.ln() + growth.ln() * (gaussian.columns.len() - 1) as f64;
    Some([at_mean - (farther + log_volume) * 0.5, farther])
}

/// Gives what [`outputs`] does, after its data tier has run. Counts follow the rule's columns.
fn tape(rule: &Rule, side: usize, has_counts: bool) -> Option<Arc<Tape>> {
    let (graph, model) = (Graph::default(), rule.models()[side]);
    let judgement = rule.judge(&rule.row(&graph, &rule.exact()));
    let (mut scope, counts) = (judgement.scopes[side].clone(), graph.column(0, rule.columns().len()));
    let sample = |x| Sample::new(x, 0, has_counts.then_some(counts));
    for leaf in
        model.root.leaves().into_iter().filter(|leaf| leaf.args.iter().any(|arg| arg.params().count() > 0))
    {
        let (sample, args) = (sample(scope.columns[leaf.column]), scope.args(&leaf.args));
        let others = leaf.family.leave_one_out(&sample, &args, &fitted(model, &leaf.args)?)?;
        for (i, value) in
            leaf.args.iter().zip(others).filter_map(|(arg, value)| Some((arg.as_param()?, value)))
        {
            scope.params[i] = value;
        }
    }
    let sample = sample(scope.columns[0]);
    rule.classes[side].smooth(&mut scope, sample.size() - 1.0);
    let (mut logs, mut edges, mut excess) =
        (judgement.logs.clone(), judgement.edges.clone(), graph.number(-1.0));
    logs[side] = graph.number(0.0);
    for part in model.root.factors() {
        let is_fixed = part.args().iter().all(|arg| arg.params().count() == 0)
            && part.mixtures().iter().all(|mixture| mixture.shares().count() == 0);
        let (log, distance) = match part {
            _ if is_fixed => (scope.log_probability(part), None),
            Part::Leaf(leaf) if leaf.truncation == [None, None] => {
                (scope.valid(part).select(scope.log_probability(part).gathered(), f64::NAN), None)
            }
            Part::Gaussian(gaussian) => gaussian_terms(&scope, model, gaussian, &sample)
                .map(|[log, distance]| (log, Some(distance)))?,
            _ => return None,
        };
        logs[side] = logs[side].plus(log);
        if side == 0 {
            excess = excess.max(match distance {
                Some(distance) => edges.excess_at(distance),
                None => edges.excess(&scope, part),
            });
        }
    }
    Some(Arc::new(Tape::new(&graph, &[], &outputs(&judgement, logs, excess, side == 0))))
}

/// `None` if some estimate has no closed form. The weights of `data` must be counts.
pub(super) fn assess(
    rule: &Rule,
    side: usize,
    data: &Dataset,
    control: &Control,
) -> Result<Option<Assessed>> {
    let (class, layout) = (&rule.classes[side], &data.layout);
    let model = &*class.model;
    // A probability of 0 or 1 is still a mean, which a value on the user's own bound is not.
    let is_free = |fit: &Arc<crate::fit::Estimates>| {
        let is_mean = |i: usize| {
            model.parameters[i].transform != Transform::Linear && [0.0, 1.0].contains(&fit.values[i])
        };
        (0..fit.values.len()).all(|i| !fit.at_bound[i] || is_mean(i))
    };
    if !(0..model.modelled).all(|c| layout.is_exact(c))
        || !model.constraints.is_empty()
        || !class.fit.iter().all(is_free)
    {
        return Ok(None);
    }
    let key = ("leave one out", rule.key(), side, layout.weighted);
    let Some(tape) = &*compiled(&rule.models(), key, || tape(rule, side, layout.weighted)) else {
        return Ok(None);
    };
    let table = &data.groups[0];
    let columns: Vec<&[f64]> = table.columns.iter().map(|column| &**column).collect();
    let (rows, counts) = (rule_rows(rule, side, &columns, table.len), &*table.weights);
    let rows = [Rows::new(rows.columns().iter().copied().chain([counts]), table.len)];
    let mut machine = Machine::new(tape, &rule.inputs());
    machine.run(Tier::Data, &rows, control)?;
    let step = (side == 0).then(|| table.len.div_ceil(Outlying::ROWS));
    let mut assessed = Assessed::of(&machine, &rows[0], step, control)?;
    // The guard must also let through a row without which there is no fit.
    if assessed.farthest.has_gap {
        let plain = Assessed::plainly(rule, &rows[0], true, control)?.farthest;
        if plain.first > assessed.farthest.first {
            assessed.farthest.join(plain, 0);
        }
    }
    let resubstituted = resubstitute(rule, side, &rows[0], control)?;
    Ok(Some(Assessed { resubstituted, weights: counts.to_vec(), size: data.size, ..assessed }))
}
