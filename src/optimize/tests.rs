//! The minimisers on problems whose answers are known.

use super::{
    Bounds, Differences, Effort, Method, Minimum, Newton, Objective, Outcome, Quadratic, Verdict, converge,
    search, trust,
};
use crate::error::Result;
use crate::expr::{Differentiator, Expr, Graph, Machine, Tape, Tier};
use crate::math::linalg::Matrix;

type Formula = for<'g> fn(Expr<'g>, Expr<'g>) -> Expr<'g>;

const FREE: [Bounds; 2] = [Bounds::NONE; 2];

/// A function of two variables, with exact derivatives along any basis.
struct Exact(Machine);

impl Exact {
    fn new(formula: Formula) -> Self {
        let graph = Graph::default();
        let inputs = graph.inputs(Tier::Constant, 8);
        let (basis, along) = (&inputs[2..6], &inputs[6..]);
        let [a, b] = [0, 1].map(|i| inputs[i] + basis[2 * i] * along[0] + basis[2 * i + 1] * along[1]);
        let value = formula(a, b);
        let (gradient, hessian) = Differentiator::new(&graph, along).second_order(value);
        let tape = Tape::new(&graph, &[&[value], &gradient[..], &hessian].concat(), &[]);
        Self(Machine::new(&tape.into(), &[0.0; 8]))
    }

    fn at(&mut self, x: &[f64]) -> Result<f64> {
        let mut found = Quadratic::new(2);
        self.evaluate(x, None, &mut found).map(|()| found.value())
    }
}

impl Objective for Exact {
    fn evaluate(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()> {
        self.0.bind(&[x, &basis.unwrap_or(&Matrix::identity(2)).values, &[0.0; 2]].concat());
        out.all = self.0.outputs().collect();
        Ok(())
    }
}

fn minimum(formula: Formula, start: [f64; 2], bounds: [Bounds; 2]) -> Minimum {
    converge(&mut Exact::new(formula), &start, &bounds, 1.0, Effort::Full).unwrap()
}

fn covariance(minimum: &Minimum) -> Vec<f64> {
    let Verdict::Regular { inner, basis } = &minimum.verdict else { panic!("it ended as {minimum:?}") };
    basis.as_ref().map_or(inner.clone(), |basis| basis.around(inner)).values
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(
        found.len() == wanted.len() && found.iter().zip(wanted).all(is_near),
        "{found:?} is not {wanted:?}"
    );
}

fn rosenbrock<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    (a - 1.0).square() + (b - a.square()).square() * 100.0
}

/// The inverse of its Hessian at (1, 1).
const ROSENBROCK_COVARIANCE: [f64; 4] = [0.5, 1.0, 1.0, 2.005];

#[test]
fn newton_ends_on_a_quadratic_after_one_step() {
    let (mut objective, mut newton) =
        (Exact::new(|a, b| (a - 3.0).square() + (a + b).square()), Newton::new(2));
    let mut found = Quadratic::new(2);
    newton.begin(1.0, 10);
    let outcomes = [(); 2].map(|()| {
        objective.evaluate(&newton.trial, None, &mut found).unwrap();
        newton.tell(&found.all)
    });
    assert_eq!(outcomes, [None, Some(Outcome::Converged)]);
    assert_near(&newton.x, &[3.0, -3.0], 1e-14);
}

#[test]
fn a_curved_valley_has_a_regular_minimum() {
    let found = minimum(rosenbrock, [-1.2, 1.0], FREE);
    assert_near(&found.x, &[1.0, 1.0], 1e-9);
    assert_near(&covariance(&found), &ROSENBROCK_COVARIANCE, 1e-4);
}

#[test]
fn a_bound_holds_its_coordinate_exactly_and_leaves_it_no_variance() {
    let found = minimum(rosenbrock, [0.0, 1.0], [Bounds::new(-2.0, 0.5), Bounds::NONE]);
    assert_eq!(found.x[0], 0.5);
    assert_near(&[&found.x[..], &covariance(&found)].concat(), &[0.5, 0.25, 0.0, 0.0, 0.0, 0.005], 1e-9);
}

#[test]
fn a_start_on_a_saddle_leaves_it() {
    let found = minimum(|a, b| a.square() + (b.square() - 1.0).square(), [0.0, 0.0], FREE);
    assert_near(&[found.x[0], found.x[1].abs()], &[0.0, 1.0], 1e-9);
}

#[test]
fn curvature_that_the_hessian_rounds_away_is_still_found() {
    let found = minimum(|a, b| (a + b).square() * 1e18 + (a - b - 2.0).square(), [5.0, 1.0], FREE);
    assert_near(&found.x, &[1.0, -1.0], 1e-6);
    assert_near(&covariance(&found), &[0.125, -0.125, -0.125, 0.125], 1e-6);
}

#[test]
fn a_level_direction_is_degenerate() {
    let ridges: [Formula; 2] = [|a, b| (a + b * 2.0 - 1.0).square(), |a, b| (a * b - 2.0).square()];
    for ridge in ridges {
        let found = minimum(ridge, [3.0, 1.5], FREE);
        assert!(matches!(&found.verdict, Verdict::Degenerate(level) if level.len() == 2), "{found:?}");
    }
}

#[test]
fn a_fall_without_end_is_a_runaway() {
    let found = minimum(|a, b| (a - 1.0).square() + b.exp(), [0.0, 0.0], FREE);
    assert!(matches!(&found.verdict, Verdict::Runaway(ways) if ways == &[(1, -1.0)]), "{found:?}");
}

#[test]
fn a_start_with_no_value_is_invalid() {
    assert!(matches!(minimum(|a, b| a.ln() + b, [-1.0, 0.0], FREE).verdict, Verdict::Invalid));
}

#[test]
fn a_wall_is_no_minimum() {
    let found = minimum(|a, b| a.lt(1.0).select((a - 5.0).square() + b.square(), f64::NAN), [0.0, 1.0], FREE);
    assert!(matches!(found.verdict, Verdict::Unfinished) && found.x[0] < 1.0, "{found:?}");
}

#[test]
fn differences_give_the_exact_verdict() {
    let mut exact = Exact::new(rosenbrock);
    let mut function = |x: &[f64]| exact.at(x);
    let found =
        converge(&mut Differences::new(&mut function, &FREE), &[0.9, 0.8], &FREE, 1.0, Effort::Long).unwrap();
    assert_near(&found.x, &[1.0, 1.0], 1e-4);
    assert_near(&covariance(&found), &ROSENBROCK_COVARIANCE, 1e-2);
}

#[test]
fn searches_without_hessians_find_a_minimum_inside_or_on_a_bound() {
    let cases = [(Bounds::NONE, [1.0, 1.0]), (Bounds::new(-2.0, 0.5), [0.5, 0.25])];
    for (method, (bounds, wanted)) in
        [Method::Bfgs, Method::NelderMead].into_iter().flat_map(|own| cases.map(|case| (own, case)))
    {
        let mut exact = Exact::new(rosenbrock);
        let found = search(&mut |x: &[f64]| exact.at(x), method, &[-1.2, 1.0], &[bounds, Bounds::NONE], None)
            .unwrap();
        assert_eq!(found.failure, None);
        assert_near(&found.x, &wanted, 1e-4);
    }
}

#[test]
fn searches_without_hessians_say_when_there_is_no_minimum() {
    for method in [Method::Bfgs, Method::NelderMead] {
        for function in [|x: &[f64]| Ok(x[0] + x[1] * x[1]), |_: &[f64]| Ok(f64::NAN)].iter_mut() {
            assert!(search(function, method, &[1.0, 1.0], &FREE, None).unwrap().failure.is_some());
        }
    }
}

#[test]
fn a_trust_step_is_nearly_the_best_on_its_circle() {
    // Convex, indefinite, and the hard case, whose slope is square to the way down.
    for (a, g) in [
        ([2.0, 1.0, 1.0, 3.0], [9.0, -4.0]),
        ([1.0, 2.0, 2.0, -1.0], [1.0, 1.0]),
        ([2.0, 0.0, 0.0, -1.0], [1.0, 0.0]),
    ] {
        let model =
            |[x, y]: [f64; 2]| g[0] * x + g[1] * y + 0.5 * (a[0] * x * x + a[3] * y * y) + a[1] * x * y;
        let mut step = [0.0; 2];
        trust::solve(&a, &g, (1.0, false), &mut step, &mut [0.0; 4], &mut [0.0; 2]);
        let radius = step[0].hypot(step[1]);
        let around = (0..6284)
            .map(|k| (f64::from(k) / 1000.0).sin_cos())
            .map(|(y, x)| model([radius * x, radius * y]));
        assert!((0.9..=1.1).contains(&radius) && model(step) < 0.99 * around.fold(0.0, f64::min));
    }
}
