//! Every registered family's exact derivatives, against differences.

use std::sync::Arc;

use super::all::every;
use super::{Domain, Family, Side};
use crate::expr::{Differentiator, Expr, Graph, Machine, Tape, Tier};
use crate::math::linalg::packed;

/// Central differences at this step are good to about 1e-8.
const STEP: f64 = 1e-5;
const TOLERANCE: f64 = 1e-6;

type Formula = for<'g> fn(&dyn Family, Expr<'g>, &[Expr<'g>]) -> Expr<'g>;

/// Valid arguments. A third real one, such as a shape, is positive, 0 and negative in turn.
fn settings(family: &dyn Family) -> [Vec<f64>; 3] {
    [(0.3, 2.7), (-0.4, 0.8), (-0.7, 21.0)].map(|(real, positive): (f64, f64)| {
        let value = |(k, domain): (usize, Domain)| match domain {
            Domain::Probability => 0.5 + real / 2.0,
            Domain::Real => real + 0.2 * k as f64,
            _ if !domain.is_fitted() => 12.0,
            _ => positive * (1.0 + 0.3 * k as f64),
        };
        family.arguments().iter().map(|argument| argument.domain).enumerate().map(value).collect()
    })
}

/// A tape of `x` and the arguments. It gives the formula, its gradient and its Hessian in the `free` arguments.
fn differentiated(family: &dyn Family, formula: Formula, free: &[usize]) -> Arc<Tape> {
    let graph = Graph::default();
    let inputs = graph.inputs(Tier::Constant, 1 + family.arguments().len());
    let value = formula(family, inputs[0], &inputs[1..]);
    let variables: Vec<_> = free.iter().map(|&k| inputs[1 + k]).collect();
    let (gradient, hessian) = Differentiator::new(&graph, &variables).second_order(value);
    Arc::new(Tape::new(&graph, &[&[value], &gradient[..], &hessian].concat(), &[]))
}

fn run(tape: &Arc<Tape>, x: f64, args: &[f64]) -> Vec<f64> {
    Machine::new(tape, &[&[x], args].concat()).outputs().collect()
}

/// Checks a formula at some quantiles, short of the top of a count's range.
fn check(family: &'static dyn Family, formula: Formula) {
    let arguments = family.arguments();
    let free: Vec<usize> = (0..arguments.len()).filter(|&k| arguments[k].domain.is_fitted()).collect();
    let tape = differentiated(family, formula, &free);
    let point = differentiated(
        family,
        |own, p, args| {
            own.quantile(p, args, Side::Lower).min(own.support(args)[1] - f64::from(own.is_discrete()))
        },
        &[],
    );
    let gap = differentiated(family, |own, x, args| x - own.support(args)[0], &[]);
    for (args, level) in settings(family).iter().flat_map(|args| [0.1, 0.6, 0.9].map(|level| (args, level))) {
        let x = run(&point, level, args)[0];
        // Differences cannot follow a threshold that lies within a thousand steps.
        if family.has_moving_end() && run(&gap, x, args)[0] < 1e3 * STEP {
            continue;
        }
        let exact = run(&tape, x, args);
        for (i, &k) in free.iter().enumerate() {
            let [below, above] = [-STEP, STEP].map(|by| {
                let mut moved = args.clone();
                moved[k] += by;
                run(&tape, x, &moved)
            });
            let slopes = (0..free.len()).map(|j| (1 + j, 1 + free.len() + packed(i, j)));
            for (of, derivative) in [(0, 1 + i)].into_iter().chain(slopes) {
                let (found, wanted) = (exact[derivative], (above[of] - below[of]) / (2.0 * STEP));
                let name = family.name();
                assert!(
                    (found - wanted).abs() < TOLERANCE * (1.0 + wanted * wanted),
                    "{name}{args:?} at {x}: output {of} has the slope {found} in argument {k}, and not {wanted}"
                );
            }
        }
    }
}

#[test]
fn log_densities_have_their_derivatives() {
    every().for_each(|family| check(family, |own, x, args| own.logpdf(x, args)));
}

#[test]
fn quick_log_densities_have_their_derivatives() {
    every().for_each(|family| check(family, |own, x, args| own.quick_logpdf(x, args)));
}

#[test]
fn log_tails_have_their_derivatives() {
    every().for_each(|family| check(family, |own, x, args| own.log_tail(x, args, Side::Lower)));
    every().for_each(|family| check(family, |own, x, args| own.log_tail(x, args, Side::Upper)));
}

#[test]
fn a_moving_end_comes_with_a_grid_to_search() {
    for family in every().filter(|family| family.has_moving_end()) {
        assert!(family.searched_argument().is_some() && family.search_grid([1.0, 2.0]).len() > 10);
    }
}
