//! Tells a maximum from a spike: a density that has shrunk onto some of the data.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::data::Censoring;
use crate::error::{Cause, Error, Result, show};
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::family::Side;
use crate::fit::Problem;
use crate::model::{Model, Part, Scope, Transform, compiled};

/// A width of so few spacings of floats is none. One that is still shrinking need not have come so far.
const LEAST_SPACINGS: f64 = 6.0;
const LEAST_SPACINGS_RUNNING: f64 = 1e3;
/// Nor need it be below this share of the column's range.
const LEAST_SHARE_RUNNING: f64 = 1e-7;
/// A component of so many rows may sit on values that lie close by chance.
const CHANCE_ROWS: [f64; 2] = [0.2, 4.5];
/// It does if it is narrower than this share of the range: with no more rows than parameters, and with more.
const CHANCE_WIDTHS: [f64; 2] = [0.02, 0.002];
/// Bins cannot tell the width of a component that is narrower than this share of one.
const LEAST_BINS: f64 = 0.6;

/// A continuous law with a free width.
struct Watched {
    family: &'static str,
    column: usize,
    params: Vec<usize>,
    /// The parameters that set its width.
    scales: Vec<usize>,
    in_mixture: bool,
}

struct Widths {
    tape: Arc<Tape>,
    watched: Vec<Watched>,
}

/// A law's least interquartile range, its share of the rows, the extremes of its column, and the
/// narrowest of its bins, if it has any.
type Measures = [f64; 5];

fn watch<'g>(
    model: &Model,
    scope: &Scope<'g>,
    part: &Part,
    share: Option<Expr<'g>>,
    found: &mut Vec<(Watched, [Expr<'g>; 5])>,
) {
    let mut add = |family: &'static str, column: usize, width: Expr<'g>| {
        let mut params: Vec<usize> = part.args().into_iter().flat_map(|arg| arg.params()).collect();
        params.sort_unstable();
        params.dedup();
        let is_scale = |&i: &usize| model.parameters[i].transform == Transform::Log;
        let scales = if params.iter().any(is_scale) {
            params.iter().copied().filter(is_scale).collect()
        } else {
            params.clone()
        };
        let (x, mean_share) = (
            scope.columns[column],
            share.map_or(scope.number(1.0), |share| share.sum(0, None) / scope.graph.count(0)),
        );
        let bin = match scope.kinds[column] {
            Censoring::Exact => scope.number(0.0),
            Censoring::Between if share.is_some() => (scope.uppers[column] - x).least(),
            _ => return,
        };
        if !params.is_empty() {
            found.push((
                Watched { family, column, params, scales, in_mixture: share.is_some() },
                [width.least(), mean_share, x.least(), x.greatest(), bin],
            ));
        }
    };
    match part {
        Part::Leaf(leaf) if leaf.family.is_discrete() => {}
        Part::Leaf(leaf) => {
            let [low, high] =
                [Side::Lower, Side::Upper].map(|side| scope.quantile(part, scope.number(0.25), side));
            add(leaf.family.name(), leaf.column, high - low);
        }
        // Only moments can fit its correlations, and those are checked as they are taken.
        Part::Gaussian(gaussian) if gaussian.is_wide() => {}
        Part::Gaussian(gaussian) => gaussian
            .columns
            .iter()
            .zip(scope.residuals(gaussian))
            .for_each(|(&c, (_, sigma))| add("MultivariateNormal", c, sigma * 1.349)),
        Part::Joint(parts) => parts.iter().for_each(|part| watch(model, scope, part, share, found)),
        Part::Mixture(mixture) => {
            for (part, own) in mixture.parts.iter().zip(scope.shares(mixture)) {
                watch(model, scope, part, Some(share.map_or(own, |share| share * own)), found);
            }
        }
    }
}

/// Whether a converged fit of this model might still be a spike.
pub(super) fn may_spike(problem: &Problem) -> bool {
    let model = problem.model;
    let is_plain = |part: &Part| matches!(part, Part::Leaf(leaf) if leaf.args.iter().all(|arg| arg.columns().count() == 0) && !problem.is_constant(leaf.column));
    !model.root.factors().iter().all(is_plain)
}

/// The first table of the data, or of each part of a simultaneous model, and the observations that it speaks for.
fn leading_tables(problem: &Problem) -> SmallVec<[(usize, f64); 1]> {
    let (model, data) = (problem.model, problem.data);
    if !model.is_simultaneous() {
        return (!data.is_empty()).then_some((0, data.size)).into_iter().collect();
    }
    let each = model.channels.iter();
    each.filter_map(|own| Some((data.tables_of(own).next()?, data.size_of(own.columns[0])))).collect()
}

/// Measures the laws of the columns that `kinds` calls exact, on one table.
fn measure(
    problem: &Problem,
    values: &[f64],
    table: usize,
    kinds: &[Censoring],
) -> Result<(Arc<Widths>, Vec<Measures>)> {
    let (model, group) = (problem.model, &problem.data.groups[table]);
    let widths = compiled(&[model], ("widths", kinds), || {
        let (graph, mut found) = (Graph::default(), Vec::new());
        watch(model, &Scope::new(&graph, model).on(0, kinds), &model.root, None, &mut found);
        let (watched, outputs): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        Widths { tape: Tape::new(&graph, outputs.as_flattened(), &[]).into(), watched }
    });
    let mut machine = Machine::new(&widths.tape, &model.inputs(values));
    let few = (group.len > 4000).then(|| group.thinned(group.len / 500));
    machine.run(Tier::Data, &[few.as_ref().unwrap_or(group).rows()], problem.control)?;
    let measures = (0..widths.watched.len()).map(|k| std::array::from_fn(|j| machine.output(5 * k + j)[0]));
    Ok((widths.clone(), measures.collect()))
}

/// What a maximum's log-likelihood may owe to chance. Any sample has a few rows that happen to lie
/// close, and a component that sits on them makes a spurious maximum (McLachlan and Peel 2000, 3.10).
pub fn spurious_penalty(problem: &Problem, values: &[f64]) -> Result<f64> {
    leading_tables(problem).into_iter().map(|table| penalty_in(problem, values, table)).sum()
}

fn penalty_in(problem: &Problem, values: &[f64], (table, size): (usize, f64)) -> Result<f64> {
    let kinds = problem.data.layout.groups[table]
        .iter()
        .map(|&kind| if kind == Censoring::Absent { kind } else { Censoring::Exact });
    let (widths, measures) = measure(problem, values, table, &kinds.collect::<Vec<_>>())?;
    let laws = || widths.watched.iter().zip(&measures).filter(|(law, _)| law.in_mixture);
    let is_spurious = |(law, [width, share, ..]): &(&Watched, &Measures)| {
        let mut siblings =
            laws().filter(|(other, _)| (other.family, other.column) == (law.family, law.column));
        share * size.sqrt() < 1.5 && siblings.any(|(_, other)| *width < 0.1 * other[0] && *share < other[1])
    };
    Ok(laws().filter(is_spurious).count() as f64 * (pxfm::f_log(size) + 2.0))
}

/// The error for a spike at `values`, if there is one. `is_running` says that the fit was still
/// moving, so that a width need not yet be down to the spacing of floats.
pub fn find_spike(
    problem: &Problem,
    values: &[f64],
    held: &[bool],
    is_running: bool,
) -> Result<Option<Error>> {
    let mut each = leading_tables(problem).into_iter();
    each.find_map(|table| spike_in(problem, values, held, is_running, table).transpose()).transpose()
}

fn spike_in(
    problem: &Problem,
    values: &[f64],
    held: &[bool],
    is_running: bool,
    (table, size): (usize, f64),
) -> Result<Option<Error>> {
    let model = problem.model;
    let (widths, measures) = measure(problem, values, table, &problem.data.layout.groups[table])?;
    for (law, [width, share, least, greatest, bin]) in widths.watched.iter().zip(measures) {
        let (scales, free) = (
            law.scales.iter().copied().filter(|&i| !held[i]),
            law.params.iter().filter(|&&i| !held[i]).count(),
        );
        let (rows, range) = (share * size, greatest - least);
        // The spacing of floats where the law lies; a skewed law may be narrow only because it is near 0.
        let spacing = f64::EPSILON
            * if least > 0.0 && greatest > 1e6 * least { least } else { least.abs().max(greatest.abs()) };
        let is_unresolved = width
            <= if is_running { LEAST_SPACINGS_RUNNING } else { LEAST_SPACINGS } * spacing
            || is_running
                && width
                    < LEAST_SHARE_RUNNING
                        * if law.in_mixture { range } else { f64::from(range == 0.0) * least.abs() };
        let is_chance = law.in_mixture
            && free > 1
            && rows > CHANCE_ROWS[0]
            && rows < CHANCE_ROWS[1]
            && width < range * CHANCE_WIDTHS[usize::from(rows >= free as f64 + 0.5)];
        let is_spike =
            if bin > 0.0 { is_running && width < LEAST_BINS * bin } else { is_unresolved || is_chance };
        if scales.clone().count() == 0 || !is_spike {
            continue;
        }
        let (label, names) = (model.label(law.column), model.names(scales));
        return Ok(Some(match (law.in_mixture, problem.is_constant(law.column)) {
            _ if bin > 0.0 => Error::Fit(
                Cause::Collapsed,
                format!(
                    "a component of about {rows:.0} value(s) has collapsed into a bin or two of {label} (see {names}), which cannot tell its width; use finer bins or fewer components, or fix its width"
                ),
            ),
            (true, _) => Error::Fit(
                Cause::Collapsed,
                format!(
                    "a component has collapsed onto about {rows:.0} value(s) of {label} (see {names}), where the likelihood is unbounded; use fewer components, or fix or bound its width"
                ),
            ),
            (_, true) => Error::Fit(
                Cause::Unbounded,
                format!(
                    "the likelihood is unbounded: {label} is constant at {}, so the width ({names}) goes to 0",
                    show(least)
                ),
            ),
            _ => Error::Fit(
                Cause::Unbounded,
                format!(
                    "the likelihood is unbounded: the model fits {label} (or its tied values) exactly, so the width ({names}) goes to 0"
                ),
            ),
        }));
    }
    Ok(None)
}
