//! Exact values for censored and binned rows, drawn from the fitted law within what is known of each.
//!
//! A classifier's rates are those of exact values, so that is what its rows must be counted as.

use crate::classify::Class;
use crate::data::{Censoring, Dataset};
use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape};
use crate::family::Side;
use crate::model::{Mixture, Model, Part, Scope, compiled};
use crate::parallel::Control;
use crate::random::Seed;

/// A counted row gets a draw for each copy, unless that would make more draws than about this.
const MAX_DRAWS: f64 = 1e5;

pub(super) struct Completed {
    /// The model's columns.
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
    /// The variance of the weights' sum.
    pub squares: f64,
}

/// The law of one column of `part`, which must not be in a multivariate normal.
fn marginal(part: &Part, column: usize) -> Part {
    match part {
        Part::Joint(parts) => {
            let own = parts.iter().find(|part| part.columns().contains(&column));
            marginal(own.expect("each column has a law"), column)
        }
        Part::Mixture(mixture) => {
            let parts = mixture.parts.iter().map(|part| marginal(part, column)).collect();
            Part::Mixture(Mixture { parts, ..mixture.clone() })
        }
        Part::Leaf(_) | Part::Gaussian(_) => part.clone(),
    }
}

fn draw<'g>(scope: &Scope<'g>, model: &Model, c: usize) -> Expr<'g> {
    let [low, high] = match scope.kinds.get(c) {
        None | Some(Censoring::Exact) => return scope.columns[c],
        Some(Censoring::Above) => [Some(scope.columns[c]), None],
        Some(Censoring::Below) => [None, Some(scope.columns[c])],
        Some(Censoring::Between) => [Some(scope.columns[c]), Some(scope.uppers[c])],
        Some(Censoring::Absent) => [None, None],
    };
    let law = marginal(&model.root, c);
    let level =
        |x: Option<Expr<'g>>, open| x.map_or(scope.number(open), |x| scope.tail(&law, x, Side::Lower, false));
    let (from, to) = (level(low, 0.0), level(high, 1.0));
    let p = (scope.graph.uniform() * (to - from) + from).max(1e-300).min(1.0 - f64::EPSILON);
    // Far in a tail, the levels have lost the limits.
    let (x, least) = (
        scope.quantile(&law, p, Side::Lower),
        low.map(|x| if model.is_discrete(c) { x.floor() + 1.0 } else { x }),
    );
    let x = least.map_or(x, |least| x.max(least));
    high.map_or(x, |high| x.min(high))
}

/// The rows of weighted `data`, with every value exact.
pub(super) fn complete(class: &Class, data: &Dataset, seed: Seed, control: &Control) -> Result<Completed> {
    let (model, layout) = (&*class.model, &data.layout);
    let mut all =
        Completed { columns: vec![Vec::new(); model.columns.len()], weights: Vec::new(), squares: 0.0 };
    let copies_a_draw = (data.size / MAX_DRAWS).max(1.0);
    for (table, (group, kinds)) in data.groups.iter().zip(&layout.groups).enumerate() {
        let (is_exact, mut picks) = (kinds.iter().all(|&kind| kind == Censoring::Exact), Vec::new());
        let (weights, variances) = (&group.weights, &group.variances);
        for row in (0..group.len - usize::from(group.edges.is_some())).filter(|&row| variances[row] != 0.0) {
            let (weight, copies) = (weights[row], (weights[row] * (weights[row] / variances[row])).round());
            let draws = if is_exact { 1.0 } else { (copies / copies_a_draw).ceil() };
            picks.extend(std::iter::repeat_n(row, draws as usize));
            all.weights.extend(std::iter::repeat_n(weight / draws, draws as usize));
            all.squares += if is_exact { variances[row] } else { weight * weight / draws };
        }
        if picks.is_empty() {
            continue;
        }
        let known = group.picked(picks.iter().copied());
        let mut drawn = vec![vec![0.0; picks.len()]; model.columns.len()];
        let tape = compiled(&[model], ("impute", kinds), || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, model).on(0, kinds);
            let columns: Vec<_> = (0..model.columns.len()).map(|c| draw(&scope, model, c)).collect();
            Tape::new(&graph, &[], &columns)
        });
        Machine::new(&tape, &model.inputs(&class.values)).fill(
            &known.rows(),
            seed.nth(table as u64),
            &mut drawn.iter_mut().map(|column| &mut column[..]).collect::<Vec<_>>(),
            control,
        )?;
        all.columns.iter_mut().zip(drawn).for_each(|(all, drawn)| all.extend(drawn));
    }
    Ok(all)
}
